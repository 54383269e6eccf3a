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
from kinesight.errors import FormatError, NotFoundError
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.storage.registry import Registry, publish
from kinesight.store import Store
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.report import write_report
from kinesight_trainer.train import train
from kinesight_worker.backbones import Backbone
from kinesight_workflows.dataset import divided, extracted
from kinesight_workflows.model_folder import replacing_model
from kinesight_workflows.progress import OnProgress, Progress

CLIPS_FILE, GROUPS_FILE = "clips.csv", "groups.csv"
_MOST_FITS = 10

Metrics = dict[str, Any]


def fit_model(
    dataset: Dataset, recipe: Recipe, out: Path, settings: Settings, on_progress: OnProgress
) -> tuple[Metrics, int]:
    """Writes the model into `out`. Returns its metrics and the number of clips left out."""
    features = Features(Store(settings.store_url), recipe.preset)
    with replacing_model(out, recipe.preset, settings.cache_dir) as folder:
        recipe, graphs = prepared(dataset, recipe, settings)
        for restarts_left in reversed(range(_MOST_FITS)):
            dataset = extracted(dataset, features, settings, on_progress)
            try:
                used = _fit(dataset, features, recipe, graphs, folder, settings, on_progress)
                break
            except NotFoundError:
                if not restarts_left or all(features.has(e.clip) for e in dataset.examples):
                    raise
                on_progress(
                    Progress("A clip has left the store meanwhile, so fitting starts again.")
                )
                shutil.rmtree(folder)
                folder.mkdir()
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


def prepared(
    dataset: Dataset, recipe: Recipe, settings: Settings
) -> tuple[Recipe, dict[str, Path]]:
    """The recipe for these labels, and its backbones' graphs by their names in a model folder.

    Hopeless labels and backbones are refused here, before anything is extracted.
    """
    inferred = {"task": recipe.task or dataset.task, "background": dataset.background}
    recipe = recipe.model_copy(update=inferred)
    Task.of(dataset.examples, recipe.task)
    specs = {f"{name}.onnx": spec for name, spec in recipe.preset.fused_inputs.items()}
    own = {model_card.BACKBONE_FILE: recipe.preset.backbone}
    return recipe, {
        name: Backbone(spec, settings).export()
        for name, spec in (own | specs).items()
        if not isinstance(spec, FeatureFiles)
    }


def _fit(
    dataset: Dataset,
    features: Features,
    recipe: Recipe,
    graphs: dict[str, Path],
    folder: Path,
    settings: Settings,
    on_progress: OnProgress,
) -> Dataset:
    def on_stage(stage: str) -> None:
        on_progress(Progress(stage))

    validation = recipe.network.needs_validation_set
    dataset = divided(dataset, features, recipe.seed, on_progress, validation=validation)
    outcome = train(dataset.examples, features, recipe, graphs, folder, settings, on_stage)
    write_report(folder / model_card.REPORT_FILE, outcome, features, dataset.extraction_cost)
    return dataset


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
    file, with_groups = (
        out / GROUPS_FILE,
        [replace(e, group=u.group) for e, u in zip(given, used, strict=True)],
    )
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
