"""`kinesight.train`, which is also the `train` command."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from kinesight.clips import Method, TaskName
from kinesight.datasets.dataset import Dataset
from kinesight.errors import UsageError
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight_trainer.recipe_files import read_recipe
from kinesight_workflows.dataset import ReadOptions, is_stored, read_dataset
from kinesight_workflows.extras import require_extras
from kinesight_workflows.progress import OnProgress, Progress
from kinesight_workflows.terminal import show_progress


@dataclass(frozen=True)
class Training:
    """`metrics` is the folder's `metrics.json` or, with folds or splits, its `summary.json`.

    `left_out` counts the clips that could not be used.
    """

    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    left_out: int
    settings: Settings = field(repr=False)

    @cached_property
    def predictor(self) -> Predictor:
        if "runs" in self.metrics:
            raise UsageError(f"{self.folder} holds several models: load one with Predictor.load.")
        predictor = Predictor.load(self.folder, self.settings)
        if predictor.card.version != self.metrics["model"]:
            raise UsageError(f"A later training has replaced this model in {self.folder}.")
        return predictor


def train(
    data: str | Path,
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    recipe: str | Path | None = None,
    method: Method | None = None,
    task: TaskName | None = None,
    alpha: float | None = None,
    seed: int | None = None,
    folds: int | None = None,
    splits: str | Sequence[int] | None = None,
    false_alarms: float | None = None,
    background: str | None = None,
    settings: Settings | None = None,
    on_progress: OnProgress = show_progress,
    **options: Unpack[ReadOptions],
) -> Training:
    """Learns the actions in a folder of class folders, a label file or an uploaded data set.

    The keywords are the flags of `kinesight train`. An uploaded data set needs no `out`, as its
    model is published in the store.

    >>> training = kinesight.train("clips", out="model")
    >>> training.metrics["test"]["rgb_only"]["accuracy"]
    0.95
    >>> training.predictor.predict("new.mp4")[0]
    Prediction(label='wave', score=0.97)
    """
    require_extras("worker", "trainer")
    settings = (settings or Settings()).with_frame_rate(options.get("frame_rate"))
    flags: dict[str, Any] = {"alpha": alpha, "seed": seed, "task": task, "background": background}
    flags["method"] = method
    chosen = read_recipe(preset, recipe, **flags, false_alarms_per_hour=false_alarms)
    numbers = _split_numbers(splits, options.get("split"), folds)
    # `upload clips/` names a data set after its folder, and only a folder needs --out.
    if not out and (folds or numbers or (os.path.lexists(data) and not is_stored(data, settings))):
        raise UsageError("Say where the model goes with --out DIR.")
    for line in chosen.network.notes(chosen.preset):
        on_progress(Progress(line))

    def read(options: ReadOptions) -> Dataset:
        label = chosen.background
        return read_dataset(
            data, settings, on_progress, background=label, from_store=not out, **options
        )

    by_split = [(f"split-{number}", read(options | {"split": number})) for number in numbers]
    dataset = by_split[0][1] if by_split else read(options)

    # These import torch, which mistakes in the labels should not wait for.
    from kinesight_workflows.cross_validation import fit_each, fold_datasets
    from kinesight_workflows.fit import fit_and_publish, fit_model

    folder = Path(out) if out else None
    if folder and (folds or numbers):
        runs = fold_datasets(dataset, folds, chosen, settings, on_progress) if folds else by_split
        summary = fit_each(runs, chosen, folder, settings, on_progress)
        return Training(folder.absolute(), summary, summary["left_out"], settings)
    if folder and not dataset.stored_as:
        metrics, left_out = fit_model(dataset, chosen, folder, settings, on_progress)
    else:
        metrics, left_out, folder = fit_and_publish(dataset, chosen, folder, settings, on_progress)
    return Training(folder.absolute(), metrics, left_out, settings)


def _split_numbers(
    splits: str | Sequence[int] | None, split: int | None, folds: int | None
) -> list[int]:
    if folds is not None and folds < 2:
        raise UsageError(f"--folds takes a number from 2 up, not {folds}.")
    if splits is None:
        return []
    if split or folds:
        raise UsageError("--splits goes with neither --split nor --folds.")
    parts = splits.split(",") if isinstance(splits, str) else map(str, splits)
    numbers = {int(part) if part.strip().isdecimal() else 0 for part in parts}
    if 0 in numbers or len(numbers) < 2:
        raise UsageError(f"--splits takes two or more numbers, as in 1,2,3, not {splits!r}.")
    return sorted(numbers)
