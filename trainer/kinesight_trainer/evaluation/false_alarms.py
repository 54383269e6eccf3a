"""The threshold at which a model raises no more false alarms than the user allows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kinesight.timeline.metrics import poisson_interval


@dataclass(frozen=True)
class Threshold:
    """A threshold's results in validation. `per_hour_high` is a 95% upper bound."""

    value: float
    recall: float | None
    recall_without: float | None
    hours: float
    false_alarms: int
    per_hour_high: float

    def figures(self, per_hour: float) -> dict[str, Any]:
        """With a `summary` of what came of asking for at most `per_hour` false alarms."""
        before, after = (f"{each or 0:.1%}" for each in (self.recall_without, self.recall))
        sentences = [
            f"Timelines report scores from {self.value:.2f}, which took the recall in validation "
            f"from {before} to {after}."
            if self.value
            else f"No threshold was needed, so the recall in validation stays at {after}.",
            f"False alarms in its {60 * self.hours:.1f} minutes: {self.false_alarms}.",
        ]
        if self.false_alarms > per_hour * self.hours:
            sentences.append(f"No threshold brought them down to {per_hour:g} an hour.")
        elif self.per_hour_high > per_hour:
            sentences.append(
                f"That is too little video to prove {per_hour:g} an hour: the true rate may be up "
                f"to {self.per_hour_high:.0f}."
            )
        return asdict(self) | {"summary": " ".join(sentences)}


def timeline_threshold(per_hour: float, figures: Mapping[str, Any]) -> Threshold:
    """The lowest at which validation timelines meet the rate, or else the highest there is."""
    stricter = [each for each in figures["thresholds"] if each["threshold"] >= 0.5]
    rows = [{**figures, "threshold": 0.0}, *stricter]
    row = next((each for each in rows if each["false_alarms_per_hour"] <= per_hour), rows[-1])
    high = row["false_alarms_per_hour_interval"][1]
    recalls = row["event_recall"], figures["event_recall"]
    return Threshold(row["threshold"], *recalls, row["hours"], row["false_alarms"], high)


def threshold_for(
    per_hour: float,
    scores: np.ndarray,
    truth: np.ndarray,
    seconds: np.ndarray,
    *,
    window_seconds: float,
    background: int | None,
    multi_label: bool = False,
) -> Threshold:
    """For cut clips, which have no timelines: the lowest at which validation clips meet the rate.

    scores and truth: (clips, classes). seconds: (clips,). `background` is the quiet class's index.
    """
    truth = np.asarray(truth, bool)
    is_action = np.arange(scores.shape[1]) != background
    reported = is_action & (multi_label | (scores == scores.max(axis=1, keepdims=True)))
    wrong = np.sort(scores[reported & ~truth])[::-1]
    # A clip was scored once, so however long it is, it stands for one window.
    hours = float(np.minimum(seconds, window_seconds).sum()) / 3600
    allowed = math.floor(per_hour * hours + 1e-9)
    value = float(wrong[allowed]) + 1e-6 if allowed < len(wrong) else 0.0
    alarms = int((wrong >= value).sum())

    def recall(least: float) -> float | None:
        caught = (reported & (scores >= least))[truth & is_action]
        return float(caught.mean()) if caught.size else None

    high = poisson_interval(alarms)[1] / hours
    return Threshold(value, recall(value), recall(0), hours, alarms, high)
