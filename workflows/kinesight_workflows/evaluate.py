"""`kinesight.evaluate`, which is also the `evaluate` command."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import cv2
import numpy as np

from kinesight.clips import Clip, Example, VideoPath, ticks_between
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.recordings import with_short_subject_clips
from kinesight.datasets.scenes import group_by_scene
from kinesight.datasets.splits import unrelated_to
from kinesight.errors import DataError, NotFoundError, UsageError, VideoError
from kinesight.features import Features
from kinesight.inference.model_card import SplitRecord, read_split, whole_model
from kinesight.inference.predictor import Predictor
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight.subjects.labelled import as_labelled
from kinesight.timeline.decoder import Threshold
from kinesight.timeline.scope import Scope
from kinesight.video import open_video
from kinesight_workflows.dataset import ReadOptions, check_dataset, completed, usable
from kinesight_workflows.extras import require_extras
from kinesight_workflows.progress import OnProgress, Progress
from kinesight_workflows.terminal import show_progress
from kinesight_workflows.timeline_scores import difference, watch_recordings


def evaluate(
    data: str | Path,
    model: str | Path | Sequence[str | Path],
    *,
    timeline: bool = False,
    threshold: Threshold = None,
    subjects: bool | str = False,
    exact: bool = False,
    from_store: bool = False,
    settings: Settings | None = None,
    on_progress: OnProgress = show_progress,
    **options: Unpack[ReadOptions],
) -> dict[str, Any]:
    """Scores a model folder, or compares two, on the clips that they were not trained on.

    The keywords are the flags of `kinesight evaluate`, and the result is what `--json` prints.
    With `from_store`, `data` names an uploaded data set even if a folder has that name.

    >>> kinesight.evaluate("clips", model="model")["test"]["rgb_only"]["accuracy"]
    0.95
    >>> kinesight.evaluate("clips", model=["old", "new"])["difference"]
    {'accuracy': 0.05, 'interval': [-0.03, 0.13]}
    """
    folders = [Path(model)] if isinstance(model, str | Path) else [*map(Path, model)]
    if len(folders) not in (1, 2):
        raise UsageError(f"Give one model, or two to compare, not {len(folders)}.")
    if exact and timeline:
        raise UsageError("Timelines have no exact mode: choose either --exact or --timeline.")
    if threshold not in (None, {}) and not timeline:
        raise UsageError("--threshold is for timelines: add --timeline.")
    if Scope.of(subjects) and not timeline:
        raise UsageError("--subjects is for timelines: add --timeline.")
    settings = (settings or Settings()).with_frame_rate(options.get("frame_rate"))
    # Clips are scored side by side on a thread each, and timelines one after another.
    predictors = [Predictor(f, settings if timeline else settings.with_threads(1)) for f in folders]
    for card in (each.card for each in predictors if exact and not each.card.has_exact):
        raise card.no_exact_mode()
    listed = check_dataset(data, settings, on_progress, from_store=from_store, **options)
    listed = _spelt_as_in(usable(listed, on_progress), predictors)
    background = next(filter(None, (each.card.background for each in predictors)), None)
    if listed.task == "single" and predictors[0].card.task == "multi":
        listed = replace(listed, task="multi")
    dataset = listed if timeline else completed(listed, background, on_progress)
    if not any(example.labels for example in dataset.examples):
        raise DataError(f"{data} has no labelled clip to score.")
    if subjects and not dataset.has_subjects:
        raise DataError(f"{data} has no boxes, so subjects have nothing to be matched with.")
    chosen = _test_clips(dataset.examples, folders, settings, on_progress)
    if timeline:
        by_model, rest = _score_timelines(
            predictors, dataset, chosen, threshold, subjects or True, on_progress
        )
    else:
        require_extras("trainer")
        from kinesight_workflows.clip_scores import score_clips

        by_model, rest = score_clips(
            predictors, dataset, chosen, settings, on_progress, exact=exact
        )
    results = [
        {"model": p.card.version} | each for p, each in zip(predictors, by_model, strict=True)
    ]
    return (results[0] if len(results) == 1 else {"models": results}) | rest


def _score_timelines(
    predictors: list[Predictor],
    dataset: Dataset,
    chosen: list[Example],
    threshold: Threshold,
    subjects: bool | str,
    on_progress: OnProgress,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """What was trained on is left out, unless that is all there is."""
    records = (read_split(whole_model(each.folder)) for each in predictors)
    trained = {clip for record in records if record for clip in record.trained}
    pieces = with_short_subject_clips(replace(dataset, examples=chosen)).examples
    if all(example.clip in trained for example in pieces):
        trained = set()
    watched, left_out = watch_recordings(
        predictors, dataset, chosen, trained, on_progress, threshold, subjects
    )
    rest: dict[str, Any] = {"left_out": left_out}
    if len(watched) == 2:
        rest["difference"] = difference(watched[0].recordings, watched[1].recordings)
    return [{"timeline": each.figures()} for each in watched], rest


def _spelt_as_in(dataset: Dataset, predictors: list[Predictor]) -> Dataset:
    """Labels that differ from a model's classes only in case are those classes."""
    known = {name.casefold(): name for each in predictors for name in each.card.classes}
    respelt = [
        e.with_labels(known.get(n.casefold(), n) for n in e.labels) for e in dataset.examples
    ]
    return replace(dataset, examples=respelt)


def _test_clips(
    examples: list[Example], folders: list[Path], settings: Settings, on_progress: OnProgress
) -> list[Example]:
    """The clips that are marked test, or else all, less those that a model has learned from."""
    labelled = [example for example in examples if example.labels]
    marked = [example for example in labelled if example.split == "test"]
    groups = {example.group for example in marked} - {None}
    videos = {example.clip.video_id for example in marked}
    # As in training, a clip with no split follows its group or video into the test set.
    related = [
        e for e in labelled if not e.split and (e.group in groups or e.clip.video_id in videos)
    ]
    candidates = chosen = marked + related or labelled
    for folder in folders:
        if record := read_split(whole_model(folder)):
            chosen = _unseen(chosen, examples, record, settings, by_group=not marked)
        elif not marked:
            text = f"No clip is marked test, and {folder} does not list its training clips"
            on_progress(Progress(f"{text}. If it was trained on these, its figures are too high."))
    if not chosen and len(folders) > 1:
        raise DataError("The two models have no clip here that neither was trained on.")
    if not chosen:
        on_progress(
            Progress("The model was trained on all these clips, so the figures flatter it.")
        )
    elif len(chosen) < len(candidates):
        on_progress(
            Progress(
                f"Scoring {len(chosen)} of {len(candidates)} clips: the rest relate to training."
            )
        )
    return chosen or candidates


def _unseen(
    candidates: list[Example],
    examples: list[Example],
    record: SplitRecord,
    settings: Settings,
    *,
    by_group: bool,
) -> list[Example]:
    """A split that the user marked may cross groups. Otherwise trained groups go whole."""
    trained = defaultdict(list)
    for clip in record.trained:
        trained[clip.video_id].append(clip)
    if by_group:
        sides = {clip.video_id: "test" for clip in record.tested} | dict.fromkeys(trained, "train")
        if {example.clip.video_id in sides for example in examples} == {True, False}:
            thumbnail = partial(_thumbnail, {e.clip: e.path for e in examples}, settings)
            examples = group_by_scene(examples, thumbnail, sides).examples
        unseen = unrelated_to((e for e in examples if e.clip.video_id in trained), examples)
    else:
        unseen = [e for e in candidates if not any(map(e.clip.overlaps, trained[e.clip.video_id]))]
    allowed = {*record.tested, *(example.clip for example in unseen)}
    return [example for example in candidates if example.clip in allowed]


def _thumbnail(paths: dict[Clip, VideoPath | None], settings: Settings, clip: Clip) -> bytes:
    """The stored one, or else the clip's middle frame."""
    store, path = Store(settings.store_url), paths[clip]
    with suppress(NotFoundError):
        return Features(store, Preset()).thumbnail(clip)
    picture = np.zeros((144, 192, 3), np.uint8)
    with (
        suppress(VideoError),  # Scoring the clip will report it.
        nullcontext(path) if path else Catalogue(store).open(clip.video_id) as source,
        open_video(source, settings=settings) as video,
    ):
        ticks = ticks_between(clip.start, clip.end, video.seconds)
        [frame] = as_labelled(video, clip.boxes).at_ticks([ticks[len(ticks) // 2]])
        picture = frame.rgb((192, 144))
    return cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
