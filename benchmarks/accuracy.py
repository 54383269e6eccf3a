"""Accuracy over folds grouped by source: python benchmarks/accuracy.py LABELS.csv --work DIR

The label file needs a `group` column; its `split` column is ignored. Features are kept in DIR, so
a second run only trains. `probe` is always fitted to the stock 8-frame float32 X-CLIP.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import argparse
import json
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import safetensors.numpy
from stock import StockCall

from kinesight.datasets.splits import grouped_folds
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features
from kinesight.inference.model_card import CODEBOOKS_FILE
from kinesight.inference.teacher_vectors import teacher_vectors
from kinesight.presets import PRESETS
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_trainer.data.batches import every_fold
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.classifier import Labels, fit_classifier
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.train import train
from kinesight_worker.backbones import Backbone
from kinesight_workflows.dataset import extracted, read_dataset

FOLDS = 3
LABELS_PER_CLASS = 5
RECIPES = {
    "default": Recipe(),
    # With alpha 0 the teachers serve only exact mode, which this row does not report.
    "alpha0": Recipe(alpha=0, preset=PRESETS["balanced"].model_copy(update={"teachers": ()})),
    "fast": Recipe(preset=PRESETS["fast"]),
    "few": Recipe(),
    "pair": Recipe(),
}
stock_call = cache(StockCall)


def stock_features(path, file):
    if not file.exists():
        np.save(file, stock_call()(path)[0])
    return normalised(np.load(file).mean(axis=0))


def linear_accuracy(vectors, examples, seed):
    """Of a linear classifier on one vector a clip, tuned as the trainer tunes its own."""
    fitted = [e for e in examples if e.split == "train" and e.labels]
    tested = [e for e in examples if e.split == "test"]
    task = Task.of(fitted)
    labels = Labels(task, task.truth(fitted), every_fold(fitted, seed))
    block = np.array([vectors[e.clip] for e in fitted])
    linear = fit_classifier({"x": block}, {"x": 1.0}, labels).linear
    logits = np.array([vectors[e.clip] for e in tested]) @ linear.weights["x"] + linear.bias
    return task.truth(tested)[np.arange(len(tested)), logits.argmax(axis=1)].mean()


def with_few_labels(examples, seed):
    seen = defaultdict(int)
    for index in np.random.default_rng(seed).permutation(len(examples)):
        example = examples[index]
        seen[example.labels] += example.split == "train"
        hidden = example.split == "train" and seen[example.labels] > LABELS_PER_CLASS
        yield replace(example, labels=()) if hidden else example


def two_classes_alone(examples, seed):
    labels = sorted({example.labels[0] for example in examples if example.labels})
    pair = set(np.random.default_rng(seed).choice(labels, 2, replace=False))
    return [example for example in examples if pair.intersection(example.labels)]


def run(row, seed, fold, examples, stock, settings):
    folds = grouped_folds(examples, FOLDS, seed=seed)
    sides = ["test" if number == fold else "train" for number in folds]
    examples = [replace(e, split=side) for e, side in zip(examples, sides, strict=True)]
    if row in ("few", "pair"):
        examples = list(with_few_labels(examples, FOLDS * seed + fold))
    if row == "pair":
        examples = two_classes_alone(examples, FOLDS * seed + fold)
    recipe = RECIPES[row].model_copy(update={"seed": seed})
    features = Features(Store(settings.store_url), recipe.preset)
    graphs = {"backbone.onnx": Backbone(recipe.preset.backbone, settings).export()}
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        metrics = train(examples, features, recipe, graphs, Path(folder), settings).metrics
        result = {"row": row, "seed": seed, "fold": fold, "seconds": time.process_time() - began}
        result |= {name: each["accuracy"] for name, each in metrics["test"].items()}
        result["own_probe"] = result["probe"]
        result["probe"] = linear_accuracy(stock, examples, seed)
        if row == "default":
            codebooks = safetensors.numpy.load_file(Path(folder) / CODEBOOKS_FILE)
            fisher = {e.clip: teacher_vectors(features, e.clip, codebooks)["idt"] for e in examples}
            result["fisher"] = linear_accuracy(fisher, examples, seed)
    print(json.dumps(result), flush=True)
    return result


def print_table(results):
    print("\nMean ± standard deviation over folds and seeds, %")
    for row in dict.fromkeys(result["row"] for result in results):
        runs = [result for result in results if result["row"] == row]
        columns = {
            name: [run[name] for run in runs]
            for name in ("probe", "own_probe", "rgb_only", "exact", "fisher")
            if name in runs[0]
        }
        columns["rgb_only - probe"] = np.subtract(columns["rgb_only"], columns["probe"])
        cells = (f"{n} {100 * np.mean(v):.1f} ± {100 * np.std(v):.1f}" for n, v in columns.items())
        seconds = np.mean([run["seconds"] for run in runs])
        print(f"{row:8} {', '.join(cells)}; {seconds:.0f} CPU-s to train")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    settings = Settings(store_url=str(arguments.work / "store"))
    dataset = read_dataset(arguments.labels, settings)
    for row in arguments.rows:
        features = Features(Store(settings.store_url), RECIPES[row].preset)
        dataset = extracted(dataset, features, settings)
    (arguments.work / "stock").mkdir(exist_ok=True)
    paths = {example.clip: example.path for example in dataset.examples}
    files = [arguments.work / "stock" / f"{clip.video_id}.npy" for clip in paths]
    one_thread = settings.with_threads(1)
    with ProcessPoolExecutor(settings.threads, get_context("spawn")) as pool:
        vectors = pool.map(stock_features, paths.values(), files)
        stock = dict(zip(paths, vectors, strict=True))
        runs = [
            pool.submit(run, row, seed, fold, dataset.examples, stock, one_thread)
            for row in arguments.rows
            for seed in range(arguments.seeds)
            for fold in range(FOLDS)
        ]
        print_table([each.result() for each in runs])


if __name__ == "__main__":
    main()
