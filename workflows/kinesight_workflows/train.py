"""The steps of `kinesight train`: extract, fit, report, and put the model in its place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kinesight.datasets.labels import write_labels
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.storage.files import filling
from kinesight.storage.registry import Registry, publish
from kinesight.store import Store
from kinesight_cli.costs import seconds_per_clip
from kinesight_cli.output import note
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.report import write_report
from kinesight_trainer.train import Outcome, train
from kinesight_worker.backbones import Backbone
from kinesight_workflows.dataset import Dataset, extracted, grouped

GROUPS_FILE = "groups.csv"


def train_model(
    dataset: Dataset,
    recipe: Recipe,
    out: Path | None,
    settings: Settings,
    *,
    publishes: bool = True,
) -> tuple[Outcome, int]:
    """Also gives the number of clips left out. A data set of the store gets its model published."""
    features = Features(Store(settings.store_url), recipe.preset)
    with _model_folder(out) as folder:
        recipe, graphs = prepared(dataset, recipe, settings)
        given = extracted(dataset, features, settings)
        dataset = grouped(given, features)
        backbone_file = graphs.pop(model_card.BACKBONE_FILE, None)
        for name, graph in graphs.items():
            shutil.copyfile(graph, folder / name)
        outcome = train(dataset.examples, features, recipe, backbone_file, folder, settings, note)
        costs = seconds_per_clip(folder, dataset, features, settings)
        write_report(folder / model_card.REPORT_FILE, outcome, features, costs)
        if publishes and not dataset.paths:
            _publish(features.store, folder)
    if out and dataset.paths and dataset.examples != given.examples:
        _write_groups(dataset, out)
    return outcome, dataset.left_out


def prepared(
    dataset: Dataset, recipe: Recipe, settings: Settings
) -> tuple[Recipe, dict[str, Path]]:
    """The recipe for these labels, and its backbones' graphs by their names in a model folder.

    Hopeless labels and backbones are refused here, before anything is extracted.
    """
    inferred = {"task": recipe.task or dataset.task, "background": dataset.background}
    recipe = recipe.model_copy(update=inferred)
    Task.of(dataset.examples, recipe.task)
    preset = recipe.preset
    specs = {f"{name}.onnx": spec for name, spec in preset.fused_inputs.items()}
    own = (
        {}
        if isinstance(preset.backbone, FeatureFiles)
        else {model_card.BACKBONE_FILE: preset.backbone}
    )
    return recipe, {name: Backbone(spec, settings).export() for name, spec in (own | specs).items()}


@contextmanager
def _model_folder(out: Path | None) -> Iterator[Path]:
    if not out:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
        return
    if not (out / model_card.HEAD_FILE).exists():
        for name in (model_card.CARD_FILE, model_card.METRICS_FILE, model_card.REPORT_FILE):
            if (out / name).exists():
                raise UsageError(f"{out / name} is not Kinesight's: choose another --out.")
    with filling(out, last=model_card.CARD_FILE) as folder:
        yield folder


def _write_groups(dataset: Dataset, out: Path) -> None:
    """An earlier file may hold the user's edits, and is never overwritten."""
    rows = [(dataset.paths[example.clip], example) for example in dataset.examples]
    if (out / GROUPS_FILE).exists():
        note(f"{out / GROUPS_FILE} is kept as it is. Delete it to have this run's groups there.")
        return
    write_labels(out / GROUPS_FILE, rows)
    note(f"The groups are in {out / GROUPS_FILE}, which you can edit and train from.")


def _publish(store: Store, folder: Path) -> None:
    version = publish(store, folder)
    if Registry(store).live() == version:
        note(f"Model {version} is published and live.")
    else:
        note(f"Model {version} is published. To serve it: kinesight models activate {version}")
