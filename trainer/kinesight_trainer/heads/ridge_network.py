"""The default network: blocks of backbone and motion features, hallucination streams, PredNet."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.arrays import Arrays
from kinesight.descriptors import project
from kinesight.descriptors.blocks import normalised
from kinesight.specs.teachers import FlowSpec
from kinesight_trainer.data.codebooks import fit_projection
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.blocks import BLOCKS, PROBE_BLOCK, direct_blocks, first_weights
from kinesight_trainer.heads.classifier import Classifier, fit_classifier
from kinesight_trainer.heads.interface import HALLUCINATED, Fitted, TrainingData
from kinesight_trainer.heads.ridge import Blocks, Linear, Standardised, fit_ridge

_STREAM_SIZE = 64
_PROJECTION_CLIPS = 1000
_FIRST_STREAM_WEIGHT = 0.02
_FIRST_TEACHER_WEIGHT = {"idt": 1.0, "person": 0.7}
_FIRST_OTHER_TEACHER_WEIGHT = 0.05


class Head(nn.Module):
    """From named inputs to `scores` and the hallucinated streams."""

    def __init__(self, task: Task, streams: dict[str, Linear], classifier: Linear) -> None:
        super().__init__()
        self.task, self.stream_names = task, list(streams)
        self.streams = nn.ModuleList(map(_Layer, streams.values()))
        self.classifier = _Layer(classifier)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        blocks = inputs | direct_blocks(inputs)
        layers = zip(self.stream_names, self.streams, strict=True)
        streams = {name: normalize(layer(blocks)) for name, layer in layers}
        logits = self.classifier(blocks | streams)
        return {"scores": self.task.probabilities(logits)} | streams


class _Layer(nn.Module):
    """Weights are parameters, as the exporter counts a constant twice against its 2 GiB."""

    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self.names, self.bias = list(linear.weights), torch.tensor(linear.bias)
        self.weights = nn.ParameterList(map(torch.from_numpy, linear.weights.values()))
        self.requires_grad_(False)

    def forward(self, blocks: dict[str, Tensor]) -> Tensor:
        pairs = zip(self.names, self.weights, strict=True)
        return sum((blocks[name] @ weights for name, weights in pairs), self.bias)


def fit_probe(data: TrainingData) -> Fitted:
    """A tuned linear classifier on the mean of the backbone's frames."""
    frames = data.inputs["frames"][: len(data.labels.truth)]
    blocks = {PROBE_BLOCK: normalised(frames.mean(axis=1, dtype=np.float32))}
    return _fitted(data, {}, fit_classifier(blocks, {PROBE_BLOCK: 0.5}, data.labels))


def fit_networks(data: TrainingData, alpha: float) -> tuple[Fitted, Fitted | None]:
    """The RGB-only network, and the exact one if there are teachers."""
    blocks = _blocks_of(data.inputs)
    first = first_weights(blocks)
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
    taught = "appearance" if not isinstance(teacher, FlowSpec) else "flow"
    taught = "trajectories" if teacher.family == "idt" else taught
    names = sorted(name for name in blocks if name in BLOCKS and BLOCKS[name].predicts == taught)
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
