"""Scores one variant on every fold. All variants get the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch

from kinesight.arrays import Arrays
from kinesight.clips import Example
from kinesight.datasets.splits import grouped_folds
from kinesight.specs.teachers import TeacherSpec
from kinesight_trainer.data.batches import cross_validation
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import headline
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT
from kinesight_trainer.heads.svm import fold_margins, linear_kernel

_INNER_FOLDS = 6


@dataclass(frozen=True)
class Figure:
    mean: float
    standard_deviation: float
    folds: list[float]

    @classmethod
    def of(cls, folds: Sequence[float]) -> "Figure":
        return cls(float(np.mean(folds)), float(np.std(folds, ddof=1)), list(folds))


class Folds:
    def __init__(self, examples: Sequence[Example], task: Task, count: int, seed: int) -> None:
        self._task, self._truth = task, task.truth(examples)
        self._held = cross_validation(examples, count, seed)
        self._inner = [
            np.array(grouped_folds(list(compress(examples, ~held)), _INNER_FOLDS, seed=seed))
            for held in self._held
        ]

    def svm(self, rows: np.ndarray) -> Figure:
        kernel = linear_kernel(rows)
        return Figure.of([self._score(fold_margins(kernel, self._truth, h), h) for h in self._held])

    def networks(
        self,
        fit: Callable[[TrainingData], Sequence[Fitted | None]],
        given: Arrays | Callable[[np.ndarray], Arrays],
        vectors: Arrays,
        teachers: dict[str, TeacherSpec] | None = None,
    ) -> list[Figure]:
        """A figure for each model that `fit` makes of a fold's training clips.

        The inputs are `given`, or are made for each fold from the clips that it holds out.
        """
        by_fold = []
        for held, inner in zip(self._held, self._inner, strict=True):
            inputs = given(held) if callable(given) else given
            kept_inputs, kept_vectors = (
                {k: v[~held] for k, v in a.items()} for a in (inputs, vectors)
            )
            labels = Labels(self._task, self._truth[~held], inner)
            models = fit(TrainingData(kept_inputs, teachers or {}, kept_vectors, inner, labels))
            batch = {
                name: torch.tensor(rows[held]).float() for name, rows in (inputs | vectors).items()
            }
            scores = [model.head(batch)["scores"].numpy() for model in models if model]
            by_fold.append([self._score(each, held) for each in scores])
        return [Figure.of(each) for each in zip(*by_fold, strict=True)]

    def _score(self, scores: np.ndarray, held: np.ndarray) -> float:
        return headline(self._task, scores, self._truth[held])


def validating_once(data: TrainingData) -> TrainingData:
    """With its first inner fold as the one validation set."""
    folds = np.where(data.labels.folds == 0, 0, NEVER_HELD_OUT)
    return replace(data, labels=replace(data.labels, folds=folds))
