"""From a user's DATA, on disk or in the store, to clips that are checked, extracted and split."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from kinesight.clips import Clip, Example
from kinesight.datasets.check import check_files, check_uploads
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import are_recordings, split_by_time
from kinesight.datasets.labels import Problem, read_labels
from kinesight.datasets.recordings import (
    with_background,
    with_shared_labels,
    with_short_subject_clips,
)
from kinesight.datasets.scenes import group_by_scene
from kinesight.datasets.splits import assign_splits
from kinesight.errors import DataError, KinesightError, NotFoundError, UsageError
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.sampling.feature_files import check_feature_files
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight_workflows.extract import Extraction, extract_clips
from kinesight_workflows.progress import OnProgress, Progress, ignore_progress

_SHOWN_WARNINGS_PER_KIND = 3


class ReadOptions(TypedDict, total=False):
    """How label files are read. `columns` maps a header as it is written to its meaning."""

    videos: str | Path | None
    test: str | Path | None
    split: int | None
    names: str | Path | None
    frame_rate: float | None
    columns: Mapping[str, str] | None


def is_stored(name: str | Path, settings: Settings) -> bool:
    with suppress(NotFoundError):
        return bool(Catalogue(Store(settings.store_url)).rows(str(name)))
    return False


def check_dataset(
    data: str | Path,
    settings: Settings,
    on_progress: OnProgress = ignore_progress,
    *,
    every_frame: bool = False,
    from_store: bool = False,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """A folder or label file or, failing that, an uploaded data set, with all its problems."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}.")
    given: dict[str, Any] = {name: value for name, value in options.items() if value}
    checks: dict[str, Any] = {
        "every_frame": every_frame,
        "on_fraction": lambda done: on_progress(Progress("Checking", done)),
    }
    if os.path.lexists(data) and not from_store:
        given |= {name: Path(given[name]) for name in ("videos", "test", "names") if name in given}
        given["frame_rate"] = options.get("frame_rate") or settings.frame_rate
        dataset = check_files(read_labels(Path(data), **given), settings, **checks)
        return replace(dataset, read_from=Path(data).absolute())
    try:
        dataset = check_uploads(Catalogue(Store(settings.store_url)), str(data), settings, **checks)
    except NotFoundError:
        message = f"{data} is no folder or label file, nor a data set in the store."
        raise NotFoundError(message) from None
    if given:
        flag = f"--{min(given).replace('_', '-').replace('columns', 'column')}"
        raise UsageError(f"{data} is a data set in the store, and {flag} is for label files.")
    return dataset


def usable(dataset: Dataset, on_progress: OnProgress = ignore_progress) -> Dataset:
    """Refuses a data set that nothing can be done with, and reports the problems of any other."""
    for problem in dataset.problems:
        if problem.severity == "fatal":
            raise DataError(f"{problem.origin}: {problem.message}")
    if not dataset.examples:
        first = next(problem for problem in dataset.problems if problem.severity == "error")
        is_elsewhere = first.code == "missing_video" and not dataset.stored_as
        hint = " Say where the videos are with --videos." if is_elsewhere else ""
        raise DataError(f"No clip can be used. {first.origin}: {first.message}{hint}")
    for line in _summary(dataset):
        on_progress(Progress(line))
    return dataset


def completed(
    dataset: Dataset, background: str | None, on_progress: OnProgress = ignore_progress
) -> Dataset:
    """With the labels that follow from the listed ones: those of overlaps, and of gaps."""
    if dataset.task == "multi":
        dataset = with_shared_labels(dataset)
    if label := background or dataset.background:
        before = sum(bool(example.labels) for example in dataset.examples)
        dataset = with_background(dataset, label)
        if (added := sum(bool(example.labels) for example in dataset.examples) - before) > 0:
            on_progress(Progress(f'Unlabelled stretches that count as "{label}": {added}.'))
    return with_short_subject_clips(dataset)


def read_dataset(
    data: str | Path,
    settings: Settings,
    on_progress: OnProgress = ignore_progress,
    *,
    background: str | None = None,
    from_store: bool = False,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """The clips to learn from. Those that cannot be used are reported and left out."""
    listed = check_dataset(data, settings, on_progress, from_store=from_store, **options)
    if background:  # The gaps between ranges will add to its clips.
        about_it = f'The class "{background}" '.casefold()
        listed.problems = [
            p for p in listed.problems if not p.message.casefold().startswith(about_it)
        ]
    return for_training(usable(listed, on_progress), background, on_progress)


def for_training(listed: Dataset, background: str | None, on_progress: OnProgress) -> Dataset:
    """As `completed`, but a `background` with no clip is refused, and a stored one is dropped."""
    dataset = completed(listed, background, on_progress)
    if dataset.background and not any(dataset.background in e.labels for e in dataset.examples):
        if not background:
            return replace(dataset, background=None)
        raise UsageError(
            f'--background: no clip is labelled "{dataset.background}", and no video has '
            "unlabelled stretches."
        )
    return dataset


def extracted(
    dataset: Dataset,
    features: Features,
    settings: Settings,
    on_progress: OnProgress = ignore_progress,
) -> Dataset:
    """With its features in the store. A clip that fails is reported and left out."""
    needed = {example.clip: example for example in dataset.examples}
    if features.preset.by_time:
        labelled = {example.clip.video_id for example in dataset.examples if example.labels}
        needed = {e.clip: _part_by_time(dataset, e, labelled) for e in dataset.examples}
    extraction = extract_examples([*needed.values()], features, settings, on_progress)
    dataset = replace(dataset, extraction_cost=extraction.cost or dataset.extraction_cost)
    failed = extraction.failures
    failures = {clip: failed[part.clip] for clip, part in needed.items() if part.clip in failed}
    return without_failures(dataset, failures, on_progress)


def _part_by_time(dataset: Dataset, example: Example, labelled_videos: set[str]) -> Example:
    """A labelled recording is needed whole. Of any other, a thumbnail is, to find its group."""
    video_id, middle = example.clip.video_id, sum(dataset.span(example)) / 2
    around = Clip(video_id, max(0, middle - 0.2), middle + 0.2)
    return replace(example, clip=Clip(video_id) if video_id in labelled_videos else around)


def extract_examples(
    examples: list[Example], features: Features, settings: Settings, on_progress: OnProgress
) -> Extraction:
    check_own_features(examples, features.preset)
    return extract_clips({e.clip: e.path for e in examples}, features, settings, on_progress)


def without_failures(
    dataset: Dataset, failures: Mapping[Clip, KinesightError], on_progress: OnProgress
) -> Dataset:
    """`failures` has an error for each clip that could not be read."""
    names = {example.clip: example.name for example in dataset.examples}
    # The store knows a deleted video only by its id.
    messages = (str(error).replace(clip.video_id, names[clip]) for clip, error in failures.items())
    for message in dict.fromkeys(messages):
        on_progress(Progress(f"error: {message}"))
    kept = [example for example in dataset.examples if example.clip not in failures]
    if not kept:
        raise DataError("None of the clips could be read.")
    lost = [Problem("error", error.code, "", str(error)) for error in failures.values()]
    return replace(dataset, examples=kept, problems=dataset.problems + lost)


def check_own_features(examples: Sequence[Example], preset: Preset) -> None:
    if isinstance(preset.backbone, FeatureFiles):
        if any(example.clip.boxes for example in examples):
            raise DataError(
                "Feature files describe the whole picture, and these labels have boxes."
            )
        paths = {example.clip.video_id: example.path for example in examples}
        check_feature_files(preset.backbone, (Path(p) for p in paths.values() if p))


def grouped(
    dataset: Dataset,
    features: Features,
    on_progress: OnProgress = ignore_progress,
    sides: Mapping[str, str] | None = None,
) -> Dataset:
    """With a group for each clip that came without one."""
    scenes = group_by_scene(dataset.examples, features.thumbnail, sides)
    if scenes.summary:
        on_progress(Progress(scenes.summary))
    return replace(dataset, examples=scenes.examples)


def divided(
    dataset: Dataset,
    features: Features,
    seed: int,
    on_progress: OnProgress = ignore_progress,
    *,
    validation: bool = False,
) -> Dataset:
    """With a group and a split for each clip. The store remembers the sides that it chooses."""
    catalogue = Catalogue(features.store)
    # A label file that is copied or renamed starts from the sides that its videos first had.
    own, of_all_files = f"{dataset.stored_as or dataset.read_from}/{seed}", f"/files/{seed}"
    chooses = not any(example.labels and example.split == "test" for example in dataset.examples)
    first = catalogue.sides(of_all_files) if chooses and not dataset.stored_as else {}
    sides = first | catalogue.sides(own) if chooses else {}
    examples = grouped(dataset, features, on_progress, sides).examples
    found = {e.group for e in examples} - {e.group for e in dataset.examples}
    examples = with_splits(
        replace(dataset, examples=examples),
        seed=seed,
        validation=validation,
        sides=sides,
        found_groups=found,
    )
    if chooses:
        # A recording that was split by time has been trained on.
        now = {e.clip.video_id: "test" for e in examples if e.labels}
        now |= {e.clip.video_id: "train" for e in examples if e.labels and e.split != "test"}
        catalogue.remember_sides(own, now)
        if not dataset.stored_as:
            catalogue.remember_sides(of_all_files, now | first)
    return replace(dataset, examples=examples)


def with_splits(dataset: Dataset, **options: Any) -> list[Example]:
    """As `assign_splits`. Recordings of which none can be held out whole are split by time."""
    try:
        return assign_splits(dataset.examples, **options)
    except DataError:
        examples = split_by_time(dataset)
        has_time = are_recordings(dataset) or dataset.has_subjects
        if not has_time or not any(e.split == "test" for e in examples):
            raise
        return assign_splits(examples, **options)


def _summary(dataset: Dataset) -> Iterable[str]:
    """Every clip that is left out is named. Warnings of one kind are cut short."""
    seen: Counter[str] = Counter()
    for problem in dataset.problems:
        seen[problem.code] += problem.severity == "warning"
        if problem.severity != "warning" or seen[problem.code] <= _SHOWN_WARNINGS_PER_KIND:
            yield str(problem)
    if unshown := sum(max(0, count - _SHOWN_WARNINGS_PER_KIND) for count in seen.values()):
        yield f"More warnings of these kinds: {unshown}. `kinesight check` lists them all."
    if dataset.left_out:
        yield f"Clips left out: {dataset.left_out}. Going on with {len(dataset.examples)}."
