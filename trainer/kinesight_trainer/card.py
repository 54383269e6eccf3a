"""Writes a trained model's card: its thresholds, its timeline's settings and its version."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from kinesight.clips import TICKS_PER_SECOND, Example
from kinesight.errors import DataError
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.sampling import focus
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.false_alarms import threshold_for
from kinesight_trainer.evaluation.scores import Scored
from kinesight_trainer.recipe import Recipe

_WINDOW_SECONDS = (1.0, 4.0)
# A class can be still if nothing moves for this share of the time in its clips.
_STILL_SHARE = 0.35
_CLIPS_LOOKED_AT = 50


def timeline_settings(
    task: Task, recipe: Recipe, features: Features, labelled: list[Example], validation: Scored
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Fields of the card, and how the threshold did on validation clips if a rate was asked for."""
    seconds = {e.clip: len(features.ticks(e.clip)) / TICKS_PER_SECOND for e in labelled}
    window_seconds = float(np.clip(np.median([*seconds.values()]), *_WINDOW_SECONDS))
    fields: dict[str, Any] = {
        "window_seconds": window_seconds,
        "background": recipe.background,
        "threshold": 0.0,
    }
    fields["still_classes"] = _still_classes(task, features, labelled)
    if recipe.false_alarms_per_hour is None:
        return fields, None
    if not validation.examples:
        raise DataError("A false-alarm rate needs validation clips, and none can be held out.")
    threshold = threshold_for(
        recipe.false_alarms_per_hour,
        validation.scores["rgb_only"],
        task.truth(validation.examples),
        np.array([seconds[example.clip] for example in validation.examples]),
        window_seconds=window_seconds,
        background=task.classes.index(recipe.background) if recipe.background else None,
        multi_label=task.name == "multi",
    )
    return fields | {"threshold": threshold.value}, threshold.figures(recipe.false_alarms_per_hour)


def _still_classes(task: Task, features: Features, labelled: list[Example]) -> list[str]:
    shares: dict[str, list[float]] = {name: [] for name in task.classes}
    for example in labelled:
        if wanting := [name for name in example.labels if len(shares[name]) < _CLIPS_LOOKED_AT]:
            steps = np.concatenate(features.motion(example.clip)["steps"]).astype(np.float32)
            for name in wanting:
                shares[name].append(float(focus.are_still(steps).mean()))
    return [name for name, each in shares.items() if np.mean(each) >= _STILL_SHARE]


def write_versioned_card(folder: Path, **fields: Any) -> model_card.ModelCard:
    """Call it last: the version is a digest of the fields and of the folder's graphs."""
    card = model_card.ModelCard(version="", **fields)
    digest = hashlib.sha256(card.model_dump_json().encode())
    for path in sorted(folder.glob("*.onnx")):
        digest.update(path.read_bytes())
    card = card.model_copy(update={"version": digest.hexdigest()[:12]})
    model_card.write_card(folder, card)
    return card
