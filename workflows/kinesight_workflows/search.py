"""Finds stored clips that look or move like a video, or that fit a phrase."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kinesight.clips import Clip, ticks_between
from kinesight.errors import NotFoundError, UsageError
from kinesight.features import Features
from kinesight.presets import Preset, preset_named
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.search import Aspect, SearchIndex, matches, stored_vector
from kinesight.search.vectors import look_vector, motion_vector, phrase_vectors
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.video import open_video, video_id
from kinesight_workflows.extras import require_extras
from kinesight_workflows.progress import OnProgress, Progress

_NOTABLE_BACKLOG = 200


def find_similar(
    query: Path | str,
    preset: str,
    settings: Settings,
    on_progress: OnProgress,
    *,
    by: Aspect = "look",
    start: float | None = None,
    end: float | None = None,
    top: int = 10,
) -> list[dict[str, Any]]:
    """The query is a video's path or a phrase. A video is not added to the store."""

    def on_backlog(videos: int) -> None:
        if videos >= _NOTABLE_BACKLOG:
            on_progress(Progress(f"Adding {videos} videos to the search index."))

    features = Features(Store(settings.store_url), preset_named(preset))
    index = SearchIndex(features, settings.cache_dir / "index")
    index.resynchronise(on_backlog)
    if not len(index):
        raise NotFoundError(
            f"The store {settings.store_url} has no clips extracted with the preset {preset}: "
            "run `kinesight extract` on some first."
        )
    if isinstance(query, str):
        clip, vector = None, text_embedder(settings, features.preset)(query)
    else:
        clip = Clip(video_id(query, settings), start, end)
        vector = _clip_vector(query, clip, by, features, settings)
    return [
        {"video": features.facts(match.clip.video_id).name or match.clip.video_id}
        | {"id": match.clip.video_id, "start": match.clip.start, "end": match.clip.end}
        | {"score": match.score}
        for match in islice(matches(index, vector, by, apart_from=clip), top)
    ]


def text_embedder(settings: Settings, preset: Preset) -> Callable[[str], np.ndarray]:
    """Turns a phrase into a search vector. Nothing is loaded until the first phrase."""

    @cache
    def load() -> Callable[[str], np.ndarray]:
        if preset.backbone.name != "xclip":
            raise UsageError("Search by text needs the X-CLIP backbone, which this preset lacks.")
        require_extras("worker")
        from kinesight_worker.networks.text import TextEncoder

        return phrase_vectors(TextEncoder(preset.backbone.weights, settings))

    return lambda phrase: load()(phrase)


def _clip_vector(
    path: Path, clip: Clip, aspect: Aspect, features: Features, settings: Settings
) -> np.ndarray:
    with open_video(path, settings=settings) as video:
        video.check_range(clip.start, clip.end)
        with suppress(NotFoundError):
            return stored_vector(features, clip, aspect)
        ticks = ticks_between(clip.start, clip.end, video.seconds)
        sampler = ClipSampler(ticks, features.preset).read(video)
    if aspect == "motion":
        return motion_vector(sampler.motion()["steps"])
    require_extras("worker")
    from kinesight_worker.backbones import Backbone

    return look_vector(Backbone(features.preset.backbone, settings).encode(sampler.pixels()))
