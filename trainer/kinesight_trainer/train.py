"""From stored features to a model folder."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from kinesight import model_card
from kinesight.clips import TICKS_PER_SECOND, Clip, Example
from kinesight.errors import DataError
from kinesight.features import Features, titles
from kinesight.predictor import Predictor
from kinesight.runtime import Graph
from kinesight.settings import Settings
from kinesight.splits import assign_splits, grouped_folds, leak_free_test
from kinesight.store import Arrays
from kinesight.teacher_vectors import teacher_vectors
from kinesight.timeline.scoring import threshold_for
from kinesight_trainer.classifier import Labels
from kinesight_trainer.codebooks import fit_codebooks
from kinesight_trainer.evaluation import stored_scores
from kinesight_trainer.export import export_head, export_pathway
from kinesight_trainer.material import stacked, validation_folds
from kinesight_trainer.metrics import best_thresholds, figures
from kinesight_trainer.network import Fitted, Material, fit_networks, fit_probe
from kinesight_trainer.pathway_training import fit_pathway
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.tasks import Task

METRICS_FILE = "metrics.json"
_WINDOW_SECONDS = (1.0, 4.0)


@dataclass(frozen=True)
class Scored:
    """Clips, and each model's probabilities (clips, classes) for them by the model's name."""

    examples: list[Example]
    scores: dict[str, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    card: model_card.ModelCard
    task: Task
    metrics: dict[str, Any]
    validation: Scored
    test: Scored


def train(
    examples: Sequence[Example],
    features: Features,
    recipe: Recipe,
    backbone_file: Path,
    folder: Path,
    settings: Settings,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Outcome:
    """Writes the model and its metrics into an empty folder. Test clips are only ever scored."""
    labelled, unlabelled, test = _divide(examples, recipe.seed)
    task = Task.of(labelled, recipe.task)
    if recipe.background is not None and recipe.background not in task.classes:
        raise DataError(f'No training clip has the background label "{recipe.background}".')
    labels = Labels(task, task.truth(labelled), validation_folds(labelled, recipe.seed))
    shutil.copyfile(backbone_file, folder / model_card.BACKBONE_FILE)

    material, curves = _gather(
        labelled + unlabelled, labels, features, recipe, folder, settings, on_stage
    )
    on_stage("Fitting the streams and classifiers")
    probe = fit_probe(material)
    rgb_only, exact = fit_networks(material, recipe.alpha)
    falls_back = _is_worse(rgb_only, probe, labels)
    models = {"probe": probe, "rgb_only": probe if falls_back else rgb_only}
    export_head(models["rgb_only"].head, material.inputs, folder / model_card.HEAD_FILE)
    safetensors.numpy.save_file({}, folder / model_card.CONSTANTS_FILE)
    if exact:
        models["exact"] = exact
        export_head(exact.head, material.inputs | material.vectors, folder / model_card.EXACT_FILE)

    validating = labels.validating
    validation = Scored(
        [example for example, counts in zip(labelled, validating, strict=True) if counts],
        {
            name: task.probabilities(torch.tensor(model.held_out[validating])).numpy()
            for name, model in models.items()
        },
    )
    thresholds = {
        name: best_thresholds(scores, labels.truth[validating]) if task.name == "multi" else None
        for name, scores in validation.scores.items()
    }
    card, alarms = _card(task, recipe, features, labelled, validation, thresholds["rgb_only"])
    card = card.model_copy(update={"has_motion": not falls_back, "has_exact": exact is not None})
    card = card.model_copy(update={"version": _digest(folder, card)})
    model_card.write_card(folder, card)

    on_stage("Scoring the test clips")
    tested = Scored(test, _test_scores(test, probe, features, folder, settings))
    metrics = {
        "model": card.version,
        "task": task.name,
        "clips": {"labelled": len(labelled), "unlabelled": len(unlabelled), "test": len(test)},
        "test": _figures(task, tested, thresholds),
        "validation": _figures(task, validation, thresholds),
        "leak_free_test": _figures(task, _leak_free(tested, labelled + unlabelled), thresholds),
        "fell_back_to_probe": falls_back,
        "false_alarms": alarms,
        "details": {
            "pathway": curves,
            "rgb_only": rgb_only.details,
            "exact": exact and exact.details,
        },
        "recipe": recipe.model_dump(mode="json"),
    }
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2))
    return Outcome(card, task, metrics, validation, tested)


def _divide(
    examples: Sequence[Example], seed: int
) -> tuple[list[Example], list[Example], list[Example]]:
    """Labelled, unlabelled and test clips, in an order that owes nothing to the label file's."""
    labelled, unlabelled, test = [], [], []
    for given, example in zip(examples, assign_splits(examples, seed=seed), strict=True):
        if example.split == "test":
            test += [example] if example.labels else []
        elif example.labels:
            labelled.append(given)
        else:
            unlabelled.append(replace(example, split="train"))
    for side in (labelled, unlabelled):
        side.sort(key=lambda e: (e.clip.video_id, e.clip.start or 0, e.clip.end or 0))
    return labelled, unlabelled, test


def _gather(
    examples: list[Example],
    labels: Labels,
    features: Features,
    recipe: Recipe,
    folder: Path,
    settings: Settings,
    on_stage: Callable[[str], None],
) -> tuple[Material, dict[str, list[float]]]:
    """Fits and saves the pathway and the codebooks, and applies them to every clip."""
    clips = [example.clip for example in examples]
    on_stage("Training the motion pathway")
    truth = labels.task.truth(examples) & np.array([[e.split != "val"] for e in examples])
    pathway, curves = fit_pathway(features, clips, truth, labels.task, recipe.alpha, recipe.seed)
    export_pathway(pathway, folder / model_card.MOTION_FILE)
    motion = Graph(folder / model_card.MOTION_FILE)

    def read_inputs(clip: Clip) -> Arrays:
        pooled = motion(steps=features.motion(clip)["steps"])
        return features.encoding(clip) | {name: batch[0] for name, batch in pooled.items()}

    inputs = stacked(read_inputs, clips, settings.threads)
    on_stage("Encoding what the teachers saw")
    codebooks = fit_codebooks(features, clips, recipe.seed)
    safetensors.numpy.save_file(codebooks, folder / model_card.CODEBOOKS_FILE)
    vectors = stacked(lambda c: teacher_vectors(features, c, codebooks), clips, settings.threads)
    folds = np.array(grouped_folds(examples, 10, seed=recipe.seed))
    return Material(inputs, titles(recipe.preset.teachers), vectors, folds, labels), curves


def _is_worse(model: Fitted, probe: Fitted, labels: Labels) -> bool:
    validating = labels.validating
    loss, probe_loss = (
        labels.mean_loss(torch.tensor(m.held_out), validating) for m in (model, probe)
    )
    return bool(loss > probe_loss)


def _card(
    task: Task,
    recipe: Recipe,
    features: Features,
    labelled: list[Example],
    validation: Scored,
    class_thresholds: np.ndarray | None,
) -> tuple[model_card.ModelCard, dict[str, Any] | None]:
    """The card, and how its timeline threshold did on validation clips if a rate was asked for."""
    seconds = {e.clip: len(features.ticks(e.clip)) / TICKS_PER_SECOND for e in labelled}
    window_seconds = float(np.clip(np.median([*seconds.values()]), *_WINDOW_SECONDS))
    threshold = None
    if recipe.false_alarms_per_hour is not None:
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
    card = model_card.ModelCard(
        version="",
        task=task.name,
        classes=task.classes,
        preset=recipe.preset,
        class_thresholds=None if class_thresholds is None else tuple(class_thresholds),
        window_seconds=window_seconds,
        background=recipe.background,
        threshold=threshold.value if threshold else 0.0,
    )
    return card, asdict(threshold) if threshold else None


def _digest(folder: Path, card: model_card.ModelCard) -> str:
    digest = hashlib.sha256(card.model_dump_json().encode())
    for path in sorted(folder.glob("*.onnx")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _test_scores(
    test: list[Example], probe: Fitted, features: Features, folder: Path, settings: Settings
) -> dict[str, np.ndarray]:
    frames = torch.tensor(np.array([features.encoding(e.clip)["frames"] for e in test]))
    scores = {"probe": probe.head({"frames": frames})["scores"].numpy()}
    predictor = Predictor(folder, settings.model_copy(update={"threads": 1}))
    for name in ("rgb_only", "exact") if predictor.card.has_exact else ("rgb_only",):
        scores[name] = stored_scores(
            predictor, features, test, exact=name == "exact", threads=settings.threads
        )
    return scores


def _leak_free(tested: Scored, fitted: list[Example]) -> Scored:
    """The test clips that share no group with a fitted clip, or none if that is all of them."""
    clean = set(leak_free_test([*fitted, *tested.examples]))
    rows = [row for row, example in enumerate(tested.examples) if example in clean]
    rows = rows if len(rows) < len(tested.examples) else []
    return Scored(
        [tested.examples[r] for r in rows], {n: s[rows] for n, s in tested.scores.items()}
    )


def _figures(
    task: Task, scored: Scored, thresholds: dict[str, np.ndarray | None]
) -> dict[str, Any] | None:
    if not scored.examples:
        return None
    truth = task.truth(scored.examples)
    return {name: figures(task, s, truth, thresholds[name]) for name, s in scored.scores.items()}
