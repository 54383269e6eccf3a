"""For research: a data set's descriptors as matrices, and what each part of the method adds."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kinesight.datasets.dataset import Dataset
from kinesight.errors import DataError, UsageError
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight.storage.files import make_folder
from kinesight.store import Store
from kinesight_trainer.ablation import Ablation, run_ablation
from kinesight_trainer.data.matrices import write_matrices
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.recipe import Recipe
from kinesight_workflows.dataset import divided, extracted, grouped
from kinesight_workflows.progress import OnProgress, Progress


def export_matrices(
    dataset: Dataset,
    recipe: Recipe,
    predictor: Predictor | None,
    out: Path,
    settings: Settings,
    on_progress: OnProgress,
) -> tuple[dict[str, tuple[int, ...]], int]:
    """Fills the empty folder `out`. Returns the matrices' shapes and the clips left out."""
    if predictor and predictor.card.has_temporal:
        raise UsageError(f"{predictor.folder} is a temporal model, which has no streams to export.")
    make_folder(out)
    features = Features(
        Store(settings.store_url), predictor.card.preset if predictor else recipe.preset
    )
    dataset = extracted(dataset, features, settings, on_progress)
    # The split that `train` makes keeps test clips out of the codebooks. Clips that cannot be
    # split, such as unlabelled ones, stay as they are.
    with suppress(DataError):
        dataset = divided(dataset, features, recipe.seed, on_progress)
    on_progress(Progress("Encoding the clips"))
    with tempfile.TemporaryDirectory(prefix=".kinesight-", dir=out) as staging:
        shapes = write_matrices(
            dataset.examples,
            features,
            predictor,
            Path(staging),
            seed=recipe.seed,
            threads=settings.threads,
        )
        for file in Path(staging).iterdir():
            file.replace(out / file.name)
    return shapes, dataset.left_out


def ablate(
    dataset: Dataset, recipe: Recipe, folds: int, settings: Settings, on_progress: OnProgress
) -> tuple[Ablation, int]:
    """Clips that are marked test take no part. Also returns the number of clips left out."""
    examples = [e for e in dataset.examples if e.labels and e.split != "test"]
    recipe = recipe.model_copy(update={"task": recipe.task or dataset.task})
    Task.of(examples, recipe.task)  # Refuses hopeless labels before anything is extracted.
    features = Features(Store(settings.store_url), recipe.preset)
    dataset = extracted(replace(dataset, examples=examples), features, settings, on_progress)
    examples = grouped(dataset, features, on_progress).examples
    ablation = run_ablation(
        examples,
        features,
        recipe,
        folds,
        settings.threads,
        lambda text: on_progress(Progress(text)),
    )
    return ablation, dataset.left_out
