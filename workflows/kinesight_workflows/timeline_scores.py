"""The figures of finished models' timelines on labelled recordings."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import intervals
from kinesight.datasets.recordings import with_short_subject_clips
from kinesight.errors import DataError, KinesightError, NotFoundError, VideoError
from kinesight.inference.predictor import Predictor
from kinesight.jobs.timelines import features_by_time
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight.timeline import Segment, Timeline
from kinesight.timeline.decoder import Threshold, check_threshold
from kinesight.timeline.metrics import (
    Figures,
    Recording,
    baselines,
    score_timelines,
    seconds_agreed,
)
from kinesight.timeline.person_time import PersonTime, person_time
from kinesight.timeline.recording import decoded, stored_spans, video_spans
from kinesight.video import Source, open_video
from kinesight_workflows.dataset import without_failures
from kinesight_workflows.progress import OnProgress, Progress

CURVE_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_RESAMPLES = 2000


@dataclass
class Watched:
    """One model's timelines: for each video, at the chosen threshold and then along the curve.

    Labelled subjects count as a video each, and have no curve.
    """

    by_video: list[list[Recording]] = field(default_factory=list)
    unknown_seconds: float = 0
    by_subjects: list[PersonTime] = field(default_factory=list)

    @property
    def recordings(self) -> list[Recording]:
        return [each[0] for each in self.by_video]

    def add(self, video: PersonTime) -> None:
        self.by_subjects.append(video)
        self.by_video += ([recording] for recording in video.recordings)

    def figures(self) -> Figures:
        chosen, *curve = map(score_timelines, zip(*self.by_video, strict=False))
        watched_seconds = sum(recording.seconds for recording in self.recordings)
        return {
            "videos": len({recording.video_id for recording in self.recordings}),
            **baselines(self.recordings),
            "unknown_share": min(1.0, self.unknown_seconds / watched_seconds),
            **self._subject_figures(),
            **chosen,
            "thresholds": [
                {"threshold": threshold} | {k: v for k, v in each.items() if k != "mistakes"}
                for threshold, each in zip(CURVE_THRESHOLDS, curve, strict=False)
            ],
        }

    def _subject_figures(self) -> Figures:
        if not (seconds := sum(each.seconds for each in self.by_subjects)):
            return {}
        return {
            "unknown_share": None,
            "subjects": sum(len(each.recordings) for each in self.by_subjects),
            "tracked_share": sum(each.tracked_seconds for each in self.by_subjects) / seconds,
        }


def watch_recordings(
    predictors: Sequence[Predictor],
    dataset: Dataset,
    chosen: Collection[Example],
    trained: Collection[Clip],
    on_progress: OnProgress,
    threshold: Threshold = None,
    subjects: bool | str = True,
) -> tuple[list[Watched], int]:
    """The videos of the chosen clips, scored wherever the truth is known and was not trained on.

    Where labels have boxes, `subjects` are followed and matched with them. Also returns the
    number of clips that are left out.
    """
    for predictor in predictors:
        check_threshold(predictor.card, threshold)
    wanted = {example.clip.video_id for example in chosen}
    videos = [clips for clips in dataset.by_video() if clips[0].clip.video_id in wanted]
    quiet = {dataset.background, *(predictor.card.background for predictor in predictors)}
    trained_by_video = defaultdict(list)
    for clip in trained:
        trained_by_video[clip.video_id].append(clip)
    watched = [Watched() for _ in predictors]
    failures: dict[Clip, KinesightError] = {}
    for done, clips in enumerate(videos):
        on_progress(Progress("Watching", done / len(videos)))
        video_id, thresholds = clips[0].clip.video_id, [threshold, *CURVE_THRESHOLDS]
        try:
            if any(each.clip.boxes for each in clips):
                scored = _scored_subjects(dataset, clips, trained_by_video[video_id], quiet)
                follow = partial(_person_time, scored, dataset, quiet, threshold, subjects)
                timed = [follow(each) for each in predictors if scored]
                for model, video in zip(watched, timed, strict=False):
                    model.add(video)
                continue
            by_model = [_timelines(each, clips[0], thresholds) for each in predictors]
        except (VideoError, NotFoundError) as error:
            failures[clips[0].clip] = error
            continue
        truth, unscored = _truth(dataset, clips, trained_by_video[video_id], quiet)
        blank = Recording(dataset.seconds[video_id], truth, [], clips[0].name, video_id)
        for model, timelines in zip(watched, by_model, strict=True):
            model.by_video.append([replace(blank, found=t).without(unscored) for t in timelines])
            model.unknown_seconds += timelines[0].unknown_seconds
    on_progress(Progress("Watching", 1))
    firsts = replace(dataset, examples=[clips[0] for clips in videos])
    left_out = without_failures(firsts, failures, on_progress).left_out
    if not any(recording.scored_seconds > 0 for recording in watched[0].recordings):
        raise DataError("These recordings have no labelled time that was not trained on.")
    return watched, left_out


def difference(first: list[Recording], second: list[Recording]) -> dict[str, Any]:
    """In frame accuracy. Its 95% interval is a bootstrap over the recordings."""
    pairs = [pair for pair in zip(first, second, strict=True) if pair[0].scored_seconds > 0]
    # The subjects of one video are drawn together.
    videos = np.unique([before.video_id for before, _ in pairs], return_inverse=True)[1]
    seconds = np.bincount(videos, [before.scored_seconds for before, _ in pairs])
    gained = np.bincount(videos, [seconds_agreed(b) - seconds_agreed(a) for a, b in pairs])
    drawn = np.random.default_rng(0).integers(len(seconds), size=(_RESAMPLES, len(seconds)))
    interval = np.quantile(gained[drawn].sum(axis=1) / seconds[drawn].sum(axis=1), [0.025, 0.975])
    return {
        "frame_accuracy": float(gained.sum() / seconds.sum()),
        "interval": interval.tolist() if len(seconds) > 1 else None,
    }


def _truth(
    dataset: Dataset, clips: list[Example], trained: list[Clip], quiet: set[str | None]
) -> tuple[list[Segment], list[tuple[float, float]]]:
    """A video's true segments, and its spans that are unlabelled or were trained on."""
    sided = [
        replace(
            e, split="train" if any(e.clip.overlaps(c, by_over=0.1) for c in trained) else "test"
        )
        for e in clips
    ]
    truth, unscored = [], []
    for each in intervals(dataset, sided):
        truth += [Segment(each.start, each.end, n, 1.0) for n in each.labels if n not in quiet]
        if each.split == "train" or not (each.labels or each.kind == "gap"):
            unscored.append((each.start, each.end))
    return truth, unscored


def _scored_subjects(
    dataset: Dataset, clips: list[Example], trained: list[Clip], quiet: set[str | None]
) -> list[Example]:
    """As in training, a subject with no label is doing nothing only if there is a background."""
    has_gaps = any(quiet) and clips[0].clip.video_id not in dataset.partly_labelled
    pieces = with_short_subject_clips(replace(dataset, examples=clips)).examples
    return [
        each
        for each in pieces
        if each.clip.boxes
        and (each.labels or has_gaps)
        and not any(each.clip.overlaps(other, by_over=0.1) for other in trained)
    ]


def _person_time(
    scored: list[Example],
    dataset: Dataset,
    quiet: set[str | None],
    threshold: Threshold,
    subjects: bool | str,
    predictor: Predictor,
) -> PersonTime:
    with _opened(predictor, scored[0]) as source:
        found = predictor.timeline(
            source, name=scored[0].name, threshold=threshold, subjects=subjects
        )
    tracks = {subject.id: subject.boxes for subject in found.subjects or ()}
    return person_time(scored, found, tracks, dataset.seconds[scored[0].clip.video_id], quiet)


def _opened(predictor: Predictor, example: Example) -> AbstractContextManager[Source]:
    if example.path:
        return nullcontext(example.path)
    return Catalogue(Store(predictor.settings.store_url)).open(example.clip.video_id)


def _timelines(
    predictor: Predictor, example: Example, thresholds: Sequence[Threshold]
) -> list[Timeline]:
    """A temporal model reads an extracted video from the store."""
    card, store, video_id = (
        predictor.card,
        Store(predictor.settings.store_url),
        example.clip.video_id,
    )
    if features := features_by_time(predictor, store, video_id):
        seconds = features.facts(video_id).seconds
        return decoded(stored_spans(predictor, features, video_id), card, seconds, thresholds)
    with (
        _opened(predictor, example) as source,
        open_video(source, name=example.name, settings=predictor.settings) as video,
    ):
        return decoded(video_spans(predictor, video), card, video.seconds, thresholds)
