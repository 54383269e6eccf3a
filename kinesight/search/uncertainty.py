"""Which uploaded clips and moments a model is least sure of. Their labels would teach it most."""

import math
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from kinesight.clips import TICKS_PER_SECOND, Clip
from kinesight.datasets.splits import stable_random
from kinesight.errors import NotFoundError, VideoError
from kinesight.features import Features
from kinesight.inference.predictor import Prediction, Predictor
from kinesight.jobs.timelines import features_by_time
from kinesight.store import Store
from kinesight.timeline.recording import stored_spans

_GUESSES = 3
_MOMENT_SECONDS = 2
# Of recordings that have to be decoded, about this many moments are scored in all.
_DECODED_MOMENTS = 48


@dataclass(frozen=True)
class Uncertainty:
    clip: Clip
    margin: float
    guesses: list[Prediction]


@dataclass(frozen=True)
class Ranking:
    """Least sure first. `candidates` also counts what is unreadable, or not scored yet."""

    items: list[Uncertainty]
    candidates: int
    is_complete: bool


@dataclass
class _Scored:
    clips: dict[Clip, Uncertainty | None] = field(default_factory=dict)
    # The recordings of which every moment is among the clips.
    watched: set[str] = field(default_factory=set)


# A model's scores for a clip never change, so they are kept for as long as the model is loaded.
_SCORED: WeakKeyDictionary[Predictor, _Scored] = WeakKeyDictionary()


def least_sure(
    predictor: Predictor,
    store: Store,
    clips: Iterable[Clip],
    recordings: Mapping[str, float],
    ranges: Iterable[Clip],
    *,
    seconds: float,
) -> Ranking:
    """Ranks clips, and the moments of recordings that none of the `ranges` touches.

    `recordings` has each one's length by its id. Where the `seconds` of work do not suffice,
    another call goes on from there.
    """
    scored, deadline = _SCORED.setdefault(predictor, _Scored()), time.monotonic() + seconds
    candidates, taken, is_complete = list(clips), defaultdict[str, set[int]](set), True
    for each in (each for each in ranges if each.video_id in recordings):
        start, end = each.span[0], min(each.span[1], recordings[each.video_id])
        numbers = range(int(start // _MOMENT_SECONDS), math.ceil(end / _MOMENT_SECONDS))
        taken[each.video_id].update(numbers)
    for id, length in recordings.items():
        if id not in scored.watched and (features := features_by_time(predictor, store, id)):
            if time.monotonic() >= deadline:
                is_complete = False
                continue
            scored.clips |= {each.clip: each for each in _moments(predictor, features, id)}
            scored.watched.add(id)
        free = [n for n in range(int(length // _MOMENT_SECONDS)) if n not in taken[id]]
        if id not in scored.watched:
            # Chosen by chance, so that labelling one moment does not change the others.
            free.sort(key=partial(stable_random, id))
            del free[math.ceil(_DECODED_MOMENTS / len(recordings)) :]
        candidates += (_moment(id, number) for number in free)
    for clip in candidates:
        if clip not in scored.clips and time.monotonic() < deadline:
            scored.clips[clip] = _of_clip(predictor, store, clip)
        is_complete &= clip in scored.clips
    found = filter(None, map(scored.clips.get, candidates))
    return Ranking(sorted(found, key=lambda each: each.margin), len(candidates), is_complete)


def apart(ranked: Iterable[Uncertainty], recordings: Container[str]) -> Iterator[Uncertainty]:
    """Without the moments that adjoin one which the model is less sure of."""
    edges: set[tuple[str, float]] = set()
    for each in ranked:
        own = {(each.clip.video_id, edge) for edge in each.clip.span}
        if each.clip.video_id not in recordings or edges.isdisjoint(own):
            edges |= own
            yield each


def margin(scores: np.ndarray, thresholds: tuple[float, ...] | None) -> float:
    """How far the scores are from giving another answer."""
    if thresholds:
        return float(np.abs(scores - thresholds).min())
    second, best = np.sort(scores)[-2:]
    return float(best - second)


def _moment(video_id: str, number: int) -> Clip:
    return Clip(video_id, number * _MOMENT_SECONDS, (number + 1) * _MOMENT_SECONDS)


def _moments(predictor: Predictor, features: Features, video_id: str) -> Iterator[Uncertainty]:
    spans = stored_spans(predictor, features, video_id)
    ticks = _MOMENT_SECONDS * TICKS_PER_SECOND
    for number, within in groupby(spans, lambda span: span.first // ticks):
        scores = np.mean([span.scores for span in within], axis=0)
        yield _of_scores(predictor, _moment(video_id, number), scores)


def _of_clip(predictor: Predictor, store: Store, clip: Clip) -> Uncertainty | None:
    try:
        return _of_scores(predictor, clip, predictor.clip_scores(clip, store))
    except (NotFoundError, VideoError):
        return None


def _of_scores(predictor: Predictor, clip: Clip, scores: np.ndarray) -> Uncertainty:
    gap = margin(scores, predictor.card.class_thresholds)
    return Uncertainty(clip, gap, predictor.ranked(scores, _GUESSES))
