"""From stored features to a model folder."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kinesight.clips import Example
from kinesight.datasets.splits import unrelated_to
from kinesight.errors import DataError
from kinesight.features import Features, titles
from kinesight.inference import model_card
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight_trainer.card import timeline_settings, write_versioned_card
from kinesight_trainer.data.batches import every_fold, marked_fold
from kinesight_trainer.data.inputs import read_inputs, read_targets, save_arrays, write_pathway
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import best_thresholds
from kinesight_trainer.evaluation.scores import Scored, stored_outputs, stored_scores
from kinesight_trainer.graphs import export_head
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.early_exit import sure_leads
from kinesight_trainer.heads.familiarity import Familiarity, WithFamiliarity
from kinesight_trainer.heads.fitting import fit_models
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.recipe import Recipe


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
    graphs: Mapping[str, Path],
    folder: Path,
    settings: Settings,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Outcome:
    """Writes the model into `folder`. Test clips are only ever scored.

    Each example has its split. `graphs` are the exported backbones, by their names in the folder.
    """
    labelled, unlabelled, test = divide(examples)
    task = task_of(labelled, recipe)
    marked = recipe.network.needs_validation_set or any(e.split == "val" for e in labelled)
    folds = marked_fold(labelled) if marked else every_fold(labelled, recipe.seed)
    labels, fitted = Labels(task, task.truth(labelled), folds), labelled + unlabelled

    data, curves = _gather(fitted, labels, features, recipe, folder, settings, on_stage)
    on_stage("Fitting the streams and classifiers")
    models = fit_models(data, recipe)
    _write_graphs(folder, graphs, models.by_name, data)

    validation = _validation_scores(labelled, labels, models.by_name)
    thresholds = {
        name: best_thresholds(scores, task.truth(validation.examples)).tolist()
        for name, scores in validation.scores.items()
        if task.name == "multi"
    }
    timeline, alarms = timeline_settings(task, recipe, features, labelled, validation)
    card = write_versioned_card(
        folder,
        task=task.name,
        classes=task.classes,
        preset=recipe.preset,
        has_motion=recipe.network.uses_pathway,
        has_exact="exact" in models.by_name,
        sketch_size=recipe.network.target_size,
        class_thresholds=thresholds.get("rgb_only"),
        exact_thresholds=thresholds.get("exact"),
        sure_leads=_sure_leads(models.by_name["rgb_only"], data, recipe),
        **timeline,
    )

    on_stage("Scoring the test clips")
    frames = torch.tensor(np.array([features.encoding(e.clip)["frames"] for e in test]))
    probe = models.by_name["probe"].head({"frames": frames})["scores"].numpy()
    outcome = tested_outcome(card, examples, probe, thresholds, features, folder, settings)
    outcome.metrics.update(
        validation=validation.figures(task, thresholds),
        fell_back_to_probe=models.fell_back_to_probe,
        false_alarms=alarms,
        details={"pathway": curves} | models.details,
    )
    return replace(outcome, validation=validation)


def tested_outcome(
    card: model_card.ModelCard,
    examples: Sequence[Example],
    probe_scores: np.ndarray,
    thresholds: Mapping[str, Sequence[float]],
    features: Features,
    folder: Path,
    settings: Settings,
) -> Outcome:
    """Scores the test clips with the model in `folder`. It has no figures of validation yet."""
    labelled, unlabelled, test = divide(examples)
    task, predictor = Task(card.task, card.classes), Predictor(folder, settings.with_threads(1))
    served = stored_outputs(predictor, features, test, exact=False, threads=settings.threads)
    scores = {"probe": probe_scores, "rgb_only": served["scores"]}
    if card.has_exact:
        scores["exact"] = stored_scores(
            predictor, features, test, exact=True, threads=settings.threads
        )
    tested = Scored(test, scores)
    metrics = {
        "model": card.version,
        "task": task.name,
        "method": "temporal" if card.has_temporal else "windows",
        "clips": {"labelled": len(labelled), "unlabelled": len(unlabelled), "test": len(test)},
        "test": tested.figures(task, thresholds),
        "validation": None,
        "leak_free_test": _leak_free(tested, labelled + unlabelled).figures(task, thresholds),
        "unknown_test_share": float(np.mean(served["familiarity"] < 0)),
        "fell_back_to_probe": False,
        "false_alarms": None,
    }
    return Outcome(card, task, metrics, Scored([], {"rgb_only": np.empty(0)}), tested)


def task_of(labelled: list[Example], recipe: Recipe) -> Task:
    task = Task.of(labelled, recipe.task)
    if recipe.background is not None and recipe.background not in task.classes:
        raise DataError(f'No training clip has the background label "{recipe.background}".')
    return task


def divide(examples: Sequence[Example]) -> tuple[list[Example], list[Example], list[Example]]:
    """Labelled, unlabelled and test clips, sorted so that the order of rows has no effect."""
    fitted = [example for example in examples if example.split != "test"]
    fitted.sort(key=lambda e: (e.clip.video_id, e.clip.start or 0, e.clip.end or 0))
    unlabelled = [replace(example, split="train") for example in fitted if not example.labels]
    test = [example for example in examples if example.split == "test" and example.labels]
    return [example for example in fitted if example.labels], unlabelled, test


def _gather(
    examples: list[Example],
    labels: Labels,
    features: Features,
    recipe: Recipe,
    folder: Path,
    settings: Settings,
    on_stage: Callable[[str], None],
) -> tuple[TrainingData, dict[str, list[float]]]:
    clips = [example.clip for example in examples]
    pathway, curves = None, dict[str, list[float]]()
    if recipe.network.uses_pathway:
        on_stage("Training the motion pathway")
        pathway, curves = write_pathway(examples, labels.task, features, recipe, folder)
    inputs = read_inputs(clips, features, pathway, settings.threads)
    if recipe.preset.teachers:
        on_stage("Encoding what the teachers saw")
    vectors = read_targets(examples, features, recipe, folder, settings.threads)
    folds = every_fold(examples, recipe.seed)
    return TrainingData(inputs, titles(recipe.preset.teachers), vectors, folds, labels), curves


def _write_graphs(
    folder: Path, graphs: Mapping[str, Path], models: dict[str, Fitted], data: TrainingData
) -> None:
    for name, graph in graphs.items():
        shutil.copyfile(graph, folder / name)
    familiarity = Familiarity(data)
    head = WithFamiliarity(models["rgb_only"].head, familiarity)
    export_head(head, data.inputs, folder / model_card.HEAD_FILE)
    save_arrays({}, folder / model_card.CONSTANTS_FILE)
    if "exact" in models:
        head = WithFamiliarity(models["exact"].head, familiarity)
        export_head(head, data.inputs | data.vectors, folder / model_card.EXACT_FILE)


def _sure_leads(served: Fitted, data: TrainingData, recipe: Recipe) -> dict[int, float]:
    """With several labels a clip, a further one may show in any frame."""
    if not recipe.preset.backbone.separately or data.labels.task.name == "multi":
        return {}
    by_frame = {name for name, rows in data.inputs.items() if rows.ndim == 3}
    return sure_leads(served.head, data.inputs, by_frame - recipe.preset.fused_inputs.keys())


def _validation_scores(
    labelled: list[Example], labels: Labels, models: dict[str, Fitted]
) -> Scored:
    scores = {
        name: labels.task.probabilities(torch.tensor(model.held_out)).numpy()
        for name, model in models.items()
    }
    return Scored(labelled, scores).rows(np.flatnonzero(labels.validating).tolist())


def _leak_free(tested: Scored, fitted: list[Example]) -> Scored:
    """The test clips that share no group with a fitted clip, or none if that is all of them."""
    clean = set(unrelated_to(fitted, tested.examples))
    rows = [row for row, example in enumerate(tested.examples) if example in clean]
    return tested.rows(rows if len(rows) < len(tested.examples) else [])
