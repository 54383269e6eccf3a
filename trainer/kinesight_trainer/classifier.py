"""PredNet: a linear classifier solved in closed form, with its blocks weighed by cross-validation."""

from dataclasses import dataclass

import numpy as np
import torch

from kinesight_trainer.ridge import (
    NEVER_HELD_OUT,
    Blocks,
    Linear,
    Standardised,
    fit_ridge,
    held_out_predictions,
)
from kinesight_trainer.tasks import Task

_SEARCH_CLIPS = 1200
_SEARCH_STEPS = 30
# How far, in natural logarithms, a weight is expected to stray from where it starts. With few
# clips the weights therefore stay put, and with many they follow the evidence.
_WEIGHT_SPREAD = 1.0


@dataclass(frozen=True)
class Labels:
    """The labelled clips that a model is fitted to, and the folds that validate it."""

    task: Task
    truth: np.ndarray
    folds: np.ndarray

    @property
    def validating(self) -> np.ndarray:
        """The clips that are held out in their turn, and whose class others then still teach."""
        taught = np.zeros(len(self.truth), bool)
        for fold in set(self.folds.tolist()) - {NEVER_HELD_OUT}:
            inside = self.folds == fold
            taught[inside] = (self.truth[inside] & self.truth[~inside].any(axis=0)).any(axis=1)
        return taught

    def rows(self, chosen: np.ndarray) -> "Labels":
        return Labels(self.task, self.truth[chosen], self.folds[chosen])

    def mean_loss(self, logits: torch.Tensor, validating: np.ndarray) -> torch.Tensor:
        weights = torch.tensor(self.task.clip_weights(self.truth) * validating)
        losses = self.task.losses(logits, torch.tensor(self.truth).float())
        return losses @ weights / weights.sum().clamp(min=1e-9)


@dataclass(frozen=True)
class Classifier:
    """`linear` gives calibrated logits. `held_out` has each clip's from the other folds' fit."""

    linear: Linear
    block_weights: dict[str, float]
    held_out: np.ndarray
    loss_curve: list[float]


def fit_classifier(blocks: Blocks, first_weights: dict[str, float], labels: Labels) -> Classifier:
    """A larger weight means less shrinkage, so the search also tunes the ridge penalty."""
    standardised = {name: Standardised(blocks[name]) for name in first_weights}
    rows = np.sort(np.random.default_rng(0).permutation(len(labels.truth))[:_SEARCH_CLIPS])
    kernels = torch.stack([block.kernel(rows) for block in standardised.values()])
    found, curve = _search(kernels, torch.tensor([*first_weights.values()]), labels.rows(rows))
    block_weights = dict(zip(first_weights, found.tolist(), strict=True))
    task, truth = labels.task, labels.truth
    linear, held_out = fit_ridge(
        standardised,
        block_weights,
        task.regression_targets(truth),
        task.clip_weights(truth),
        labels.folds,
    )
    slope, shift = calibration(held_out, labels)
    return Classifier(linear.scaled(slope, shift), block_weights, slope * held_out + shift, curve)


def calibration(held_out: np.ndarray, labels: Labels) -> tuple[float, float]:
    """The slope and shift that make held-out outputs into the logits of honest probabilities."""
    curve, outputs, validating = _Calibration(), torch.tensor(held_out), labels.validating
    optimiser = torch.optim.LBFGS(curve.parameters(), line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = labels.mean_loss(curve(outputs), validating) + curve.penalty() / len(outputs)
        value.backward()
        return value

    optimiser.step(loss)
    slope = curve.log_slope.exp().item()
    return slope, -slope * curve.middle.item()


class _Calibration(torch.nn.Module):
    _USUAL_LOG_SLOPE, _USUAL_MIDDLE = 2.0, 0.5

    def __init__(self) -> None:
        super().__init__()
        self.log_slope = torch.nn.Parameter(torch.tensor(self._USUAL_LOG_SLOPE))
        self.middle = torch.nn.Parameter(torch.tensor(self._USUAL_MIDDLE))

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.log_slope.exp() * (outputs - self.middle)

    def penalty(self) -> torch.Tensor:
        return (self.log_slope - self._USUAL_LOG_SLOPE) ** 2 + (
            self.middle - self._USUAL_MIDDLE
        ) ** 2


def _search(
    kernels: torch.Tensor, first_weights: torch.Tensor, labels: Labels
) -> tuple[torch.Tensor, list[float]]:
    targets = torch.tensor(labels.task.regression_targets(labels.truth))
    clip_weights = torch.tensor(labels.task.clip_weights(labels.truth))
    validating = labels.validating
    moves, curve = torch.zeros(len(kernels), requires_grad=True), _Calibration()
    optimiser = torch.optim.Adam(
        [
            {"params": [moves], "lr": 0.2},
            {"params": [curve.log_slope], "lr": 0.1},
            {"params": [curve.middle], "lr": 0.02},
        ],
        betas=(0.6, 0.95),
    )
    losses = []
    for _ in range(_SEARCH_STEPS):
        kernel = torch.tensordot(first_weights * moves.exp(), kernels, 1)
        held_out = held_out_predictions(kernel, targets, clip_weights, labels.folds)
        loss = labels.mean_loss(curve(held_out), validating)
        penalty = (moves / _WEIGHT_SPREAD).square().sum() / 2 + curve.penalty()
        optimiser.zero_grad()
        (loss + penalty / max(1, validating.sum())).backward()
        optimiser.step()
        losses.append(loss.item())
    return first_weights * moves.detach().exp(), losses
