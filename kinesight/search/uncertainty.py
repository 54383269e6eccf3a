"""Which uploaded clips a model is least sure of. Their labels would teach it most."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from kinesight.clips import Clip
from kinesight.errors import NotFoundError, VideoError
from kinesight.inference.predictor import Prediction, Predictor
from kinesight.store import Store

_GUESSES = 3


@dataclass(frozen=True)
class Uncertainty:
    clip: Clip
    margin: float
    guesses: list[Prediction]


# A model's scores for a clip never change, so they are kept for as long as the model is loaded.
_SCORED: WeakKeyDictionary[Predictor, dict[Clip, Uncertainty | None]] = WeakKeyDictionary()


def least_sure(
    predictor: Predictor, store: Store, clips: Iterable[Clip], *, seconds: float
) -> tuple[list[Uncertainty], bool]:
    """The readable clips, least sure first, and whether there was time to score them all.

    Another call goes on where this one stopped.
    """
    known = _SCORED.setdefault(predictor, {})
    deadline = time.monotonic() + seconds
    found, complete = [], True
    for clip in clips:
        if clip not in known and time.monotonic() < deadline:
            known[clip] = _uncertainty(predictor, store, clip)
        complete &= clip in known
        if uncertainty := known.get(clip):
            found.append(uncertainty)
    return sorted(found, key=lambda uncertainty: uncertainty.margin), complete


def margin(scores: np.ndarray, thresholds: tuple[float, ...] | None) -> float:
    """How far the scores are from giving another answer."""
    if thresholds:
        return float(np.abs(scores - thresholds).min())
    second, best = np.sort(scores)[-2:]
    return float(best - second)


def _uncertainty(predictor: Predictor, store: Store, clip: Clip) -> Uncertainty | None:
    try:
        scores = predictor.clip_scores(clip, store)
    except (NotFoundError, VideoError):
        return None
    gap = margin(scores, predictor.card.class_thresholds)
    return Uncertainty(clip, gap, predictor.ranked(scores, _GUESSES))
