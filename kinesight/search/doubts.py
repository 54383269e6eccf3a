"""Which extracted clips a model is least sure of. Their labels would teach it most."""

import time
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from kinesight.clips import Clip
from kinesight.errors import NotFoundError
from kinesight.features import Features
from kinesight.predictor import Prediction, Predictor
from kinesight.store import Store

_GUESSES = 3
# A model's scores for a clip never change, so they are kept for as long as the model is loaded.
_SCORED: WeakKeyDictionary[Predictor, dict[Clip, tuple[float, list[Prediction]]]]
_SCORED = WeakKeyDictionary()


def least_sure(
    predictor: Predictor, store: Store, clips: Iterable[Clip], *, seconds: float
) -> tuple[list[tuple[Clip, list[Prediction]]], bool]:
    """The clips with the model's best guesses, and whether there was time to score them all.

    Another call goes on where this one stopped. Clips that are not extracted are left out.
    """
    scored = _SCORED.setdefault(predictor, {})
    features = Features(store, predictor.card.preset)
    found, complete = [], True
    for clip in clips:
        if clip not in scored and seconds <= 0:
            complete = False
        elif clip not in scored:
            began = time.monotonic()
            try:
                scores = predictor.stored_outputs(features, clip)["scores"]
            except NotFoundError:
                continue
            sureness = margin(scores, predictor.card.class_thresholds)
            scored[clip] = sureness, predictor.ranked(scores, _GUESSES)
            seconds -= time.monotonic() - began
        if clip in scored:
            found.append(clip)
    found.sort(key=lambda clip: scored[clip][0])
    return [(clip, scored[clip][1]) for clip in found], complete


def margin(scores: np.ndarray, thresholds: tuple[float, ...] | None) -> float:
    """How far the scores are from giving another answer."""
    if thresholds:
        return float(np.abs(scores - thresholds).min())
    second, best = np.sort(scores)[-2:]
    return float(best - second)
