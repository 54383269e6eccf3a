"""Trains once for each fold or official split, and averages the figures."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kinesight.datasets.dataset import Dataset
from kinesight.errors import UsageError
from kinesight.inference.model_card import CARD_FILE
from kinesight.settings import Settings
from kinesight.storage.files import replacing
from kinesight_trainer.data.batches import cross_validation
from kinesight_trainer.recipe import Recipe
from kinesight_workflows.dataset import extracted, grouped
from kinesight_workflows.fit import fit_model
from kinesight_workflows.methods import Fitter, candidates
from kinesight_workflows.progress import OnProgress, Progress

SUMMARY_FILE = "summary.json"


def fold_datasets(
    dataset: Dataset, count: int, recipe: Recipe, settings: Settings, on_progress: OnProgress
) -> Iterator[tuple[str, Dataset]]:
    """Every group is tested once. Any split that the labels give is set aside."""
    features = Fitter(settings, on_progress).features(candidates(dataset, recipe, settings)[1][0])
    # Clips that are marked test would get no group, and their scenes would then cross the folds.
    dataset = replace(dataset, examples=[replace(e, split=None) for e in dataset.examples])
    dataset = grouped(extracted(dataset, features, settings, on_progress), features, on_progress)
    for number, held in enumerate(cross_validation(dataset.examples, count, recipe.seed), 1):
        examples = [
            replace(example, split="test" if is_held else "train")
            for example, is_held in zip(dataset.examples, held, strict=True)
        ]
        yield f"fold-{number}", replace(dataset, examples=examples)


def fit_each(
    datasets: Iterable[tuple[str, Dataset]],
    recipe: Recipe,
    out: Path,
    settings: Settings,
    on_progress: OnProgress,
) -> dict[str, Any]:
    """Writes an ordinary model folder for each, and the summary that it returns."""
    if (out / SUMMARY_FILE).exists() and not any(out.glob(f"*/{CARD_FILE}")):
        raise UsageError(f"{out / SUMMARY_FILE} is not Kinesight's: choose another --out.")
    runs, timelines, left_out = {}, {}, 0
    for name, dataset in datasets:
        on_progress(Progress(f"Training {name}"))
        metrics, lost = fit_model(dataset, recipe, out / name, settings, on_progress)
        runs[name] = metrics["test"]
        if "timeline" in metrics:
            timelines[name] = {"": metrics["timeline"]}
        left_out = max(left_out, lost)
    summary = {
        "test": _over_runs(runs, np.mean),
        "standard_deviation": _over_runs(runs, _spread),
        "runs": runs,
        "left_out": left_out,
    }
    if len(timelines) == len(runs):
        summary["timeline"] = _over_runs(timelines, np.mean)[""]
        summary["timeline_standard_deviation"] = _over_runs(timelines, _spread)[""]
    with replacing(out / SUMMARY_FILE) as file:
        file.write(json.dumps(summary, indent=2).encode())
    return summary


def _spread(values: list[float]) -> float:
    return float(np.std(values, ddof=1))


def _over_runs(runs: dict[str, Any], statistic: Any) -> dict[str, dict[str, float]]:
    """Of each model's figures that are one fraction in every run."""
    return {
        model: {
            key: float(statistic(values))
            for key in figures
            for values in [[run[model].get(key) for run in runs.values()]]
            if all(isinstance(value, float) for value in values)
        }
        for model, figures in next(iter(runs.values())).items()
        if all(model in run for run in runs.values())
    }
