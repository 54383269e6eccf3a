"""Which variants are compared with which."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import Example
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features, titles
from kinesight.inference.teacher_vectors import within
from kinesight.specs.teachers import TeacherSpec
from kinesight_trainer.ablation.folds import Figure, Folds, validating_once
from kinesight_trainer.ablation.variants import SKETCH_SIZES, read_variants
from kinesight_trainer.data.inputs import read_inputs, read_targets, write_pathway
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.paper.training import fit_paper_network
from kinesight_trainer.heads.pyramid import fit_pyramid
from kinesight_trainer.heads.ridge_network import fit_networks, fit_probe
from kinesight_trainer.recipe import PaperNetwork, PyramidNetwork, Recipe, RidgeNetwork

Table = dict[str, Figure]

# The paper's schedule makes eight times as many updates, and there are dozens of runs.
SHORT_SCHEDULE = PaperNetwork(
    epochs=12, equal_epochs=4, learning_rate=2e-3, halving_epochs=4, batch_clips=64
)
_FAMILIES = ("idt", "off", "odf", "sdf", "pose")


@dataclass(frozen=True)
class Ablation:
    measure: str
    clips: int
    classes: int
    folds: int
    tables: dict[str, Table]


def run_ablation(
    examples: Sequence[Example],
    features: Features,
    recipe: Recipe,
    fold_count: int,
    threads: int,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Ablation:
    """Codebooks and the pathway use no label, so one fit to all clips serves every fold."""
    task = Task.of(examples, recipe.task)
    folds = Folds(examples, task, fold_count, recipe.seed)
    network = recipe.network if recipe.network.name == "paper" else SHORT_SCHEDULE
    clips = [example.clip for example in examples]
    with tempfile.TemporaryDirectory() as scratch:
        pathway = None
        if recipe.alpha and any(spec.family == "idt" for spec in recipe.preset.teachers):
            on_stage("Training the motion pathway")
            unlabelled = [replace(example, labels=()) for example in examples]
            pathway, _ = write_pathway(unlabelled, task, features, recipe, Path(scratch))
        inputs = read_inputs(clips, features, pathway, threads)
        on_stage("Encoding what the teachers saw")
        default = recipe.model_copy(update={"network": RidgeNetwork()})
        vectors = read_targets(examples, features, default, Path(scratch), threads)
    variants = read_variants(clips, features, network.sketch_size, recipe.seed, threads)

    on_stage("Fitting SVMs")
    tables = _svm_tables(folds, inputs, variants, network.sketch_size)
    tables["Temporal pyramid"] = _pyramid_table(folds, inputs["frames"])
    on_stage("Training the paper's network in each variant")
    tables |= _paper_tables(folds, inputs, variants, network, recipe)
    if pathway:
        on_stage("Fitting the default network")
        taught = partial(_taught_by_labels, examples, task, features, recipe, threads)
        teachers = titles(recipe.preset.teachers)
        tables |= _default_tables(folds, inputs, taught, vectors, teachers, recipe.alpha)
    measure = "mAP" if task.name == "multi" else "Mean class accuracy"
    tables = {title: table for title, table in tables.items() if table}
    return Ablation(measure, len(examples), len(task.classes), fold_count, tables)


def _default_tables(
    folds: Folds,
    inputs: Arrays,
    taught_by_labels: Callable[[np.ndarray], Arrays],
    vectors: Arrays,
    teachers: dict[str, TeacherSpec],
    alpha: float,
) -> dict[str, Table]:
    """Each teacher is left out in turn. Without trajectories, the pathway learns from labels."""
    untaught = cache(lambda held: taught_by_labels(np.array(held)))

    def without(titles: Collection[str]) -> list[Figure]:
        kept = {title: spec for title, spec in teachers.items() if title not in titles}
        is_taught = any(spec.family == "idt" for spec in kept.values())
        given = inputs if is_taught else lambda held: untaught(tuple(held))
        return folds.networks(partial(fit_networks, alpha=alpha), given, vectors, kept)

    left_out: dict[str, Collection[str]] = {"every teacher": ()}
    left_out |= {f"without {title}": [title] for title in teachers}
    if len(both := [title for title in teachers if title.startswith(("odf", "sdf"))]) > 1:
        left_out["without ODF and SDF"] = both
    left_out["no teacher (--alpha 0)"] = teachers
    rows = {name: without(titles) for name, titles in left_out.items()}
    [probe] = folds.networks(lambda data: [fit_probe(data)], inputs, {})
    served, exact = rows["every teacher"]
    return {
        "The default network": {"probe": probe, "hallucinated": served, "exact": exact},
        "Teachers of the default network": {name: row[0] for name, row in rows.items()},
        "Teachers of its exact mode": {name: row[-1] for name, row in rows.items()},
    }


def _taught_by_labels(
    examples: Sequence[Example],
    task: Task,
    features: Features,
    recipe: Recipe,
    threads: int,
    held: np.ndarray,
) -> Arrays:
    """Every clip's inputs, with a pathway that has had only the labels of those not `held` out."""
    training, alone = list(compress(examples, ~held)), recipe.model_copy(update={"alpha": 0})
    with tempfile.TemporaryDirectory() as scratch:
        pathway, _ = write_pathway(training, task, features, alone, Path(scratch))
    return read_inputs([example.clip for example in examples], features, pathway, threads)


def _svm_tables(folds: Folds, inputs: Arrays, variants: Arrays, size: int) -> dict[str, Table]:
    svm = cache(lambda name: folds.svm(variants[name]))
    streams = within(variants, f"sketch/{size}")
    alone = {"backbone": folds.svm(normalised(inputs["frames"].mean(axis=1, dtype=np.float32)))}
    if "motion" in inputs:
        alone["motion pathway"] = folds.svm(inputs["motion"])
    alone |= {stream: svm(f"sketch/{size}/{stream}") for stream in streams}
    tables = {"Each descriptor alone (SVM)": alone}
    for stream in streams:
        names = within(variants, f"moments/{stream}")
        tables[f"Moments of {stream} (SVM)"] = {n: svm(f"moments/{stream}/{n}") for n in names}
    tables["Sketch size (SVM)"] = {
        f"{stream}, {each}": svm(f"sketch/{each}/{stream}")
        for stream in streams
        for each in SKETCH_SIZES
    }
    return tables


def _pyramid_table(folds: Folds, frames: np.ndarray) -> Table:
    """Down to the first level at which each frame has a node of its own."""
    deepest = min(6, 1 + (frames.shape[1] - 1).bit_length())
    if deepest == 1:
        return {}
    rows = {
        f"level {level} alone" if level > 1 else "level 1 (average)": PyramidNetwork(
            levels=level, nodes="last_level"
        )
        for level in range(1, deepest + 1)
    }
    rows[f"{deepest} levels, learned weights"] = PyramidNetwork(levels=deepest)
    rows["spectrogram"] = PyramidNetwork(nodes="spectrogram")
    figures = folds.networks(
        lambda data: [fit_pyramid(validating_once(data), each) for each in rows.values()],
        {"frames": frames},
        {},
    )
    return dict(zip(rows, figures, strict=True))


def _paper_tables(
    folds: Folds, inputs: Arrays, variants: Arrays, network: PaperNetwork, recipe: Recipe
) -> dict[str, Table]:
    streams = tuple(within(variants, f"sketch/{network.sketch_size}"))

    @cache
    def trained(
        choices: PaperNetwork, used: tuple[str, ...], given: tuple[str, ...], exact: bool
    ) -> Figure:
        def fit(data: TrainingData) -> list[Fitted]:
            data = validating_once(data)
            return [
                fit_paper_network(data, choices, alpha=recipe.alpha, seed=recipe.seed, exact=exact)
            ]

        targets = {name: variants[f"sketch/{choices.sketch_size}/{name}"] for name in used}
        return folds.networks(fit, {name: inputs[name] for name in given}, targets)[0]

    def figure(used: tuple[str, ...] = streams, *, exact: bool = False, **changes: Any) -> Figure:
        given = tuple(name for name in ("frames", "motion") if name in inputs)
        return trained(network.model_copy(update=changes), used, given, exact)

    added = {"HAF, on the backbone": trained(network, (), ("frames",), False)}
    if "motion" in inputs:
        added["+ motion pathway"] = figure(())
    used: list[str] = []
    for family in _FAMILIES:
        if members := [name for name in streams if name.partition("_")[0] == family]:
            used += members
            added[f"+ {family.upper()}"] = figure(tuple(name for name in streams if name in used))
    tables = {"Streams added one by one": added}
    if streams:
        tables["Pooling of streams"] = {
            "weighted, three groups": figure(pooling="weighted", groups=3),
            "weighted, one group": figure(pooling="weighted", groups=1),
            "average, three groups": figure(pooling="average", groups=3),
            "max": figure(pooling="max"),
        }
        tables["Hallucinated against exact"] = {
            f"{mode}, sketches of {size}": figure(sketch_size=size, exact=mode == "exact")
            for size in SKETCH_SIZES[:2]
            for mode in ("hallucinated", "exact")
        }
    return tables
