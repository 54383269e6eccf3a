"""Finds stored clips and moments that look or move like a clip, or that fit a phrase."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kinesight.clips import Clip
from kinesight.errors import NotFoundError
from kinesight.features import Features
from kinesight.sampling.chunks import chunks_touching
from kinesight.sampling.snippets import MOMENT_TICKS
from kinesight.search.index import Aspect, Match, SearchIndex
from kinesight.search.vectors import look_vector, motion_vector, unit

__all__ = ["Aspect", "Match", "SearchIndex", "matches", "stored_vector"]


def stored_vector(features: Features, clip: Clip, aspect: Aspect) -> np.ndarray:
    """Of an extracted clip, or of any range of an extracted recording."""
    for each in (features, features.earlier):
        try:
            if aspect == "look":
                return look_vector(each.encoding(clip))
            return motion_vector(each.motion(clip)["steps"])
        except NotFoundError:
            if each is not features and not features.preset.snippets:
                raise
    ticks = features.ticks(clip)
    first = min(round(ticks.start / MOMENT_TICKS), ticks[-1] // MOMENT_TICKS) * MOMENT_TICKS
    chunks = chunks_touching(range(first, ticks.stop), features.facts(clip.video_id).seconds)
    parts = (range(max(first, chunk.start), min(ticks.stop, chunk.stop)) for chunk in chunks)
    rows = [features.snippets(clip.video_id, part)[aspect] for part in parts]
    return unit(np.concatenate(rows).mean(axis=0, dtype=np.float32))


def matches(
    index: SearchIndex, query: np.ndarray, aspect: Aspect, *, apart_from: Clip | None = None
) -> Iterator[Match]:
    """Best first, without what overlaps `apart_from`. A whole video has no start and no end."""
    earlier: dict[str, list[Match]] = defaultdict(list)
    for match in index.nearest(unit(query), aspect):
        clip = match.clip
        # Stored ranges are rounded to ticks, so neighbours can seem to touch.
        if apart_from and clip.overlaps(apart_from, by_over=0.1):
            continue
        # A labelled range and the moments that it covers are one hit.
        others = (e.clip for e in earlier[clip.video_id] if e.is_moments != match.is_moments)
        if any(clip.overlaps(other, by_over=1) for other in others):
            continue
        earlier[clip.video_id].append(match)
        try:
            facts = index.features.facts(clip.video_id)
        except NotFoundError:
            continue
        if facts.ticks(clip) == facts.ticks(Clip(clip.video_id)):
            clip = Clip(clip.video_id)
        yield Match(clip, round(min(match.score, 1.0), 4))
