"""Lets unlabelled clips teach the classifier, by guessing their labels in a few rounds."""

import numpy as np
import torch
from torch import Tensor

from kinesight_trainer.heads.ridge import NEVER_HELD_OUT, penalised

_ROUNDS = 4
_SHARPNESS = 4.0
# A sure guess counts this much of a label.
_GUESS_WEIGHT = 0.25
# At 1 the guesses are forced into the labelled clips' class shares. That is best when those are
# right, and ruinous when the unlabelled clips are mostly of one class.
_BALANCE = 0.8


def with_guesses(kernel: Tensor, truth: Tensor, clip_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Labels and weights for all the kernel's clips, of which the first have a `truth`."""
    known = len(truth)
    shares = truth.mean(dim=0)
    duals = torch.linalg.solve(penalised(kernel[:known, :known], clip_weights), truth)
    outputs = (kernel[known:, :known] + 1) @ duals
    for _ in range(_ROUNDS):
        guesses = _balanced(outputs, shares)
        labels = torch.cat([truth, guesses])
        weights = torch.cat([clip_weights, _GUESS_WEIGHT * guesses.amax(dim=1).square()])
        inverse = torch.linalg.inv(penalised(kernel, weights))
        # Each clip is judged by the others, or its guess would only confirm itself.
        outputs = (labels - inverse @ labels / inverse.diagonal()[:, None])[known:]
    return labels, weights


def held_out_with_guesses(
    kernel: Tensor, truth: Tensor, clip_weights: Tensor, folds: np.ndarray
) -> Tensor:
    """For each labelled clip, the output of a fit whose guesses owe nothing to its fold."""
    outputs = torch.zeros_like(truth)
    unlabelled = np.arange(len(truth), len(kernel))
    for fold in set(folds.tolist()) - {NEVER_HELD_OUT}:
        inside, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        rows = np.concatenate([others, unlabelled])
        seen = kernel[rows][:, rows]
        labels, weights = with_guesses(seen, truth[others], clip_weights[others])
        duals = torch.linalg.solve(penalised(seen, weights), labels)
        outputs[inside] = (kernel[inside][:, rows] + 1) @ duals
    return outputs


def _balanced(outputs: Tensor, shares: Tensor) -> Tensor:
    """Probabilities, with the classes that are guessed too seldom given a lift."""
    logits = _SHARPNESS * outputs / (outputs.std() + 1e-6)
    lift = torch.zeros_like(shares)
    for _ in range(30):
        guessed = (logits + lift).softmax(dim=1).mean(dim=0)
        lift = _BALANCE * (lift + ((shares + 1e-6) / (guessed + 1e-6)).log())
    return (logits + lift).softmax(dim=1)
