"""Each snippet's class and weight in training, and the order in which classes follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.datasets.intervals import Interval
from kinesight.sampling.snippets import SNIPPET_TICKS
from kinesight_trainer.data.tasks import Task

_SNIPPETS_PER_SECOND = TICKS_PER_SECOND / SNIPPET_TICKS
# A shorter gap is loose marking, and says nothing.
_SHORTEST_GAP_SECONDS = 0.5
# Gaps that may hide actions together count for at most this share of the labelled time. So they
# win only where the video looks like no labelled action.
_DOUBTFUL_GAPS_SHARE = 0.3
# Added to each count, so that an order that was never seen is unlikely and not impossible.
_UNSEEN_COUNT = 0.3


@dataclass(frozen=True)
class Targets:
    """Of one video. `truth` is (snippets, classes + 1) bool, where the last column is "none"."""

    truth: np.ndarray
    weights: np.ndarray


def targets_of(
    videos: Sequence[tuple[list[Interval], int]], task: Task, background: str | None
) -> list[Targets]:
    """Each video comes as its intervals and its number of snippets. Test intervals weigh 0."""
    column = {name: number for number, name in enumerate(task.classes)}
    quiet = column[background] if background else len(column)
    truths, doubtfuls = [], []
    for intervals, count in videos:
        truth, doubtful = np.zeros((count, len(column) + 1), bool), np.zeros(count, bool)
        for each in intervals:
            is_gap = each.kind != "range" and each.end - each.start >= _SHORTEST_GAP_SECONDS
            if is_gap:
                truth[_snippets(each), quiet] = True
                doubtful[_snippets(each)] = each.kind == "open_gap" or not background
        for each in (each for each in intervals if each.kind == "range"):
            rows = _snippets(each)
            truth[rows, [column[name] for name in each.labels if name in column]] = True
            doubtful[rows] = False
        truth[:, quiet] &= truth.sum(axis=1) == 1
        for each in (each for each in intervals if each.split == "test"):
            truth[_snippets(each)] = False
        truths.append(truth)
        doubtfuls.append(doubtful & truth[:, quiet])
    doubted = sum(int(each.sum()) for each in doubtfuls)
    labelled = sum(int(truth.any(axis=1).sum()) for truth in truths) - doubted
    weight = min(1.0, _DOUBTFUL_GAPS_SHARE * labelled / max(1, doubted))
    return [
        Targets(truth, (truth.any(axis=1) * np.where(doubtful, weight, 1)).astype(np.float32))
        for truth, doubtful in zip(truths, doubtfuls, strict=True)
    ]


def transitions(targets: Sequence[Targets], task: Task) -> np.ndarray:
    """(chains, from, to), as `kinesight.timeline.decoder` takes them, counted in the labels."""
    classes = len(task.classes)
    shape = (classes, 2, 2) if task.name == "multi" else (1, classes + 1, classes + 1)
    counts = np.full(shape, _UNSEEN_COUNT)
    for each in targets:
        truth = each.truth[each.weights > 0]
        states = ~truth[:, :-1] if task.name == "multi" else truth.argmax(axis=1)[:, None]
        states = states.astype(int)
        np.add.at(counts, (np.arange(len(counts)), states[:-1], states[1:]), 1)
    return np.log(counts / counts.sum(axis=2, keepdims=True))


def _snippets(interval: Interval) -> slice:
    """Those whose middle lies in it. A range too brief for any gets the one that holds it."""
    first, stop = (
        math.ceil(t * _SNIPPETS_PER_SECOND - 0.5) for t in (interval.start, interval.end)
    )
    if first == stop and interval.kind == "range":
        first = int((interval.start + interval.end) / 2 * _SNIPPETS_PER_SECOND)
        stop = first + 1
    return slice(first, stop)
