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
)
from kinesight_cli.output import JsonFlag, note, print_error, print_json, progress_bar, show
from kinesight_cli.recipes import PresetOption, RecipeOption
from kinesight_workflows.extras import require_extras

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
        typer.Argument(
            metavar="DATA|VIDEO...", help="A folder of clips, a label file, a data set, or videos."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write an .npz for each clip here.")
    ] = None,
    preset: PresetOption = None,
    recipe_file: RecipeOption = None,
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
    import os

    from kinesight.clips import Clip, Example
    from kinesight.features import Features
    from kinesight.settings import Settings
    from kinesight.storage.files import make_folder
    from kinesight.store import Store
    from kinesight.video import video_id
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import Dataset, extract_missing, read_dataset, stored_dataset

    settings = Settings()
    recipe = read_recipe(preset, recipe_file, background=background)
    features = Features(Store(settings.store_url), recipe.preset)
    if out:
        make_folder(out)
    on_disk: list[tuple[Path, Clip]] = []
    uploaded: list[Example] = []
    left_out = 0
    for source in sources:
        if not os.path.lexists(source) and (stored := stored_dataset(str(source), settings)):
            uploaded += stored.examples
        elif _is_data(source):
            dataset = read_dataset(
                str(source),
                settings,
                videos=videos,
                test=test,
                split=split,
                names=names,
                frame_rate=frame_rate,
                background=recipe.background,
            )
            on_disk += [(path, clip) for clip, path in dataset.paths.items()]
            left_out += dataset.left_out
        else:
            try:
                on_disk.append((source, Clip(video_id(source))))
            except VideoError as error:
                print_error(error, as_json=as_json, video=str(source))
                left_out += 1

    files = Dataset(
        [Example(c, str(path)) for path, c in on_disk], {c: path for path, c in on_disk}
    )
    failures = extract_missing(files, features, settings)
    failures |= extract_missing(Dataset(uploaded), features, settings)
    done = []
    for path, clip in (*on_disk, *((Path(example.name), example.clip) for example in uploaded)):
        if clip in failures:
            print_error(failures[clip], as_json=as_json, video=str(path))
            left_out += 1
        else:
            done.append((path, clip))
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
    from kinesight.storage.files import replacing

    stem = os.fsencode(path.absolute().stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    whole = clip.start is None and clip.end is None
    span = "" if whole else f"-{clip.start or 0:.10g}-{clip.end or 0:.10g}"
    target = folder / f"{stem}-{clip.video_id[:12]}{span}.npz"
    with replacing(target) as file:
        file.write(npz_bytes(features.descriptors(clip)))
    return target
