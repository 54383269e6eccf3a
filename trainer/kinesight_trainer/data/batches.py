"""Reads from the store what a network learns from."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from kinesight.arrays import Arrays
from kinesight.clips import Clip, Example
from kinesight.datasets.splits import grouped_folds
from kinesight.errors import DataError
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT

_FOLDS = 10


def stacked(read: Callable[[Clip], Arrays], clips: Sequence[Clip], threads: int) -> Arrays:
    """What `read` gives for each clip, as rows. Half precision halves the trainer's memory."""
    arrays: Arrays = {}
    for row, one in enumerate(for_each(read, clips, threads)):
        for name, array in one.items():
            if name not in arrays:
                arrays[name] = np.empty((len(clips), *array.shape), np.float16)
            arrays[name][row] = array
    return arrays


def for_each(
    read: Callable[[Clip], Arrays], clips: Sequence[Clip], threads: int
) -> Iterable[Arrays]:
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(clips), 64):
            yield from pool.map(read, clips[start : start + 64])


def every_fold(examples: Sequence[Example], seed: int) -> np.ndarray:
    return np.array(grouped_folds(examples, _FOLDS, seed=seed))


def cross_validation(examples: Sequence[Example], count: int, seed: int) -> list[np.ndarray]:
    """For each fold, which clips it holds out. No group lies in two folds."""
    folds = np.array(grouped_folds(examples, count, seed=seed))
    filled = len({fold for fold, example in zip(folds, examples, strict=True) if example.labels})
    if filled < count:
        raise DataError(f"The labelled clips' groups fill only {filled} folds, not {count}.")
    return [folds == fold for fold in range(count)]


def marked_fold(examples: Sequence[Example]) -> np.ndarray:
    return np.array([0 if e.split == "val" else NEVER_HELD_OUT for e in examples])
