"""The steps of `kinesight train`: extract, fit, report, and put the model in its place."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kinesight import model_card
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.labels import write_labels
from kinesight.registry import Registry, publish
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_cli.costs import seconds_per_clip
from kinesight_cli.dataset import Dataset, extracted, grouped
from kinesight_cli.files import make_folder
from kinesight_cli.output import note
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.report import write_report
from kinesight_trainer.tasks import Task
from kinesight_trainer.train import METRICS_FILE, Outcome, train
from kinesight_worker.backbones import Backbone

REPORT_FILE = "report.html"
GROUPS_FILE = "groups.csv"


def train_model(
    dataset: Dataset, recipe: Recipe, out: Path | None, settings: Settings
) -> tuple[Outcome, int]:
    """Also gives the number of clips left out. A data set of the store gets its model published."""
    inferred = {"task": recipe.task or dataset.task, "background": dataset.background}
    recipe = recipe.model_copy(update=inferred)
    Task.of(dataset.examples, recipe.task)  # Refuses hopeless labels before anything is extracted.
    features = Features(Store(settings.store_url), recipe.preset)
    with _model_folder(out) as folder:
        given = extracted(dataset, features, settings)
        dataset = grouped(given, features)
        backbone_file = Backbone(recipe.preset.backbone, settings).export()
        outcome = train(dataset.examples, features, recipe, backbone_file, folder, settings, note)
        costs = seconds_per_clip(folder, dataset, features, settings)
        write_report(folder / REPORT_FILE, outcome, features, costs)
        if not dataset.paths:
            _publish(features.store, folder)
    if out and dataset.paths and dataset.examples != given.examples:
        _write_groups(dataset, out)
    return outcome, dataset.left_out


@contextmanager
def _model_folder(out: Path | None) -> Iterator[Path]:
    """An empty folder whose files go to `out` on success, so a failed run harms no older model."""
    if out:
        make_folder(out)
        if not (out / model_card.BACKBONE_FILE).exists():
            for name in (model_card.CARD_FILE, METRICS_FILE, REPORT_FILE):
                if (out / name).exists():
                    raise UsageError(f"{out / name} is not Kinesight's: choose another --out.")
    try:
        staging = tempfile.TemporaryDirectory(prefix=".training-", dir=out)
    except OSError as error:
        raise UsageError(f"Nothing can be written to {out}: {error.strerror}.") from None
    with staging as name:
        yield Path(name)
        if out:
            # With no card the folder is no model, so nobody loads a mixture of two.
            (out / model_card.CARD_FILE).unlink(missing_ok=True)
            for file in sorted(Path(name).iterdir(), key=lambda f: f.name == model_card.CARD_FILE):
                file.replace(out / file.name)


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
