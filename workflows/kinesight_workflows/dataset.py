"""A command's DATA, from disk or from the store, with its features extracted."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kinesight.clips import Clip, Example, TaskName
from kinesight.datasets.scenes import group_by_scene
from kinesight.errors import DataError, KinesightError, NotFoundError, UsageError, VideoError
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.sampling.feature_files import check_files
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight_cli.data import load_data
from kinesight_cli.output import note, progress_bar
from kinesight_workflows.extras import require_extras

Failures = dict[Clip, KinesightError]


@dataclass(frozen=True)
class Dataset:
    """`paths` is empty for a data set of the store."""

    examples: list[Example]
    paths: dict[Clip, Path] = field(default_factory=dict)
    task: TaskName | None = None
    background: str | None = None
    left_out: int = 0


def read_dataset(data: str, settings: Settings, **options: Any) -> Dataset:
    """A folder or label file, or failing that a data set's name. `options` are `load_data`'s."""
    if not os.path.lexists(data):
        if stored := stored_dataset(data, settings, **options):
            return stored
        raise NotFoundError(f"{data} is no folder or label file, nor a data set in the store.")
    checked = load_data(Path(data), settings=settings, **options)
    paths = {each.example.clip: each.path for each in checked.clips}
    has_several = any(len(example.labels) > 1 for example in checked.examples)
    task = "multi" if has_several else checked.task
    return Dataset(checked.examples, paths, task, checked.background, checked.left_out)


def stored_dataset(
    name: str, settings: Settings, *, background: str | None = None, **file_options: Any
) -> Dataset | None:
    try:
        catalogue = Catalogue(Store(settings.store_url))
        examples = catalogue.examples(name)
    except NotFoundError:
        return None
    if given := next((option for option, value in file_options.items() if value), None):
        flag = f"--{given.replace('_', '-')}"
        raise UsageError(f"{name} is a data set in the store, and {flag} is for label files.")
    config = catalogue.config(name)
    return Dataset(examples, task=config.task, background=background or config.background)


def extract_missing(dataset: Dataset, features: Features, settings: Settings) -> Failures:
    """Computes what the store lacks."""
    check_feature_files(dataset, features.preset)
    return (_extract_files if dataset.paths else _extract_uploads)(dataset, features, settings)


def check_feature_files(dataset: Dataset, preset: Preset) -> None:
    if isinstance(preset.backbone, FeatureFiles):
        check_files(
            preset.backbone, {c.video_id: path for c, path in dataset.paths.items()}.values()
        )


def extracted(dataset: Dataset, features: Features, settings: Settings) -> Dataset:
    """As `extract_missing`. A clip that fails is named, left out and counted."""
    failures = extract_missing(dataset, features, settings)
    for message in dict.fromkeys(map(str, failures.values())):
        note(f"error: {message}")
    kept = [example for example in dataset.examples if example.clip not in failures]
    if not kept:
        raise DataError("None of the clips could be read.")
    failed = len(dataset.examples) - len(kept)
    return replace(dataset, examples=kept, left_out=dataset.left_out + failed)


def grouped(dataset: Dataset, features: Features) -> Dataset:
    """With a group for each clip that came without one."""
    scenes = group_by_scene(dataset.examples, features.thumbnail)
    if scenes.summary:
        note(scenes.summary)
    return replace(dataset, examples=scenes.examples)


def _extract_files(dataset: Dataset, features: Features, settings: Settings) -> Failures:
    require_extras("worker")
    from kinesight_workflows.executors.pool import extract_files

    items = [(dataset.paths[example.clip], example.clip) for example in dataset.examples]
    with progress_bar("Extracting", len(items)) as advance:
        failures = extract_files(items, settings.store_url, features.preset, settings, advance)
    return {failure.clip: failure.error for failure in failures}


def _extract_uploads(dataset: Dataset, features: Features, settings: Settings) -> Failures:
    """The service's workers have usually done this, unless they run another preset."""
    missing = [example for example in dataset.examples if not features.has(example.clip)]
    if not missing:
        return {}
    require_extras("worker")
    from kinesight_worker.pipeline import Pipeline

    pipeline = Pipeline(features.store, features.preset, settings)
    failures: Failures = {}
    with progress_bar("Extracting", len(missing)) as advance:
        for example in missing:
            try:
                with Catalogue(features.store).open(example.clip.video_id) as source:
                    pipeline.extract(source, [example.clip], name=example.name)
            except (VideoError, NotFoundError) as error:
                failures[example.clip] = error
            advance(1)
    return failures
