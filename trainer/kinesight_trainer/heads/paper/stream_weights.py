"""Each stream's share in the pooled vector, and the search for the exponent that decides it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kinesight.arrays import Arrays

HAF = "haf"
RHO = 0.1
_GOLDEN = (5**0.5 - 1) / 2
_BETA_RANGE = (0.0, 50.0)
# A narrower bracket no longer moves any weight.
_NARROWEST = 0.05

Groups = dict[str, list[str]]


def grouped(streams: Sequence[str], count: int) -> Groups:
    """The members of the top group, less HAF, each with the streams that are pooled into it."""
    groups: Groups = {}
    for stream in streams:
        family = stream.partition("_")[0]
        pooled_first = count == 3 and family in ("odf", "sdf")
        groups.setdefault(family if pooled_first else stream, []).append(stream)
    return groups


def accuracies(
    targets: Arrays, groups: Groups, score: Callable[[np.ndarray], float]
) -> dict[str, float]:
    """Of each target alone, and of each group's mean target."""
    alone = {name: score(rows) for name, rows in targets.items()}
    return alone | {
        group: score(np.array([targets[name] for name in members], np.float32).mean(axis=0))
        for group, members in groups.items()
        if group not in alone
    }


def shares(groups: Groups, accuracy: dict[str, float], beta: float) -> dict[str, float]:
    """By stream, HAF last, summing to 1. A name with no accuracy counts as the best."""

    def within(names: Sequence[str]) -> dict[str, float]:
        scores = np.array([accuracy.get(name, 1.0) for name in names]) + 1e-9
        weights = np.maximum((scores / scores.max(initial=0)) ** beta, RHO)
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))

    haf = 1 / (len(groups) + 1)
    return {
        stream: (1 - haf) * outer * inner
        for group, outer in within(list(groups)).items()
        for stream, inner in within(groups[group]).items()
    } | {HAF: haf}


class GoldenSearch:
    """Brackets the best beta, a step at a time."""

    def __init__(self) -> None:
        self.low, self.high = _BETA_RANGE
        self.steps: list[dict[str, Any]] = []

    @property
    def beta(self) -> float:
        return (self.low + self.high) / 2 if self.steps else 0.0

    @property
    def is_settled(self) -> bool:
        return self.high - self.low < _NARROWEST

    def step(self, score: Callable[[float], float], epoch: int) -> None:
        """Both points are scored afresh, as the streams have moved on. A tie goes to the lower."""
        reach = _GOLDEN * (self.high - self.low)
        lower, upper = tried = [(at, score(at)) for at in (self.high - reach, self.low + reach)]
        if lower[1] >= upper[1]:
            self.high = upper[0]
        else:
            self.low = lower[0]
        self.steps.append({"epoch": epoch, "low": self.low, "high": self.high, "tried": tried})
