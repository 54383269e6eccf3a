"""PredNet: a linear classifier in closed form, with its blocks weighed by cross-validation."""

from dataclasses import dataclass

import numpy as np
import torch

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.ridge import (
    NEVER_HELD_OUT,
    Blocks,
    Linear,
    Standardised,
    fit_ridge,
    held_out_predictions,
    joint_kernel,
)
from kinesight_trainer.heads.self_training import held_out_with_pseudo_labels, with_pseudo_labels

_SEARCH_CLIPS = 1200
_SEARCH_STEPS = 30
_MOST_PSEUDO_LABELS = 1500
# How far, in natural logarithms, a weight is expected to stray from where it starts. With few
# clips the weights therefore stay put, and with many they follow the evidence.
_WEIGHT_SPREAD = 1.0
# Before self-training they stray less, as the few labels say little of what suits the other clips.
_SELF_TRAINING_SPREAD = 0.3


@dataclass(frozen=True)
class Labels:
    """The labelled clips that a model is fitted to, and the folds that validate it."""

    task: Task
    truth: np.ndarray
    folds: np.ndarray

    @property
    def validating(self) -> np.ndarray:
        """The clips that some fold holds out while their class still has training clips."""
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
    """Rows of the blocks beyond the labels' are unlabelled clips.

    A larger weight means less shrinkage, so the search for weights also tunes the ridge penalty.
    """
    standardised = {name: Standardised(blocks[name]) for name in first_weights}
    task, truth = labels.task, labels.truth
    unlabelled = np.arange(len(truth), len(blocks[next(iter(first_weights))]))
    # Self-training helps where labels are few and most clips have none.
    self_trains = task.name == "single" and len(truth) < min(len(unlabelled), _MOST_PSEUDO_LABELS)
    spread = _SELF_TRAINING_SPREAD if self_trains else _WEIGHT_SPREAD
    rows = _sample(np.arange(len(truth)), _SEARCH_CLIPS)
    kernels = torch.stack([block.kernel(rows) for block in standardised.values()])
    found, curve = _search(
        kernels, torch.tensor([*first_weights.values()]), labels.rows(rows), spread
    )
    weights = dict(zip(first_weights, found.tolist(), strict=True))
    targets = task.regression_targets(truth)
    linear, held_out = fit_ridge(
        standardised, weights, targets, task.clip_weights(truth), labels.folds
    )
    if self_trains:
        self_trained = _fit_self_trained(standardised, weights, labels, unlabelled)
        if not _is_clearly_worse(self_trained[1], held_out, labels):
            linear, held_out = self_trained
    slope, shift = calibration(held_out, labels)
    return Classifier(linear.scaled(slope, shift), weights, slope * held_out + shift, curve)


def _fit_self_trained(
    blocks: dict[str, Standardised],
    block_weights: dict[str, float],
    labels: Labels,
    unlabelled: np.ndarray,
) -> tuple[Linear, np.ndarray]:
    rows = np.concatenate([np.arange(len(labels.truth)), _sample(unlabelled, _MOST_PSEUDO_LABELS)])
    kernel = joint_kernel(blocks, block_weights, rows)
    truth = torch.tensor(labels.truth).float()
    clip_weights = torch.tensor(labels.task.clip_weights(labels.truth))
    targets, weights = with_pseudo_labels(kernel, truth, clip_weights)
    no_folds = np.full(len(rows), NEVER_HELD_OUT)
    linear, _ = fit_ridge(blocks, block_weights, targets.numpy(), weights.numpy(), no_folds, rows)
    return linear, held_out_with_pseudo_labels(kernel, truth, clip_weights, labels.folds).numpy()


def _is_clearly_worse(outputs: np.ndarray, rival: np.ndarray, labels: Labels) -> bool:
    """Whether it loses more validation clips than it wins, by over a standard error."""
    clips = np.flatnonzero(labels.validating)
    right, rival_right = (labels.truth[clips, each[clips].argmax(1)] for each in (outputs, rival))
    return rival_right.sum() - right.sum() > np.sqrt((right != rival_right).sum())


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def calibration(held_out: np.ndarray, labels: Labels) -> tuple[float, np.ndarray]:
    """The slope and shift that make held-out outputs into calibrated logits."""
    curve, outputs, validating = (
        _Calibration(labels.truth),
        torch.tensor(held_out),
        labels.validating,
    )
    optimiser = torch.optim.LBFGS(curve.parameters(), line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = labels.mean_loss(curve(outputs), validating) + curve.penalty() / len(outputs)
        value.backward()
        return value

    optimiser.step(loss)
    slope, shift = curve.line()
    return slope.item(), shift.detach().numpy()


class _Calibration(torch.nn.Module):
    """Temperature scaling, with a bias for rare classes, which shrinkage holds back the most."""

    _USUAL = torch.tensor([2.0, 0.5, 0.0])

    def __init__(self, truth: np.ndarray) -> None:
        super().__init__()
        self.log_slope, self.middle, self.lift = (
            torch.nn.Parameter(v.clone()) for v in self._USUAL
        )
        log_counts = torch.tensor(truth.sum(axis=0)).log1p()
        self.rarity = log_counts.mean() - log_counts

    def line(self) -> tuple[torch.Tensor, torch.Tensor]:
        slope = self.log_slope.exp()
        return slope, self.lift * self.rarity - slope * self.middle

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        slope, shift = self.line()
        return slope * outputs + shift

    def penalty(self) -> torch.Tensor:
        return (torch.stack([self.log_slope, self.middle, self.lift]) - self._USUAL).square().sum()


def _search(
    kernels: torch.Tensor, first_weights: torch.Tensor, labels: Labels, spread: float
) -> tuple[torch.Tensor, list[float]]:
    targets = torch.tensor(labels.task.regression_targets(labels.truth))
    clip_weights = torch.tensor(labels.task.clip_weights(labels.truth))
    validating = labels.validating
    moves, curve = torch.zeros(len(kernels), requires_grad=True), _Calibration(labels.truth)
    optimiser = torch.optim.Adam(
        [
            {"params": [moves], "lr": 0.2},
            {"params": [curve.log_slope, curve.lift], "lr": 0.1},
            {"params": [curve.middle], "lr": 0.02},
        ],
        betas=(0.6, 0.95),
    )
    losses = []
    for _ in range(_SEARCH_STEPS):
        kernel = torch.tensordot(first_weights * moves.exp(), kernels, 1)
        held_out = held_out_predictions(kernel, targets, clip_weights, labels.folds)
        loss = labels.mean_loss(curve(held_out), validating)
        penalty = (moves / spread).square().sum() / 2 + curve.penalty()
        optimiser.zero_grad()
        (loss + penalty / max(1, validating.sum())).backward()
        optimiser.step()
        losses.append(loss.item())
    return first_weights * moves.detach().exp(), losses
