"""The default network: blocks of backbone and motion features, hallucination streams, PredNet."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.arrays import Arrays
from kinesight.descriptors import project
from kinesight.descriptors.blocks import normalised
from kinesight.specs.teachers import FlowSpec, TeacherSpec
from kinesight_trainer.data.codebooks import fit_projection
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.classifier import Classifier, Labels, fit_classifier
from kinesight_trainer.heads.ridge import Blocks, Linear, Standardised, fit_ridge

PROBE_BLOCK = "appearance"
HALLUCINATED = "hallucinated_"
_STREAM_SIZE = 64
_PROJECTION_CLIPS = 1000
# Where the search for each block's weight starts, and with few clips nearly ends. `gist` and
# `texture` tell scenes apart as readily as actions, so they must earn their weight.
_FIRST_WEIGHTS = {
    PROBE_BLOCK: 1.0,
    "layers": 0.1,
    "sequence": 1.2,
    "change": 0.2,
    "gist": 0.3,
    "texture": 0.15,
    "motion": 0.15,
    "motion_either_way": 0.9,
}
_FIRST_STREAM_WEIGHT = 0.02
_FIRST_TEACHER_WEIGHT = {"idt": 1.0, "person": 0.7}
_FIRST_OTHER_TEACHER_WEIGHT = 0.05


def direct_blocks(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """What the classifier sees with no teacher as its target: the paper's HAF, in parts."""
    frames = inputs["frames"]
    blocks = {PROBE_BLOCK: frames.mean(dim=1)}
    if "layers" in inputs:
        frames = inputs["layers"]
        blocks["layers"] = frames.mean(dim=1)
    if frames.shape[1] > 1:
        blocks["sequence"] = frames.flatten(1)
        blocks["change"] = frames.std(dim=1)
    blocks |= {name: inputs[name] for name in ("gist", "texture", "motion") if name in inputs}
    if "mirrored_motion" in inputs:
        # Where left and right are the classes, validation moves the weight back to `motion`.
        blocks["motion_either_way"] = inputs["motion"] + inputs["mirrored_motion"]
    return {name: normalize(block) for name, block in blocks.items()}


class Head(nn.Module):
    """From named inputs to `scores` and the hallucinated streams."""

    def __init__(self, task: Task, streams: dict[str, Linear], classifier: Linear) -> None:
        super().__init__()
        self.task, self.streams, self.classifier = task, streams, classifier

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        blocks = inputs | direct_blocks(inputs)
        streams = {name: normalize(_apply(linear, blocks)) for name, linear in self.streams.items()}
        logits = _apply(self.classifier, blocks | streams)
        return {"scores": self.task.probabilities(logits)} | streams


def _apply(linear: Linear, blocks: dict[str, Tensor]) -> Tensor:
    terms = (blocks[name] @ torch.tensor(weights) for name, weights in linear.weights.items())
    return sum(terms, torch.tensor(linear.bias))


@dataclass(frozen=True)
class TrainingData:
    """Everything that a network may learn from. Labelled clips come first, and no test clip."""

    inputs: Arrays  # The backbone's outputs and `motion`, a row for each clip
    teachers: dict[str, TeacherSpec]
    vectors: Arrays  # Each teacher's, a row for each clip
    folds: np.ndarray  # Of all clips, for streams
    labels: Labels


@dataclass(frozen=True)
class Fitted:
    """A head, its held-out logits for the labelled clips, and facts for the report."""

    head: nn.Module
    held_out: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)


def fit_probe(data: TrainingData) -> Fitted:
    """A tuned linear classifier on the mean of the backbone's frames."""
    frames = data.inputs["frames"][: len(data.labels.truth)]
    blocks = {PROBE_BLOCK: normalised(frames.mean(axis=1, dtype=np.float32))}
    return _fitted(data, {}, fit_classifier(blocks, {PROBE_BLOCK: 0.5}, data.labels))


def fit_networks(data: TrainingData, alpha: float) -> tuple[Fitted, Fitted | None]:
    """The RGB-only network, and the exact one if there are teachers."""
    blocks = _blocks_of(data.inputs)
    first = {name: _FIRST_WEIGHTS[name] for name in blocks}
    if "sequence" not in blocks:
        first["layers" if "layers" in blocks else PROBE_BLOCK] += _FIRST_WEIGHTS["sequence"]
    streams, similarity = {}, {}
    for title in data.teachers if alpha else ():
        name = HALLUCINATED + title
        streams[name], blocks[name], similarity[name] = _fit_stream(data, title, blocks)
    labels = data.labels
    blocks |= data.vectors
    rgb = fit_classifier(blocks, first | dict.fromkeys(streams, _FIRST_STREAM_WEIGHT), labels)
    rgb_only = _fitted(data, streams, rgb, hallucination=similarity)
    if not data.teachers:
        return rgb_only, None
    real = {
        title: _FIRST_TEACHER_WEIGHT.get(spec.family, _FIRST_OTHER_TEACHER_WEIGHT)
        for title, spec in data.teachers.items()
    }
    return rgb_only, _fitted(data, {}, fit_classifier(blocks, first | real, labels))


def _blocks_of(inputs: Arrays) -> Blocks:
    """In half precision and a few clips at a time, as they are most of the trainer's memory."""
    batches = []
    for start in range(0, len(inputs["frames"]), 256):
        batch = {name: torch.tensor(a[start : start + 256]).float() for name, a in inputs.items()}
        batches.append({name: block.half().numpy() for name, block in direct_blocks(batch).items()})
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _fit_stream(data: TrainingData, title: str, blocks: Blocks) -> tuple[Linear, np.ndarray, float]:
    """The stream, what it makes of each clip when held out, and that output's mean cosine.

    The classifier learns from held-out outputs, as those on new video will be no better.
    """
    vectors = data.vectors[title]
    stride = -(-len(vectors) // _PROJECTION_CLIPS)
    projection = fit_projection(vectors[::stride], _STREAM_SIZE)
    batches = np.array_split(vectors, stride)
    targets = np.concatenate(
        [project(batch, projection["mean"], projection["components"]) for batch in batches]
    )
    teacher = data.teachers[title]
    names = sorted({PROBE_BLOCK, "layers", "gist", "texture"} & {*blocks})
    if isinstance(teacher, FlowSpec):
        # Trajectories are pooled with their mirror images.
        names = ["motion_either_way" if teacher.family == "idt" else "motion"]
    linear, held_out = fit_ridge(
        {name: Standardised(blocks[name]) for name in names},
        dict.fromkeys(names, 2 / len(names)),
        targets,
        np.ones(len(targets), np.float32),
        data.folds,
    )
    cosines = (normalised(held_out) * normalised(targets)).sum(axis=1)
    return linear, normalised(held_out), float(cosines.mean())


def _fitted(
    data: TrainingData, streams: dict[str, Linear], classifier: Classifier, **details: Any
) -> Fitted:
    total = sum(classifier.block_weights.values())
    details["weights"] = {name: w / total for name, w in classifier.block_weights.items()}
    details["validation_loss"] = classifier.loss_curve
    return Fitted(Head(data.labels.task, streams, classifier.linear), classifier.held_out, details)
