"""`kinesight extract`: run the teachers and the backbone, and keep what they saw."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight.errors import VideoError
from kinesight_cli.data import (
    BackgroundOption,
    FrameRateOption,
    NamesOption,
    SplitOption,
    TestOption,
    VideosOption,
    load_data,
)
from kinesight_cli.extras import require_extras
from kinesight_cli.output import JsonFlag, note, print_error, print_json, progress_bar, show

if TYPE_CHECKING:
    from kinesight.clips import Clip
    from kinesight.features import Features

app = typer.Typer()

_LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".list", ".lst")
_LONGEST_STEM_BYTES = 180


@app.command()
def extract(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="DATA|VIDEO...", help="A folder of clips, a label file, or videos."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write an .npz for each clip here.")
    ] = None,
    preset: Annotated[str, typer.Option(help="What to extract, as for train.")] = "balanced",
    videos: VideosOption = None,
    test: TestOption = None,
    split: SplitOption = None,
    names: NamesOption = None,
    frame_rate: FrameRateOption = None,
    background: BackgroundOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fill the store with each clip's features. What is there already is not computed again."""
    require_extras("worker")
    from kinesight.clips import Clip
    from kinesight.features import Features
    from kinesight.presets import preset_named
    from kinesight.settings import Settings
    from kinesight.store import Store
    from kinesight.video import video_id
    from kinesight_cli.files import make_folder
    from kinesight_worker.pool import extract_files

    settings = Settings()
    features = Features(Store(settings.store_url), preset_named(preset))
    if out:
        make_folder(out)
    items: list[tuple[Path, Clip]] = []
    left_out = 0
    for source in sources:
        if _is_data(source):
            checked = load_data(
                source,
                videos=videos,
                test=test,
                split=split,
                names=names,
                frame_rate=frame_rate,
                background=background,
                settings=settings,
            )
            items += [(each.path, each.example.clip) for each in checked.clips]
            left_out += checked.left_out
            continue
        try:
            items.append((source, Clip(video_id(source))))
        except VideoError as error:
            print_error(error, as_json=as_json, video=str(source))
            left_out += 1

    with progress_bar("Extracting", len(items)) as advance:
        failures = extract_files(items, settings.store_url, features.preset, settings, advance)
    for failure in failures:
        print_error(failure.error, as_json=as_json, video=str(failure.path))
    failed = {failure.clip for failure in failures}
    done = [(path, clip) for path, clip in items if clip not in failed]
    results = [
        {"video": str(path), "id": clip.video_id, "start": clip.start, "end": clip.end}
        for path, clip in done
    ]
    if out:
        with progress_bar("Writing", len(done)) as advance:
            for (path, clip), result in zip(done, results, strict=True):
                result["file"] = str(_write_npz(features, path, clip, out))
                advance(1)
    if as_json:
        for result in results:
            print_json(result)
    left_out += len(failures)
    summary = f"Clips in the store {settings.store_url}: {len(done)}. Left out: {left_out}."
    (note if as_json else show)(summary + (f" Descriptors are in {out}." if out and done else ""))
    raise typer.Exit(int(left_out > 0))


def _is_data(source: Path) -> bool:
    import os

    from kinesight.video import is_frame_folder

    if os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a name that is too long.
        return not is_frame_folder(source)
    return source.suffix.lower() in _LABEL_SUFFIXES


def _write_npz(features: "Features", path: Path, clip: "Clip", folder: Path) -> Path:
    """The video's id is in the name, so no clip of this run or an earlier one is overwritten."""
    import os

    from kinesight.features import npz_bytes
    from kinesight_cli.files import replacing

    stem = os.fsencode(path.absolute().stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    whole = clip.start is None and clip.end is None
    span = "" if whole else f"-{clip.start or 0:.10g}-{clip.end or 0:.10g}"
    target = folder / f"{stem}-{clip.video_id[:12]}{span}.npz"
    with replacing(target) as file:
        file.write(npz_bytes(features.descriptors(clip)))
    return target
