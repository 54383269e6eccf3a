"""The figures of a finished model on any labelled clips."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from kinesight.clips import Example, ticks_between
from kinesight.errors import DataError, VideoError
from kinesight.features import Features
from kinesight.predictor import Predictor
from kinesight.store import Store
from kinesight.video import open_video
from kinesight_cli.dataset import Dataset, extracted
from kinesight_cli.output import note, progress_bar
from kinesight_trainer.evaluation import stored_scores
from kinesight_trainer.metrics import Figures, figures
from kinesight_trainer.tasks import Task


def score_dataset(
    predictor: Predictor, dataset: Dataset, *, exact: bool
) -> tuple[dict[str, Figures], int]:
    """Figures by mode, and how many clips were left out."""
    card, settings = predictor.card, predictor.settings
    unknown = sorted({label for e in dataset.examples for label in e.labels} - {*card.classes})
    if unknown:
        note(f"The model does not know these labels, which count as mistakes: {', '.join(unknown)}")
    threads = settings.threads
    predictor = Predictor(predictor.folder, settings.model_copy(update={"threads": 1}))
    if dataset.paths and not exact:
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
    task = Task(card.task, card.classes)
    truth = task.truth(dataset.examples)
    thresholds = np.array(card.class_thresholds) if card.class_thresholds else None
    by_mode = {mode: figures(task, each, truth, thresholds) for mode, each in scores.items()}
    return by_mode, dataset.left_out


def _decoded_scores(
    predictor: Predictor, dataset: Dataset, threads: int
) -> tuple[Dataset, np.ndarray]:
    """As `predict` does it, with no teacher and nothing stored."""

    def score(example: Example) -> np.ndarray | None:
        clip = example.clip
        try:
            with open_video(dataset.paths[clip], settings=predictor.settings) as video:
                ticks = ticks_between(clip.start, clip.end, video.seconds)
                return predictor.scores(predictor.sampler(ticks).read(video))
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
