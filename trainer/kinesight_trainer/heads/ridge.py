"""Least squares on weighted blocks of features, and its exact cross-validation."""

from dataclasses import dataclass

import numpy as np
import torch

Blocks = dict[str, np.ndarray]

NEVER_HELD_OUT = -1
_CLIPS_AT_ONCE = 1024
_CLIPS_PER_SHARD = 4000


@dataclass(frozen=True)
class Linear:
    """`bias + sum(block @ weights[name])`."""

    weights: dict[str, np.ndarray]
    bias: np.ndarray

    def scaled(self, slope: float, shift: np.ndarray) -> "Linear":
        weights = {name: slope * weights for name, weights in self.weights.items()}
        return Linear(weights, slope * self.bias + shift)


class Standardised:
    """A block about its mean, with a mean squared length of 1, made a few rows at a time."""

    def __init__(self, block: np.ndarray) -> None:
        self._block = block
        self.mean = torch.tensor(block.mean(axis=0, dtype=np.float32))
        self.scale = 1.0
        energy = sum(float(self[rows].square().sum()) for rows in _batches(len(block)))
        self.scale = 1 / np.sqrt(energy / len(block) + 1e-6)

    def __getitem__(self, rows: slice | np.ndarray) -> torch.Tensor:
        return (torch.tensor(self._block[rows]).float() - self.mean).mul_(self.scale)

    def kernel(self, rows: np.ndarray) -> torch.Tensor:
        chosen = self[rows]
        return chosen @ chosen.T


def joint_kernel(
    blocks: dict[str, Standardised], block_weights: dict[str, float], rows: np.ndarray
) -> torch.Tensor:
    kernel = torch.zeros(len(rows), len(rows))
    for name, block in blocks.items():
        kernel.add_(block.kernel(rows), alpha=block_weights[name])
    return kernel


def penalised(kernel: torch.Tensor, clip_weights: torch.Tensor) -> torch.Tensor:
    """The matrix that maps duals to targets. The added constant is the intercept."""
    return kernel + 1 + (1 / clip_weights).diag()


def held_out_predictions(
    kernel: torch.Tensor, targets: torch.Tensor, clip_weights: torch.Tensor, folds: np.ndarray
) -> torch.Tensor:
    """For each clip, the prediction of the ridge regression that was fitted without its fold.

    It can be differentiated by the kernel. Rows that are never held out are zero.
    """
    return _solve(kernel, targets, clip_weights, folds)[1]


def fit_ridge(
    blocks: dict[str, Standardised],
    block_weights: dict[str, float],
    targets: np.ndarray,
    clip_weights: np.ndarray,
    folds: np.ndarray,
    rows: np.ndarray | None = None,
) -> tuple[Linear, np.ndarray]:
    """The regression as weights on the raw blocks, and its held-out predictions.

    The targets belong to these `rows` of the blocks, by default the first. Large sets are solved
    in random shards and averaged, which keeps time linear in their size.
    """
    shards = -(-len(targets) // _CLIPS_PER_SHARD)
    held_out = np.zeros_like(targets)
    weights = {
        name: torch.zeros(len(block.mean), targets.shape[1]) for name, block in blocks.items()
    }
    bias = torch.zeros(targets.shape[1])
    for shard in np.array_split(np.random.default_rng(0).permutation(len(targets)), shards):
        clips = shard if rows is None else rows[shard]
        kernel = joint_kernel(blocks, block_weights, clips)
        # Averaging removes variance, so each shard is shrunk only as much as the whole would be.
        trust = torch.tensor(clip_weights[shard]) * shards
        duals, held_out[shard] = _solve(kernel, torch.tensor(targets[shard]), trust, folds[shard])
        bias += duals.sum(dim=0) / shards
        for name, block in blocks.items():
            weights[name] += block[clips].T @ duals * (block_weights[name] * block.scale / shards)
    for name, block in blocks.items():
        bias -= block.mean @ weights[name]
    return Linear({name: each.numpy() for name, each in weights.items()}, bias.numpy()), held_out


def _solve(
    kernel: torch.Tensor, targets: torch.Tensor, clip_weights: torch.Tensor, folds: np.ndarray
) -> tuple[torch.Tensor, torch.Tensor]:
    """One inverse gives the duals and serves every fold."""
    inverse = torch.linalg.inv(penalised(kernel, clip_weights))
    duals = inverse @ targets
    predictions = torch.zeros_like(targets)
    for fold in set(folds.tolist()) - {NEVER_HELD_OUT}:
        rows = torch.tensor(np.flatnonzero(folds == fold))
        errors = torch.linalg.solve(inverse[rows[:, None], rows], duals[rows])
        predictions[rows] = targets[rows] - errors
    return duals, predictions


def _batches(count: int) -> list[slice]:
    return [slice(at, min(count, at + _CLIPS_AT_ONCE)) for at in range(0, count, _CLIPS_AT_ONCE)]
