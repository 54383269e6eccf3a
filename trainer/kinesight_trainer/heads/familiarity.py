"""Open-set recognition: how like the training clips a clip looks, and how like a class it moves.

The classifier cannot tell, as it names some class whatever it sees, and often confidently.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.sampling.clip_sampler import SHORTEST_RUN
from kinesight.sampling.flow import GRID_WH
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import TrainingData

# The threshold rejects this share of held-out clips.
_REJECTED_SHARE = 0.03
# Clips that were all filmed in one place are very much alike, and the threshold that they suggest
# would reject the same actions anywhere else. So a similarity this high is always enough.
_ENOUGH, _ENOUGH_BY_LOOKS_ALONE = 0.36, 0.48
# A clip is still if it is nearer to a still picture than to any class, and at least this near.
_STILL_COSINE = 0.3
_NEIGHBOURS = 3
_MOST_EXEMPLARS = 2000

Tensors = dict[str, Tensor]


class Familiarity(nn.Module):
    """From named inputs to (batch,): the similarity less its threshold, so below 0 is unknown."""

    def __init__(self, data: TrainingData) -> None:
        super().__init__()
        rows = _evenly_by_class(data.labels.truth, _MOST_EXEMPLARS)
        labels = Labels(data.labels.task, data.labels.truth[rows], data.folds[rows])
        if labels.validating.sum() < 2:  # Each class has a single group.
            labels = replace(labels, folds=np.arange(len(rows)) % 10)
        names = {"frames", "motion", "mirrored_motion", "stillness"} & data.inputs.keys()
        inputs = {name: torch.tensor(data.inputs[name][rows]).float() for name in names}
        truth = torch.tensor(labels.truth).float()
        similarity, movement = torch.zeros(2, len(rows))
        for fold in np.unique(labels.folds[labels.validating]):
            held = torch.tensor(labels.folds == fold)
            others = _Exemplars({name: each[~held] for name, each in inputs.items()}, truth[~held])
            similarity[held], movement[held] = others({n: each[held] for n, each in inputs.items()})
        self.exemplars = _Exemplars(inputs, truth)
        enough = _ENOUGH if "motion" in inputs else _ENOUGH_BY_LOOKS_ALONE
        held_out = similarity.numpy()[labels.validating]
        self.threshold = min(enough, lower_bound(held_out, _REJECTED_SHARE))
        # Where some class is a still state, such as lying, only the similarity counts.
        still_shares = (movement < 0).float() @ truth / truth.sum(dim=0)
        self.rejects_stillness = bool(len(held_out) and still_shares.max() <= _REJECTED_SHARE)

    def forward(self, inputs: Tensors) -> Tensor:
        similarity, movement = self.exemplars(inputs)
        margin = similarity - self.threshold
        # By similarity alone, a still scene would pass for a slight action such as a wave.
        return torch.minimum(margin, movement) if self.rejects_stillness else margin


class _Exemplars(nn.Module):
    """A class may be filmed in many places, so looks are compared with the nearest clips.

    One clip's motion is noisy, so that is compared with each class's mean.
    """

    def __init__(self, inputs: Tensors, truth: Tensor) -> None:
        super().__init__()
        self.looks, self.neighbours = _looks(inputs).T, min(_NEIGHBOURS, len(truth))
        self.class_moves = normalize(truth.T @ _moves(inputs)).T if "motion" in inputs else None

    def forward(self, inputs: Tensors) -> tuple[Tensor, Tensor]:
        """Each clip's similarity, and its movement, which is below 0 if the clip is still."""
        by_looks = (_looks(inputs) @ self.looks).topk(self.neighbours).values.mean(dim=1)
        if self.class_moves is None:
            return by_looks, torch.ones_like(by_looks)
        by_motion = (_moves(inputs) @ self.class_moves).amax(dim=1)
        # The geometric mean is low if either cosine is, as for a curtain in the taught scene.
        similarity = (by_looks.clamp(min=0) * by_motion.clamp(min=0)).sqrt()
        return similarity, by_motion.clamp(min=_STILL_COSINE) - inputs["stillness"]


class WithFamiliarity(nn.Module):
    def __init__(self, head: nn.Module, familiarity: Familiarity) -> None:
        super().__init__()
        self.head, self.familiarity = head, familiarity

    def forward(self, inputs: Tensors) -> Tensors:
        return self.head(inputs) | {"familiarity": self.familiarity(inputs)}


class WithStillness(nn.Module):
    """Adds to the pathway's two vectors their cosine (1,) with those of a still picture."""

    def __init__(self, pathway: nn.Module) -> None:
        super().__init__()
        steps = np.zeros((1, SHORTEST_RUN, *GRID_WH[::-1], 3), np.float32)
        steps[..., 2] = np.random.default_rng(0).normal(0.5, 0.05, GRID_WH[::-1])
        with torch.no_grad():
            motion, mirrored = pathway(torch.tensor(steps))
        self.pathway, self.still = pathway, normalize(motion + mirrored)

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        motion, mirrored = self.pathway(steps)
        return motion, mirrored, (normalize(motion + mirrored) * self.still).sum(dim=1)


def lower_bound(values: np.ndarray, share: float) -> float:
    """The level that this share of new values will fall below, or 0 with too few to tell."""
    count = len(values)
    if count < 2:
        return 0.0
    lowest = float(np.quantile(values, share, method="weibull"))
    if share * (count + 1) >= 1:
        return lowest
    # Even the least of so few is undercut too often, so this is Student's prediction interval.
    spread = values.std(ddof=1) * (1 + 1 / count) ** 0.5
    return min(lowest, float(values.mean() + stats.t.ppf(share, count - 1) * spread))


def _looks(inputs: Tensors) -> Tensor:
    means = inputs["frames"].mean(dim=1)
    # Features that end in a ReLU are all positive, which would make any two clips look alike.
    return normalize(means - means.mean(dim=1, keepdim=True))


def _moves(inputs: Tensors) -> Tensor:
    return normalize(inputs["motion"] + inputs["mirrored_motion"])


def _evenly_by_class(truth: np.ndarray, most: int) -> np.ndarray:
    """Rows that take the classes in turn, so that a rare one keeps all its clips."""
    order = np.random.default_rng(0).permutation(len(truth))
    shuffled = truth[order]
    turns = np.where(shuffled, shuffled.cumsum(axis=0, dtype=np.int32), len(truth)).min(axis=1)
    return np.sort(order[np.argsort(turns, kind="stable")[: max(most, truth.shape[1])]])
