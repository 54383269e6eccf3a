"""`kinesight similar`: stored clips that look or move like a video, or that fit a phrase."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kinesight.errors import NotFoundError, UsageError
from kinesight_cli import options, output

if TYPE_CHECKING:
    import numpy as np

    from kinesight.clips import Clip
    from kinesight.features import Features
    from kinesight.search import Aspect
    from kinesight.settings import Settings

app = typer.Typer()

_NOTABLE_BACKLOG = 200


@app.command()
def similar(
    video: Annotated[Path | None, typer.Argument(help="It need not be in the store.")] = None,
    text: Annotated[str | None, typer.Option(help="A phrase to search for instead.")] = None,
    by: Annotated[Literal["look", "motion"], typer.Option(help="What to compare.")] = "look",
    start: Annotated[float | None, typer.Option(min=0, help="Of the video, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(help="Of the video, in seconds.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many clips to list.")] = 10,
    preset: options.Preset = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Find extracted clips that look or move like a video, or that fit a phrase."""
    text = (text or "").strip()
    if bool(video) == bool(text):
        raise UsageError("Give either a video or --text.")
    if text and (by == "motion" or start or end):
        raise UsageError("--text takes no --start, --end or --by motion.")
    from itertools import islice

    from kinesight.features import Features
    from kinesight.presets import preset_named
    from kinesight.search import SearchIndex, matches
    from kinesight.settings import DEFAULT_PRESET, Settings
    from kinesight.store import Store
    from kinesight_workflows.text_queries import text_embedder

    settings, preset = Settings().with_frame_rate(frame_rate), preset or DEFAULT_PRESET
    features = Features(Store(settings.store_url), preset_named(preset))
    index = SearchIndex(features, settings.cache_dir / "index")
    index.reconcile(_note_backlog)
    if not len(index):
        raise NotFoundError(
            f"The store {settings.store_url} has no clips extracted with the preset {preset}: "
            "run `kinesight extract` on some first."
        )
    if video:
        clip, query = _describe(video, start, end, by, features, settings)
    else:
        clip, query = None, text_embedder(settings, features.preset)(text)
    found = [
        {"video": features.facts(match.clip.video_id).name or match.clip.video_id}
        | {"id": match.clip.video_id, "start": match.clip.start, "end": match.clip.end}
        | {"score": match.score}
        for match in islice(matches(index, query, by, apart_from=clip), top)
    ]
    if as_json:
        output.print_json(({"video": str(video)} if video else {"text": text}) | {"similar": found})
        return
    for each in found:
        span = "" if each["end"] is None else f"  {each['start']:.1f} to {each['end']:.1f} s"
        output.show(f"{each['score']:.3f}  {each['video']}{span}")
    if not found:
        output.note("The store holds no other clip.")


def _note_backlog(videos: int) -> None:
    if videos >= _NOTABLE_BACKLOG:
        output.note(f"Adding {videos} videos to the search index.")


def _describe(
    path: Path,
    start: float | None,
    end: float | None,
    aspect: "Aspect",
    features: "Features",
    settings: "Settings",
) -> "tuple[Clip, np.ndarray]":
    """A video that is not in the store is not added to it."""
    from contextlib import suppress

    from kinesight.clips import Clip, ticks_between
    from kinesight.sampling.clip_sampler import ClipSampler
    from kinesight.search import stored_vector
    from kinesight.search.vectors import look_vector, motion_vector
    from kinesight.video import open_video, video_id
    from kinesight_workflows.extras import require_extras

    clip, preset = Clip(video_id(path, settings), start, end), features.preset
    with open_video(path, settings=settings) as video:
        video.check_range(start, end)
        with suppress(NotFoundError):
            return clip, stored_vector(features, clip, aspect)
        ticks = ticks_between(start, end, video.seconds)
        sampler = ClipSampler(ticks, preset).read(video)
    if aspect == "motion":
        return clip, motion_vector(sampler.motion()["steps"])
    require_extras("worker")
    from kinesight_worker.backbones import Backbone

    return clip, look_vector(Backbone(preset.backbone, settings).encode(sampler.pixels()))
