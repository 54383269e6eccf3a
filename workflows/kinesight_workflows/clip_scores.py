"""The figures of finished models on labelled clips."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.errors import KinesightError
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.video.batches import read_each
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import are_right, decisions, paired_difference
from kinesight_trainer.evaluation.scores import Scored, stored_scores
from kinesight_workflows.dataset import check_own_features, extracted, without_failures
from kinesight_workflows.progress import OnProgress, Progress


def score_clips(
    predictors: list[Predictor],
    dataset: Dataset,
    chosen: list[Example],
    settings: Settings,
    on_progress: OnProgress,
    *,
    exact: bool,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each model's figures on the clips that all could read, and what holds for them together."""
    store, dataset, found = Store(settings.store_url), replace(dataset, examples=chosen), []
    for predictor in predictors:
        check_own_features(dataset.examples, predictor.card.preset)
        if exact:
            features = Features(store, predictor.card.preset)
            dataset = extracted(dataset, features, settings, on_progress)
        scores, failures = _predict(predictor, dataset.examples, store, settings, on_progress)
        dataset = without_failures(dataset, failures, on_progress)
        found.append(scores)

    examples, by_model, right = dataset.examples, [], []
    for predictor, scores in zip(predictors, found, strict=True):
        card = predictor.card
        if unknown := sorted({label for e in examples for label in e.labels} - {*card.classes}):
            text = f"{predictor.folder} does not know these labels, which count as mistakes"
            on_progress(Progress(f"{text}: {', '.join(unknown)}"))
        by_mode = {"rgb_only": np.array([scores[example.clip] for example in examples])}
        if exact:
            by_mode["exact"] = stored_scores(
                predictor,
                Features(store, card.preset),
                examples,
                exact=True,
                threads=settings.threads,
            )
        task = Task(card.task, card.classes)
        thresholds = {"rgb_only": card.class_thresholds, "exact": card.exact_thresholds}
        right.append(
            are_right(task, by_mode["rgb_only"], task.truth(examples), card.class_thresholds)
        )
        answers = decisions(task, by_mode["rgb_only"], card.class_thresholds)
        mistakes = [
            _mistake(examples[row], list(compress(card.classes, answers[row])))
            for row in np.flatnonzero(~right[-1])
        ]
        figures = Scored(examples, by_mode).figures(task, thresholds)
        by_model.append({"test": figures, "mistakes": mistakes})
    difference = {"difference": paired_difference(*right)} if len(right) == 2 else {}
    return by_model, difference | {"left_out": dataset.left_out}


def _mistake(example: Example, predicted: list[str]) -> dict[str, Any]:
    labels = {"labels": list(example.labels), "predicted": predicted}
    clip = example.clip
    place = {"video_id": clip.video_id, "start": clip.start, "end": clip.end, "name": example.name}
    return place | ({"subject": clip.subject} if clip.subject else {}) | labels


def _predict(
    predictor: Predictor,
    examples: list[Example],
    store: Store,
    settings: Settings,
    on_progress: OnProgress,
) -> tuple[dict[Clip, np.ndarray], dict[Clip, KinesightError]]:
    paths = {example.clip: example.path for example in examples}
    results = read_each(
        lambda clip: predictor.clip_scores(clip, store, paths[clip]),
        paths,
        settings.threads,
        lambda done: on_progress(Progress("Predicting", done)),
    )
    scores = {clip: each for clip, each in results.items() if isinstance(each, np.ndarray)}
    return scores, {c: each for c, each in results.items() if isinstance(each, KinesightError)}
