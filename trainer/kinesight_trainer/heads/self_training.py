"""Self-training: unlabelled clips get pseudo-labels, which are refined over a few rounds."""

import numpy as np
import torch
from torch import Tensor

from kinesight_trainer.heads.ridge import NEVER_HELD_OUT, penalised

_ROUNDS = 4
_SHARPNESS = 4.0
# A confident pseudo-label has this weight, where a real label has 1.
_PSEUDO_LABEL_WEIGHT = 0.25
# At 1 pseudo-labels get the labelled clips' class frequencies. That is best when those are
# right, and ruinous when the unlabelled clips are mostly of one class.
_BALANCE = 0.8


def with_pseudo_labels(
    kernel: Tensor, truth: Tensor, clip_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Labels and weights for all the kernel's clips, of which the first have a `truth`."""
    known = len(truth)
    shares = truth.mean(dim=0)
    duals = torch.linalg.solve(penalised(kernel[:known, :known], clip_weights), truth)
    outputs = (kernel[known:, :known] + 1) @ duals
    for _ in range(_ROUNDS):
        soft_labels = _balanced(outputs, shares)
        labels = torch.cat([truth, soft_labels])
        weights = torch.cat([clip_weights, _PSEUDO_LABEL_WEIGHT * soft_labels.amax(dim=1).square()])
        inverse = torch.linalg.inv(penalised(kernel, weights))
        # Leave-one-out outputs keep a clip's pseudo-label from confirming itself.
        outputs = (labels - inverse @ labels / inverse.diagonal()[:, None])[known:]
    return labels, weights


def held_out_with_pseudo_labels(
    kernel: Tensor, truth: Tensor, clip_weights: Tensor, folds: np.ndarray
) -> Tensor:
    """For each labelled clip, the output of a fit whose pseudo-labels did not use its fold."""
    outputs = torch.zeros_like(truth)
    unlabelled = np.arange(len(truth), len(kernel))
    for fold in set(folds.tolist()) - {NEVER_HELD_OUT}:
        inside, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        rows = np.concatenate([others, unlabelled])
        seen = kernel[rows][:, rows]
        labels, weights = with_pseudo_labels(seen, truth[others], clip_weights[others])
        duals = torch.linalg.solve(penalised(seen, weights), labels)
        outputs[inside] = (kernel[inside][:, rows] + 1) @ duals
    return outputs


def _balanced(outputs: Tensor, shares: Tensor) -> Tensor:
    """Probabilities, with a bias towards the classes that are predicted too seldom."""
    logits = _SHARPNESS * outputs / (outputs.std() + 1e-6)
    lift = torch.zeros_like(shares)
    for _ in range(30):
        predicted = (logits + lift).softmax(dim=1).mean(dim=0)
        lift = _BALANCE * (lift + ((shares + 1e-6) / (predicted + 1e-6)).log())
    return (logits + lift).softmax(dim=1)
