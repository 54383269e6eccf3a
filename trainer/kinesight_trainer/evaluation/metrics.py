"""Figures from scores and the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, precision_recall_curve

from kinesight_trainer.data.tasks import Task

Figures = dict[str, Any]
Thresholds = Sequence[float] | np.ndarray | None


def figures(
    task: Task, scores: np.ndarray, truth: np.ndarray, thresholds: Thresholds = None
) -> Figures:
    """`scores` and `truth` are (clips, classes). Multi-label `accuracy` wants every label right."""
    chosen = decisions(task, scores, thresholds)
    right = are_right(task, scores, truth, thresholds)
    per_class = {
        label: _class_figures(chosen[:, column], truth[:, column])
        for column, label in enumerate(task.classes)
    }
    present = [each for each in per_class.values() if each["clips"]]
    result: Figures = {
        "clips": len(truth),
        "accuracy": float(right.mean()),
        "accuracy_interval": list(
            map(float, binomtest(right.sum(), len(right)).proportion_ci(method="wilson"))
        ),
        "macro_recall": _mean([each["recall"] for each in present]),
        "macro_f1": _mean([each["f1"] for each in present]),
    }
    if task.name == "multi":
        result["mean_average_precision"] = headline(task, scores, truth)
    else:
        result["top5_accuracy"] = _top(scores, truth, 5)
        result["calibration_error"] = _calibration_error(scores.max(axis=1), right)
    for part, (_, has) in task.parts.items():
        result[f"{part}_accuracy"] = _top(scores @ has, truth @ has > 0, 1)
        result[f"{part}_top5_accuracy"] = _top(scores @ has, truth @ has > 0, 5)
    return result | {"per_class": per_class}


def are_right(
    task: Task, scores: np.ndarray, truth: np.ndarray, thresholds: Thresholds
) -> np.ndarray:
    """(clips,) bool. A clip whose labels the model does not know at all is never right."""
    return (decisions(task, scores, thresholds) == truth).all(axis=1) & truth.any(axis=1)


def paired_difference(first: np.ndarray, second: np.ndarray) -> Figures:
    """The second model's accuracy less the first's, from which of the same clips each got right.

    The 95% interval is Agresti and Min's, which adds half a clip to each of the four outcomes.
    """
    won, lost, count = (second & ~first).sum() + 0.5, (first & ~second).sum() + 0.5, len(first) + 2
    margin = 1.96 * np.sqrt(won + lost - (won - lost) ** 2 / count) / count
    interval = np.clip((won - lost) / count + np.array([-margin, margin]), -1, 1)
    return {"accuracy": float(second.mean() - first.mean()), "interval": interval.tolist()}


def headline(task: Task, scores: np.ndarray, truth: np.ndarray) -> float:
    """The papers' one figure: mAP if multi-label, or else accuracy averaged over classes."""
    columns = np.flatnonzero(truth.any(axis=0))
    if task.name == "multi":
        by_class = [average_precision_score(truth[:, at], scores[:, at]) for at in columns]
    else:
        by_class = [(scores[truth[:, at]].argmax(axis=1) == at).mean() for at in columns]
    return _mean(by_class) or 0.0


def decisions(task: Task, scores: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """(clips, classes) bool: what the model says is there."""
    if task.name == "multi":
        return scores >= (0.5 if thresholds is None else np.array(thresholds))
    return scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])


def best_thresholds(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each class, the score that gives the best F1, halfway to the next lower one."""
    thresholds = np.full(scores.shape[1], 0.5)
    for column in np.flatnonzero(truth.any(axis=0)):
        precision, recall, levels = precision_recall_curve(truth[:, column], scores[:, column])
        best = (precision * recall / (precision + recall + 1e-12))[:-1].argmax()
        thresholds[column] = (levels[best] + levels[max(0, best - 1)]) / 2
    return thresholds


def _class_figures(chosen: np.ndarray, truth: np.ndarray) -> Figures:
    hits, named, clips = int((chosen & truth).sum()), int(chosen.sum()), int(truth.sum())
    return {
        "clips": clips,
        "precision": hits / named if named else None,
        "recall": hits / clips if clips else None,
        "f1": 2 * hits / (named + clips) if clips else None,
    }


def _top(scores: np.ndarray, truth: np.ndarray, count: int) -> float:
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return float(np.take_along_axis(truth, best, axis=1).any(axis=1).mean())


def _calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bands of confidence."""
    bands = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bands, confidence - right)).sum() / len(right))


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
