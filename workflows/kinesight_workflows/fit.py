"""Makes one model: extracts, splits, fits, reports, and puts the result in its place."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kinesight.clips import Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.labels import write_labels
from kinesight.errors import FormatError, NotFoundError, UnavailableError
from kinesight.inference import model_card
from kinesight.settings import Settings
from kinesight.storage.registry import Registry, publish
from kinesight.store import Store
from kinesight_trainer.card import write_versioned_card
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.report import write_report
from kinesight_worker.subject_detector import detector_file
from kinesight_workflows.dataset import divided, extracted
from kinesight_workflows.methods import Fitter, candidates, has_timelines
from kinesight_workflows.model_folder import replacing_model
from kinesight_workflows.progress import OnProgress, Progress

CLIPS_FILE, GROUPS_FILE = "clips.csv", "groups.csv"
_MOST_FITS = 10

Metrics = dict[str, Any]


def fit_model(
    dataset: Dataset, recipe: Recipe, out: Path, settings: Settings, on_progress: OnProgress
) -> tuple[Metrics, int]:
    """Writes the model into `out`. Returns its metrics and the number of clips left out."""
    fitter = Fitter(settings, on_progress)
    with replacing_model(out, recipe.preset, settings.cache_dir) as folder:
        dataset, recipes = candidates(dataset, recipe, settings)
        features = fitter.features(recipes[0])
        for restarts_left in reversed(range(_MOST_FITS)):
            dataset = extracted(dataset, features, settings, on_progress)
            try:
                used = _fit(dataset, recipes, fitter, folder)
                break
            except NotFoundError:
                if not restarts_left or all(features.has(e.clip) for e in dataset.examples):
                    raise
                on_progress(
                    Progress("A clip has left the store meanwhile, so fitting starts again.")
                )
                shutil.rmtree(folder)
                folder.mkdir()
        _add_detector(folder, settings, on_progress)
        record = model_card.SplitRecord(
            trained=[e.clip for e in used.examples if e.split != "test"],
            tested=[e.clip for e in used.examples if e.split == "test" and e.labels],
        )
        if not dataset.stored_as:
            record.clips_file = _list_clips(used.examples, out, folder, on_progress)
        (folder / model_card.SPLIT_FILE).write_text(record.model_dump_json())
        metrics = json.loads((folder / model_card.METRICS_FILE).read_bytes())
    if not dataset.stored_as:
        _list_groups(dataset.examples, used.examples, out, on_progress)
    return metrics, used.left_out


def fit_and_publish(
    dataset: Dataset, recipe: Recipe, out: Path | None, settings: Settings, on_progress: OnProgress
) -> tuple[Metrics, int, Path]:
    """For a data set in the store. Also returns a folder that holds the model."""
    # With one name for each data set, a run clears away what a killed one has left.
    scratch = settings.cache_dir / "training" / _digest(f"{settings.store_url} {dataset.stored_as}")
    registry = Registry(Store(settings.store_url))
    metrics, left_out = fit_model(dataset, recipe, out or scratch, settings, on_progress)
    version = publish(registry.store, out or scratch)
    if registry.live() == version:
        on_progress(Progress(f"Model {version} is published and live."))
    else:
        command = f"kinesight models activate {version}"
        on_progress(Progress(f"Model {version} is published. To serve it: {command}"))
    if not out:
        shutil.rmtree(scratch)
    return metrics, left_out, out or registry.folder(version, settings.cache_dir)


def _fit(dataset: Dataset, recipes: list[Recipe], fitter: Fitter, folder: Path) -> Dataset:
    """Writes the model, its metrics and its report. Returns the clips with their splits."""
    first, validation = recipes[0], recipes[0].network.needs_validation_set
    features = fitter.features(first)
    dataset = divided(dataset, features, first.seed, fitter.on_progress, validation=validation)
    choice = fitter.choose(dataset, recipes, folder)
    outcome, dataset = fitter.fit(dataset, choice.recipe, folder)
    if choice.false_alarms:
        fields = outcome.card.model_dump(exclude={"version"}) | {
            "threshold": choice.false_alarms["value"]
        }
        outcome = replace(outcome, card=write_versioned_card(folder, **fields))
        outcome.metrics.update(model=outcome.card.version, false_alarms=choice.false_alarms)
    recordings = []
    if has_timelines(dataset, choice.recipe):
        watched = fitter.watch(dataset, folder)
        recordings = watched.recordings
        outcome.metrics.update(timeline=watched.figures(), method_validation=choice.validation)
    outcome.metrics.update(dataset=dataset.stored_as, recipe=choice.recipe.model_dump(mode="json"))
    (folder / model_card.METRICS_FILE).write_text(json.dumps(outcome.metrics, indent=2))
    report, features = folder / model_card.REPORT_FILE, fitter.features(choice.recipe)
    write_report(report, outcome, features, dataset.extraction_cost, recordings)
    return dataset


def _add_detector(folder: Path, settings: Settings, on_progress: OnProgress) -> None:
    """A recipe with other teachers can train on a machine that cannot fetch it."""
    try:
        shutil.copyfile(detector_file(settings), folder / model_card.DETECTOR_FILE)
    except UnavailableError as error:
        on_progress(Progress(f"The model has no detector for --subjects. {error}"))


def _list_clips(
    examples: list[Example], out: Path, folder: Path, on_progress: OnProgress
) -> str | None:
    """Adds clips.csv to the new model and gives its digest, unless `out` has the user's own."""
    record, existing = None, out / CLIPS_FILE
    with suppress(FormatError):
        record = model_card.read_split(out)
    if existing.exists() and not (record and record.clips_file == _digest(existing.read_bytes())):
        on_progress(Progress(f"{existing} is kept as it is. Delete it to list this run's clips."))
        return None
    # Paths count from the file's folder, so it is written in `out` and then moved.
    draft = out / ".kinesight-clips.partial"
    write_labels(draft, [(e.path, e) for e in examples if e.path])
    return _digest(draft.replace(folder / CLIPS_FILE).read_bytes())


def _list_groups(
    given: list[Example], used: list[Example], out: Path, on_progress: OnProgress
) -> None:
    """An earlier file may hold the user's edits, and is never overwritten."""
    file, groups = out / GROUPS_FILE, {example.clip: example.group for example in used}
    with_groups = [replace(each, group=groups.get(each.clip, each.group)) for each in given]
    if with_groups == given:
        return
    if file.exists():
        return on_progress(
            Progress(f"{file} is kept as it is. Delete it to list this run's groups.")
        )
    write_labels(file, [(e.path, e) for e in with_groups if e.path])
    on_progress(Progress(f"The groups are in {file}, which you can edit and train from."))


def _digest(content: str | bytes) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
