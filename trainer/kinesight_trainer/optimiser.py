"""Trains the small networks with Muon: momentum whose every direction is given the same size.

torch's own Muon works in bfloat16, which is very slow on CPUs that lack it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_CURVE_POINTS = 20
_MOMENTUM = 0.9
# Of the Newton-Schulz iteration, as Jordan and others chose them.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.775, 2.0315), 4


class Optimiser:
    """Muon takes the matrices of the `inner` layers, and AdamW all the rest."""

    def __init__(
        self, networks: nn.Module, inner: list[nn.Module], updates: int, weight_decay: float
    ) -> None:
        hidden = [weights for part in inner for weights in part.parameters() if weights.ndim > 1]
        rest = [each for each in networks.parameters() if not any(each is x for x in hidden)]
        self._networks = networks
        self._optimisers = [
            Muon(hidden, 0.02, weight_decay),
            torch.optim.AdamW(rest, 4e-3, weight_decay=weight_decay, fused=True),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda done: _rate_share(done / updates))
            for each in self._optimisers
        ]
        self._history: dict[str, list[float]] = {}

    def step(self, loss: Tensor, parts: dict[str, Tensor]) -> None:
        """The `parts` of the loss go into the learning curves."""
        self._networks.zero_grad()
        loss.backward()
        for optimiser, schedule in zip(self._optimisers, self._schedules, strict=True):
            optimiser.step()
            schedule.step()
        for name, value in parts.items():
            self._history.setdefault(name, []).append(value.item())

    def curves(self) -> dict[str, list[float]]:
        return {
            name: [float(part.mean()) for part in np.array_split(values, _CURVE_POINTS)]
            for name, values in self._history.items()
        }


def _rate_share(progress: float) -> float:
    """The learning rate rises for a tenth of the time, and then falls to nothing."""
    return min(0.04 + progress / 0.1, (1 - progress) / 0.9)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - _MOMENTUM)
                update = orthogonalised(weights.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(update.reshape(weights.shape), alpha=group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    a, b, c = _COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
