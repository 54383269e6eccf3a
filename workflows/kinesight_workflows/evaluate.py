"""The figures of a finished model on any labelled clips."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from kinesight.clips import Example
from kinesight.errors import DataError, VideoError
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_cli.output import note, progress_bar
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.metrics import Figures
from kinesight_trainer.evaluation.scores import Scored, stored_scores
from kinesight_workflows.dataset import Dataset, check_feature_files, extracted


def score_dataset(
    predictor: Predictor, dataset: Dataset, settings: Settings, *, exact: bool
) -> tuple[dict[str, Figures], int]:
    """Figures by mode, and how many clips were left out."""
    card, threads = predictor.card, settings.threads
    unknown = sorted({label for e in dataset.examples for label in e.labels} - {*card.classes})
    if unknown:
        note(f"The model does not know these labels, which count as mistakes: {', '.join(unknown)}")
    if dataset.paths and not exact:
        check_feature_files(dataset, card.preset)
        dataset, decoded = _decoded_scores(predictor, dataset, threads)
        scores = {"rgb_only": decoded}
    else:
        features = Features(Store(settings.store_url), card.preset)
        dataset = extracted(dataset, features, settings)
        scores = {
            mode: stored_scores(
                predictor, features, dataset.examples, exact=mode == "exact", threads=threads
            )
            for mode in (("rgb_only", "exact") if exact else ("rgb_only",))
        }
    thresholds = {"rgb_only": card.class_thresholds, "exact": card.exact_thresholds}
    by_mode = Scored(dataset.examples, scores).figures(Task(card.task, card.classes), thresholds)
    return by_mode or {}, dataset.left_out


def _decoded_scores(
    predictor: Predictor, dataset: Dataset, threads: int
) -> tuple[Dataset, np.ndarray]:
    """As `predict` does it, with no teacher and nothing stored."""

    def score(example: Example) -> np.ndarray | None:
        clip = example.clip
        try:
            return predictor.video_scores(dataset.paths[clip], start=clip.start, end=clip.end)
        except VideoError as error:
            note(f"error: {error}")
            return None

    kept, rows = [], []
    total = len(dataset.examples)
    with progress_bar("Predicting", total) as advance, ThreadPoolExecutor(threads) as pool:
        for example, scores in zip(
            dataset.examples, pool.map(score, dataset.examples), strict=True
        ):
            advance(1)
            if scores is not None:
                kept.append(example)
                rows.append(scores)
    if not kept:
        raise DataError("None of the clips could be read.")
    left_out = dataset.left_out + total - len(kept)
    return replace(dataset, examples=kept, left_out=left_out), np.array(rows)
