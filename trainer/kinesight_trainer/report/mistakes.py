"""Where the served model and the labels disagree."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kinesight.clips import Example
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import decisions
from kinesight_trainer.train import Outcome, Scored

# A label is listed as likely wrong when the model's answer outscores it by this much.
_DOUBTING_MARGIN = 0.5
_MATRIX_CLASSES = 24


@dataclass(frozen=True)
class Mistake:
    """The scores of the classes that were wrongly `named`, and of those that were `missed`."""

    example: Example
    named: dict[str, float]
    missed: dict[str, float]
    margin: float


@dataclass(frozen=True)
class Confusion:
    """`counts[i, j]`: of the `clips[i]` labelled `names[i]`, those that were called `names[j]`."""

    title: str
    names: list[str]
    counts: np.ndarray
    clips: np.ndarray
    all_names: int


@dataclass(frozen=True)
class Answers:
    """The served model's answers for some clips. The arrays are (clips, classes)."""

    task: Task
    examples: list[Example]
    scores: np.ndarray
    truth: np.ndarray
    chosen: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome, scored: Scored) -> Self:
        task, thresholds = outcome.task, outcome.card.class_thresholds
        truth = task.truth(scored.examples)
        scores = scored.scores["rgb_only"].reshape(truth.shape)
        chosen = decisions(task, scores, np.array(thresholds) if thresholds else None)
        return cls(task, scored.examples, scores, truth, chosen)

    @property
    def wrong(self) -> np.ndarray:
        return (self.chosen != self.truth).any(axis=1)

    def mistakes(self) -> list[Mistake]:
        """The most confident first."""
        rows = np.flatnonzero(self.wrong).tolist()
        return sorted(map(self._mistake, rows), key=lambda mistake: -mistake.margin)

    def likely_wrong_labels(self) -> list[Mistake]:
        return [mistake for mistake in self.mistakes() if mistake.margin >= _DOUBTING_MARGIN]

    def confusions(self) -> list[Confusion]:
        matrices = [_confusion("classes", list(self.task.classes), self.truth, self.chosen)]
        for part, (names, has) in self.task.parts.items():
            chosen = (self.scores @ has).argmax(axis=1)[:, None] == np.arange(len(names))
            matrices.append(_confusion(f"{part}s", names, self.truth @ has > 0, chosen))
        return matrices

    def taken_for(self, label: str) -> tuple[str, int]:
        """The class that this one's clips were most often wrongly called, and how often."""
        rows = self.truth[:, self.task.classes.index(label)]
        counts = (self.chosen[rows] & ~self.truth[rows]).sum(axis=0)
        return self.task.classes[counts.argmax()], int(counts.max())

    def _mistake(self, row: int) -> Mistake:
        scores, truth, chosen = self.scores[row], self.truth[row], self.chosen[row]
        named, missed = (
            {self.task.classes[column]: float(scores[column]) for column in np.flatnonzero(mask)}
            for mask in (chosen & ~truth, truth & ~chosen)
        )
        if self.task.name == "multi":
            margin = 2 * np.abs(scores - truth)[chosen != truth].max() - 1
        else:
            margin = sum(named.values()) - sum(missed.values())
        return Mistake(self.examples[row], named, missed, float(margin))


def weakest_first(per_class: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """The figures of each class that has test clips, with its `label`."""
    rows = [each | {"label": label} for label, each in per_class.items() if each["clips"]]
    return sorted(rows, key=lambda row: (row["f1"], -row["clips"]))


def _confusion(title: str, names: list[str], truth: np.ndarray, chosen: np.ndarray) -> Confusion:
    """Of too many classes, it keeps the pairs that are confused most."""
    counts = np.zeros((len(names), len(names)), np.int32)
    for labels, said in zip(truth, chosen, strict=True):
        counts[np.ix_(labels, said & ~labels)] += 1
    kept = np.arange(len(names))
    if len(names) > _MATRIX_CLASSES:
        pairs = np.argwhere(counts)[np.argsort(-counts[counts > 0], kind="stable")]
        commonest = np.argsort(-truth.sum(axis=0), kind="stable")
        kept = np.array([*dict.fromkeys([*pairs.ravel(), *commonest])][:_MATRIX_CLASSES])
    np.fill_diagonal(counts, (truth & chosen).sum(axis=0))
    shown = [names[column] for column in kept]
    return Confusion(title, shown, counts[np.ix_(kept, kept)], truth.sum(axis=0)[kept], len(names))
