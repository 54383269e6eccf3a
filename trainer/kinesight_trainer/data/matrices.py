"""Writes descriptors and a model's outputs as aligned matrices, for use in other code."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import Clip, Example
from kinesight.datasets.spreadsheets import spreadsheet_safe
from kinesight.features import Features
from kinesight.inference.model_card import CODEBOOKS_FILE
from kinesight.inference.predictor import Predictor
from kinesight.inference.teacher_vectors import paper_descriptors
from kinesight_trainer.data.batches import for_each
from kinesight_trainer.data.inputs import save_arrays
from kinesight_trainer.heads.paper.targets import fit_paper_codebooks

INDEX_FILE = "index.csv"
CLASSES_FILE = "classes.csv"


def write_matrices(
    examples: Sequence[Example],
    features: Features,
    predictor: Predictor | None,
    folder: Path,
    *,
    seed: int,
    threads: int,
) -> dict[str, tuple[int, ...]]:
    """One .npy of each kind with a row for each clip, filled on disk. Returns their shapes."""
    if predictor and predictor.card.sketch_size:
        codebooks = safetensors.numpy.load_file(predictor.folder / CODEBOOKS_FILE)
    else:
        training = [e.clip for e in examples if e.split != "test"] or [e.clip for e in examples]
        codebooks = fit_paper_codebooks(features, training, seed)
    save_arrays(codebooks, folder / CODEBOOKS_FILE)

    def read(clip: Clip) -> Arrays:
        arrays = {"backbone": features.encoding(clip)["frames"]}
        arrays |= paper_descriptors(features, clip, codebooks)
        if predictor:
            arrays |= predictor.stored_outputs(features, clip)
        if predictor and predictor.card.has_exact:
            arrays["exact_scores"] = predictor.stored_outputs(features, clip, exact=True)["scores"]
        return arrays

    matrices: Arrays = {}
    for row, arrays in enumerate(for_each(read, [example.clip for example in examples], threads)):
        for name, array in arrays.items():
            if name not in matrices:
                path, shape = folder / f"{name}.npy", (len(examples), *array.shape)
                matrices[name] = np.lib.format.open_memmap(path, "w+", np.float32, shape)
            matrices[name][row] = array
    _write_index(examples, folder)
    if predictor:
        _write_csv(folder / CLASSES_FILE, [("column", "label"), *enumerate(predictor.card.classes)])
    return {name: matrix.shape for name, matrix in matrices.items()}


def _write_index(examples: Sequence[Example], folder: Path) -> None:
    header = "row", "name", "video_id", "start", "end", "label", "split", "group"
    has_subjects = any(e.clip.subject for e in examples)
    rows = [
        (
            row,
            e.name,
            e.clip.video_id,
            e.clip.start,
            e.clip.end,
            ";".join(e.labels),
            e.split,
            e.group,
            *[e.clip.subject] * has_subjects,
        )
        for row, e in enumerate(examples)
    ]
    _write_csv(folder / INDEX_FILE, [(*header, *["subject"] * has_subjects), *rows])


def _write_csv(path: Path, rows: list[tuple]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows(
            [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )
