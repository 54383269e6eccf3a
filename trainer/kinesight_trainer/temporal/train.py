"""From features stored by time to a temporal model's folder."""

import math
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import intervals
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.inference.temporal import judged_runs
from kinesight.sampling.snippets import MOMENT_TICKS, SNIPPET_TICKS
from kinesight.settings import Settings
from kinesight_trainer.card import write_versioned_card
from kinesight_trainer.data.batches import every_fold
from kinesight_trainer.data.inputs import save_arrays
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.graphs import export_temporal
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import TrainingData
from kinesight_trainer.heads.ridge_network import fit_probe
from kinesight_trainer.pathway.targets import trajectory_teacher
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.temporal.footage import Footage
from kinesight_trainer.temporal.pseudo_labels import (
    pseudo_labels,
)
from kinesight_trainer.temporal.targets import Targets, targets_of, transitions
from kinesight_trainer.temporal.teacher import TeacherTargets
from kinesight_trainer.temporal.training import (
    FIRST_MODEL,
    USUAL,
    WITH_PSEUDO_LABELS,
    Ensemble,
    Schedule,
    fit_ensemble,
)
from kinesight_trainer.train import Outcome, divide, task_of, tested_outcome

_PROBE_CLIPS = 2000


def train_temporal(
    dataset: Dataset,
    watched: Sequence[Clip],
    unlabelled: Sequence[Clip],
    features: Features,
    recipe: Recipe,
    graphs: Mapping[str, Path],
    folder: Path,
    settings: Settings,
    on_stage: Callable[[str], None],
) -> Outcome:
    """As `train`. `watched` are the chunks that the trajectory teacher has seen.

    The `unlabelled` stretches are labelled by a first model, and then learned from too.
    """
    labelled, _, test = divide(dataset.examples)
    task, random = task_of(labelled, recipe), np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    by_id = {own[0].clip.video_id: own for own in dataset.by_video()}
    clips = [Clip(id) for id in sorted({example.clip.video_id for example in labelled})]
    counts = (math.ceil(len(features.ticks(clip)) / SNIPPET_TICKS) for clip in clips)
    listed = ([*intervals(dataset, by_id[clip.video_id])] for clip in clips)
    targets = targets_of([*zip(listed, counts, strict=True)], task, recipe.background)
    known, order = dict(zip(clips, targets, strict=True)), transitions(targets, task)
    teacher = trajectory_teacher(recipe.preset, recipe.alpha)
    taught = TeacherTargets(features, watched, teacher, random) if teacher and watched else None

    def fit(parts: dict[Clip, Targets], schedule: Schedule) -> Ensemble:
        with tempfile.TemporaryFile(dir=folder) as scratch:
            footage = Footage(features, [*parts], [*parts.values()], scratch, random)
            return fit_ensemble(footage, task, taught, recipe.alpha, schedule, random)

    if unlabelled:
        on_stage("Labelling the unlabelled recordings")
        encoder, head, _ = fit(known, FIRST_MODEL)
        for clip in unlabelled:
            snippets = features.snippets(clip.video_id, features.ticks(clip))
            known[clip] = pseudo_labels(snippets, encoder, head, order)
    on_stage("Training the temporal network")
    encoder, head, curves = fit(known, WITH_PSEUDO_LABELS if unlabelled else USUAL)
    shutil.copyfile(graphs[model_card.BACKBONE_FILE], folder / model_card.BACKBONE_FILE)
    export_temporal(encoder, head, features.snippets(clips[0].video_id, range(1)), folder)
    save_arrays({}, folder / model_card.CONSTANTS_FILE)
    card = write_versioned_card(
        folder,
        task=task.name,
        classes=task.classes,
        preset=recipe.preset,
        has_motion=True,
        class_thresholds=[0.5] * len(task.classes) if task.name == "multi" else None,
        background=recipe.background,
        transitions=order.round(3).tolist(),
    )

    on_stage("Scoring the test clips")
    probe = _probe_scores(labelled, test, task, features, recipe.seed)
    outcome = tested_outcome(card, dataset.examples, probe, {}, features, folder, settings)
    outcome.metrics["details"] = {"pathway": curves, "rgb_only": {}, "exact": None}
    return outcome


def _probe_scores(
    labelled: list[Example], test: list[Example], task: Task, features: Features, seed: int
) -> np.ndarray:
    def looks(examples: list[Example]) -> np.ndarray:
        return np.array([[_mean_look(features, example.clip)] for example in examples])

    some = labelled[:: math.ceil(len(labelled) / _PROBE_CLIPS)]
    folds = every_fold(some, seed)
    data = TrainingData(
        {"frames": looks(some)}, {}, {}, folds, Labels(task, task.truth(some), folds)
    )
    return fit_probe(data).head({"frames": torch.tensor(looks(test))})["scores"].numpy()


def _mean_look(features: Features, clip: Clip) -> np.ndarray:
    """Of the pictures that were taken within a clip, or else of the one before it."""
    looks = []
    for run in judged_runs(features.ticks(clip)):
        first = min(run.start + -run.start % MOMENT_TICKS, run[-1] - run[-1] % MOMENT_TICKS)
        looks.append(features.snippets(clip.video_id, range(first, run.stop))["look"])
    return np.concatenate(looks).mean(axis=0, dtype=np.float32)
