"""Streams, their pooling and PredNet."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.arrays import Arrays
from kinesight.descriptors import draw_sketch
from kinesight.descriptors.blocks import SIGME_ETA, normalised
from kinesight_trainer.data.codebooks import fit_projection
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.interface import HALLUCINATED
from kinesight_trainer.heads.paper.stream_weights import HAF
from kinesight_trainer.recipe import PaperNetwork

STREAM_WIDTH = 1000
_CONVOLVED_WIDTH = 256
_MOTION_WIDTH = 128
_FITTING_CLIPS = 1000
# Batch norm would blow up a coordinate that hardly varied in training, such as a rare word's.
_LEAST_VARIANCE = 0.01

Tensors = dict[str, Tensor]


class InputNormaliser(nn.Module):
    """The fixed first stage: frames are standardised, and the motion vector is reduced by PCA."""

    def __init__(self, inputs: Arrays) -> None:
        super().__init__()
        stride = -(-len(inputs["frames"]) // _FITTING_CLIPS)
        frames = normalised(inputs["frames"][::stride].astype(np.float32))
        mean = frames.mean(axis=(0, 1))
        self.mean, self.deviation = torch.tensor(mean), float((frames - mean).std()) + 1e-6
        self.motion = None
        if "motion" in inputs:
            pca = fit_projection(inputs["motion"][::stride], _MOTION_WIDTH)
            axes = pca["components"].T / np.sqrt(pca["variances"].mean() + 1e-12)
            self.motion = torch.tensor(pca["mean"]), torch.tensor(axes)

    def forward(self, inputs: Tensors) -> Tensors:
        taken = {"frames": (normalize(inputs["frames"], dim=2) - self.mean) / self.deviation}
        if self.motion:
            taken["motion"] = (inputs["motion"] - self.motion[0]) @ self.motion[1]
        return taken


class Streams(nn.Module):
    """From what `InputNormaliser` gives to (clips, streams, sketch size)."""

    def __init__(self, normaliser: InputNormaliser, count: int, sketch_size: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(len(normaliser.mean), _CONVOLVED_WIDTH, 3, padding=1)
        width = _CONVOLVED_WIDTH + (_MOTION_WIDTH if normaliser.motion else 0)
        self.layers = nn.Linear(width, count * STREAM_WIDTH)
        buckets, signs = draw_sketch(count * STREAM_WIDTH, sketch_size, torch.initial_seed())
        self.buckets, self.signs = (torch.tensor(a).view(1, count, -1) for a in (buckets, signs))
        self.count, self.sketch_size = count, sketch_size

    def forward(self, taken: Tensors) -> Tensor:
        # The maximum over time keeps what the convolution saw of the order of frames.
        parts = [self.convolution(taken["frames"].transpose(1, 2)).amax(dim=2)]
        parts += [taken["motion"]] if "motion" in taken else []
        wide = self.layers(torch.cat(parts, dim=1)).view(-1, self.count, STREAM_WIDTH)
        signed = torch.tanh(SIGME_ETA / 2 * normalize(wide, dim=2)) * self.signs
        empty = signed.new_zeros(signed.shape[0], self.count, self.sketch_size)
        return empty.scatter_add(2, self.buckets.expand_as(signed), signed)


class PaperHead(nn.Module):
    """The `hallucinated` targets get a stream each. The `real` ones join the pooled vector."""

    def __init__(
        self,
        task: Task,
        normaliser: InputNormaliser,
        choices: PaperNetwork,
        hallucinated: Sequence[str],
        real: Sequence[str],
    ) -> None:
        super().__init__()
        self.task, self.normaliser, self.real = task, normaliser, list(real)
        self.names = [*hallucinated, HAF]
        self.streams = Streams(normaliser, len(self.names), choices.sketch_size)
        self.takes_maximum = choices.pooling == "max"
        self.shares = torch.full((len(self.names),), 1 / len(self.names))
        # With verbs and nouns there is a head for each, and an action's logit is their sum.
        words = [torch.tensor(has.T) for _, has in task.parts.values()]
        self.to_classes = torch.cat(words) if words else None
        width = (1 + len(real)) * choices.sketch_size
        outputs = sum(map(len, words)) or len(task.classes)
        self.norm = nn.BatchNorm1d(width, _LEAST_VARIANCE, momentum=None)
        self.prednet = nn.Sequential(self.norm, nn.Linear(width, outputs))
        # The calibration, which is set after training.
        self.slope, self.shift = 1.0, torch.zeros(len(task.classes))

    def forward(self, inputs: Tensors) -> Tensors:
        streams = self.streams(self.normaliser(inputs))
        named = {HALLUCINATED + name: streams[:, at] for at, name in enumerate(self.names[:-1])}
        return {"scores": self.task.probabilities(self.logits(streams, inputs))} | named

    def logits(self, streams: Tensor, targets: Tensors) -> Tensor:
        pooled = streams.amax(dim=1) if self.takes_maximum else self.pooled(streams, self.shares)
        logits = self.prednet(torch.cat([pooled, *(targets[name] for name in self.real)], dim=1))
        logits = logits if self.to_classes is None else logits @ self.to_classes
        return self.slope * logits + self.shift

    @staticmethod
    def pooled(streams: Tensor, shares: Tensor) -> Tensor:
        return (streams * shares[:, None]).sum(dim=1)
