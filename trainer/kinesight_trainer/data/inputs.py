"""Fits the motion pathway and the codebooks, and applies them to every clip."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import Clip, Example
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.inference.runtime import Graph
from kinesight.inference.teacher_vectors import paper_descriptors, teacher_vectors
from kinesight_trainer.data.batches import stacked
from kinesight_trainer.data.codebooks import fit_codebooks
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.graphs import export_pathway
from kinesight_trainer.heads.paper.targets import draw_sketches, fit_paper_codebooks
from kinesight_trainer.pathway.training import fit_pathway
from kinesight_trainer.recipe import Recipe


def write_pathway(
    examples: Sequence[Example], task: Task, features: Features, recipe: Recipe, folder: Path
) -> tuple[Graph, dict[str, list[float]]]:
    """The pathway as it is served, and its learning curves. Clips marked `val` give no label."""
    truth = task.truth(examples) & np.array([[e.split != "val"] for e in examples])
    clips = [example.clip for example in examples]
    pathway, curves = fit_pathway(features, clips, truth, task, recipe.alpha, recipe.seed)
    export_pathway(pathway, folder / model_card.MOTION_FILE)
    return Graph(folder / model_card.MOTION_FILE), curves


def read_inputs(
    clips: Sequence[Clip], features: Features, pathway: Graph | None, threads: int
) -> Arrays:
    def read(clip: Clip) -> Arrays:
        pooled = pathway(steps=features.motion(clip)["steps"]) if pathway else {}
        return features.encoding(clip) | {name: batch[0] for name, batch in pooled.items()}

    return stacked(read, clips, threads)


def read_targets(
    examples: Sequence[Example], features: Features, recipe: Recipe, folder: Path, threads: int
) -> Arrays:
    """Saves the codebooks too. Fisher vectors are sketched as they are read, and never kept."""
    size, clips = recipe.network.target_size, [example.clip for example in examples]
    training = [example.clip for example in examples if example.split != "val"] or clips
    codebooks = (fit_paper_codebooks if size else fit_codebooks)(features, training, recipe.seed)
    if size:
        codebooks |= draw_sketches(
            paper_descriptors(features, clips[0], codebooks), size, recipe.seed
        )
    save_arrays(codebooks, folder / model_card.CODEBOOKS_FILE)
    return stacked(lambda clip: teacher_vectors(features, clip, codebooks, size), clips, threads)


def save_arrays(arrays: Arrays, path: Path) -> None:
    """safetensors writes an array's memory as it lies, which would scramble a transposed one."""
    ordered = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    # Not `save_file`, whose files only their owner can read.
    path.write_bytes(safetensors.numpy.save(ordered))
