"""Open-set recognition: how like the training clips a clip looks, and how like a class it moves.

The classifier cannot tell, as it names some class whatever it sees, and often confidently.
"""

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import TrainingData

_REJECTED_SHARE = 0.03
# Clips that were all filmed in one place are very much alike, and the threshold that they suggest
# would reject the same actions anywhere else. So a similarity this high is always enough.
_ENOUGH, _ENOUGH_BY_LOOKS_ALONE = 0.39, 0.48
_NEIGHBOURS = 3
_MOST_EXEMPLARS = 2000


class Familiarity(nn.Module):
    """From named inputs to (batch,): the similarity less its threshold, so below 0 is unknown."""

    def __init__(self, data: TrainingData) -> None:
        super().__init__()
        rows = _evenly_by_class(data.labels.truth, _MOST_EXEMPLARS)
        labels = Labels(data.labels.task, data.labels.truth[rows], data.folds[rows])
        names = {"frames", "motion", "mirrored_motion"} & data.inputs.keys()
        looks, moves = _embeddings({n: torch.tensor(data.inputs[n][rows]).float() for n in names})
        truth, held_out = torch.tensor(labels.truth).float(), np.zeros(len(rows))
        for fold in np.unique(labels.folds[labels.validating]):
            held = torch.tensor(labels.folds == fold)
            means = _class_means(moves[~held], truth[~held])
            held_out[held] = _similarity(looks[held], moves[held], looks[~held], means).numpy()
        self.exemplars, self.class_means = looks, _class_means(moves, truth)
        enough = _ENOUGH if "motion" in names else _ENOUGH_BY_LOOKS_ALONE
        self.threshold = min(enough, lower_bound(held_out[labels.validating], _REJECTED_SHARE))

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return _similarity(*_embeddings(inputs), self.exemplars, self.class_means) - self.threshold


class WithFamiliarity(nn.Module):
    def __init__(self, head: nn.Module, familiarity: Familiarity) -> None:
        super().__init__()
        self.head, self.familiarity = head, familiarity

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.head(inputs) | {"familiarity": self.familiarity(inputs)}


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


def _embeddings(inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Unit vectors of looks and of motion. With no motion pathway the second has no columns."""
    looks = inputs["frames"].mean(dim=1)
    # Features that end in a ReLU are all positive, which would make any two clips look alike.
    looks = normalize(looks - looks.mean(dim=1, keepdim=True))
    if "motion" not in inputs:
        return looks, looks[:, :0]
    return looks, normalize(inputs["motion"] + inputs["mirrored_motion"])


def _class_means(moves: Tensor, truth: Tensor) -> Tensor:
    return normalize(truth.T @ moves)


def _similarity(looks: Tensor, moves: Tensor, exemplars: Tensor, class_means: Tensor) -> Tensor:
    """The geometric mean of two cosines, which is low if either is.

    A class may be filmed in many places, so looks are compared with the nearest clips. One clip's
    motion is noisy, so that is compared with each class's mean.
    """
    nearest = (looks @ exemplars.T).topk(min(_NEIGHBOURS, len(exemplars))).values
    by_looks = nearest.mean(dim=1).clamp(min=0)
    if not class_means.numel():
        return by_looks
    return (by_looks * (moves @ class_means.T).amax(dim=1).clamp(min=0)).sqrt()


def _evenly_by_class(truth: np.ndarray, most: int) -> np.ndarray:
    """Rows that take the classes in turn, so that a rare one keeps all its clips."""
    order = np.random.default_rng(0).permutation(len(truth))
    shuffled = truth[order]
    turns = np.where(shuffled, shuffled.cumsum(axis=0, dtype=np.int32), len(truth)).min(axis=1)
    return np.sort(order[np.argsort(turns, kind="stable")[: max(most, truth.shape[1])]])
