"""The figures of finished models' timelines on labelled recordings."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.errors import KinesightError, NotFoundError, VideoError
from kinesight.inference.predictor import Predictor
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight.timeline import Segment, timeline
from kinesight.timeline.metrics import Recording, score_timelines
from kinesight_workflows.dataset import without_failures
from kinesight_workflows.progress import OnProgress, Progress

_RESAMPLES = 2000


def score_recordings(
    predictors: list[Predictor],
    dataset: Dataset,
    chosen: list[Example],
    on_progress: OnProgress,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The video of each chosen clip is scored whole, against all its ranges in any split."""
    wanted = {example.clip.video_id for example in chosen}
    videos = [clips for clips in dataset.by_video() if clips[0].clip.video_id in wanted]
    quiet = {dataset.background, *(predictor.card.background for predictor in predictors)}
    scored: list[list[Recording]] = []
    failures: dict[Clip, KinesightError] = {}
    for done, clips in enumerate(videos):
        seconds = dataset.seconds[clips[0].clip.video_id]
        truth = [
            Segment(*dataset.span(e), n, 1.0) for e in clips for n in e.labels if n not in quiet
        ]
        on_progress(Progress("Watching", done / len(videos)))
        try:
            scored.append([Recording(seconds, truth, _timeline(p, clips[0])) for p in predictors])
        except (VideoError, NotFoundError) as error:
            failures[clips[0].clip] = error
    on_progress(Progress("Watching", 1))
    firsts = replace(dataset, examples=[clips[0] for clips in videos])
    rest: dict[str, Any] = {"left_out": without_failures(firsts, failures, on_progress).left_out}
    by_model = [list(each) for each in zip(*scored, strict=True)]
    if len(by_model) == 2:
        rest["difference"] = _difference(*by_model)
    shared = {"videos": len(scored), "majority_accuracy": _majority_accuracy(by_model[0])}
    return [{"timeline": shared | _as_json(each)} for each in by_model], rest


def _timeline(predictor: Predictor, example: Example) -> list[Segment]:
    if example.path:
        return timeline(predictor, example.path)
    with Catalogue(Store(predictor.settings.store_url)).open(example.clip.video_id) as source:
        return timeline(predictor, source, name=example.name)


def _as_json(recordings: list[Recording]) -> dict[str, Any]:
    figures = asdict(score_timelines(recordings))
    return {key: list(each) if isinstance(each, tuple) else each for key, each in figures.items()}


def _majority_accuracy(recordings: list[Recording]) -> float:
    """The frame accuracy of the best timeline that never changes, which is often the empty one."""

    def always(labels: list[str]) -> float:
        constant = (
            replace(r, found=[Segment(0, r.seconds, n, 1) for n in labels]) for r in recordings
        )
        return score_timelines(list(constant)).frame_accuracy

    names = {segment.label for recording in recordings for segment in recording.truth}
    return max(map(always, [[], *([name] for name in names)]))


def _difference(first: list[Recording], second: list[Recording]) -> dict[str, Any]:
    """In frame accuracy. Its 95% interval is a bootstrap over the recordings."""
    seconds = np.array([recording.seconds for recording in first])
    before, after = (
        [score_timelines([r]).frame_accuracy for r in each] for each in (first, second)
    )
    gained = np.subtract(after, before) * seconds
    drawn = np.random.default_rng(0).integers(len(first), size=(_RESAMPLES, len(first)))
    interval = np.quantile(gained[drawn].sum(axis=1) / seconds[drawn].sum(axis=1), [0.025, 0.975])
    return {
        "frame_accuracy": float(gained.sum() / seconds.sum()),
        "interval": interval.tolist() if len(first) > 1 else None,
    }
