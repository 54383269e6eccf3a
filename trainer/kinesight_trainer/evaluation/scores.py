"""Scores of clips, from an exported model and the store, and the figures that they give."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import Clip, Example
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight_trainer.data.batches import for_each
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import Figures, figures, headline

_MEANS_OVER_CLASSES = {
    "macro_recall",
    "macro_f1",
    "mean_average_precision",
    "video_mean_average_precision",
}


@dataclass(frozen=True)
class Scored:
    """Clips, and each model's probabilities (clips, classes) for them by the model's name."""

    examples: list[Example]
    scores: dict[str, np.ndarray]

    def rows(self, rows: list[int]) -> "Scored":
        scores = {name: each[rows] for name, each in self.scores.items()}
        return Scored([self.examples[row] for row in rows], scores)

    def figures(
        self, task: Task, thresholds: Mapping[str, Sequence[float] | None]
    ) -> dict[str, Figures] | None:
        """By model, or None if there are no clips."""
        if not self.examples:
            return None
        truth = task.truth(self.examples)
        by_model, answers = {}, Counter(frozenset(example.labels) for example in self.examples)
        labels = frozenset().union(*answers)
        known_share = len(labels.intersection(task.classes)) / len(labels)
        for name, scores in self.scores.items():
            by_model[name] = figures(task, scores, truth, thresholds.get(name))
            by_model[name]["majority_accuracy"] = max(answers.values()) / len(truth)
            by_model[name] |= self._whole_videos(task, scores, truth)
            # A class that the model does not know scores 0 in each mean over classes.
            for key in _MEANS_OVER_CLASSES & by_model[name].keys() if known_share < 1 else ():
                by_model[name][key] = (by_model[name][key] or 0.0) * known_share
        return by_model

    def _whole_videos(self, task: Task, scores: np.ndarray, truth: np.ndarray) -> Figures:
        """Charades' figure, where videos have several clips: each class takes its best clip."""
        rows_of = defaultdict(list)
        for row, example in enumerate(self.examples):
            rows_of[example.clip.video_id].append(row)
        if task.name != "multi" or len(rows_of) == len(truth):
            return {}
        pooled = (np.array([a[rows].max(0) for rows in rows_of.values()]) for a in (scores, truth))
        return {"video_mean_average_precision": headline(task, *pooled)}


def stored_scores(
    predictor: Predictor,
    features: Features,
    examples: Sequence[Example],
    *,
    exact: bool,
    threads: int,
) -> np.ndarray:
    """(clips, classes), through the same graphs that `predict` runs."""
    return stored_outputs(predictor, features, examples, exact=exact, threads=threads)["scores"]


def stored_outputs(
    predictor: Predictor,
    features: Features,
    examples: Sequence[Example],
    *,
    exact: bool,
    threads: int,
) -> Arrays:
    """`scores` (clips, classes) and `familiarity` (clips,), which is 1 if the model has none."""

    def read(clip: Clip) -> Arrays:
        outputs = predictor.stored_outputs(features, clip, exact=exact)
        return {"scores": outputs["scores"], "familiarity": outputs.get("familiarity", np.ones(()))}

    rows = list(for_each(read, [example.clip for example in examples], threads))
    return {name: np.array([row[name] for row in rows]) for name in ("scores", "familiarity")}
