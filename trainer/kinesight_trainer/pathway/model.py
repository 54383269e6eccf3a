"""The motion pathway: from coarse flow to one vector per clip.

Fixed filters histogram the flow in 16 by 12 cells. Three trained convolutions then hallucinate, for
each cell and moment, whether a trajectory passes there and what its descriptor is. Those codes are
pooled into a Fisher vector, as real trajectories would be. Nothing is tracked.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize, pad

from kinesight.arrays import Arrays
from kinesight.descriptors.mirror import X_REVERSED, Y_REVERSED
from kinesight.sampling.flow import CELLS_WH, DIRECTIONS
from kinesight.sampling.snippets import FIELDS

CODE_SIZE = 64
MIXTURE_SIZE = 64
# A slice is this many steps long, and one starts at every second step.
SLICE_STEPS = 6

_SLICE_CHANNELS = SLICE_STEPS // 2 * FIELDS * (DIRECTIONS + 1)
_HIDDEN = 64
# Brings velocity and brightness to one scale, on which _QUIET is the level of noise.
_INPUT_SCALE = (8.5, 8.5, 8.0)
_QUIET = 0.01
_MIRRORED_CHANNELS = [
    field * DIRECTIONS + direction
    for field, order in enumerate((X_REVERSED, Y_REVERSED, X_REVERSED, X_REVERSED))
    for direction in order
]
# Codes are pooled by their presence to this power, which leaves out what hardly moves.
_PRESENCE_POWER = 3


def histograms(steps: Tensor) -> Tensor:
    """Steps (runs, length, 36, 48, 3) to (runs * length / 2, 32, 12, 16), two steps to a map.

    Eight directions each of flow, of the edges in its two components, and of edges in brightness.
    """
    maps = steps.float().flatten(0, 1).permute(0, 3, 1, 2)
    maps = maps * torch.tensor(_INPUT_SCALE)[:, None, None]
    padded = pad(maps, (1, 1, 1, 1), mode="replicate")
    x = torch.cat([maps[:, :1], padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]], dim=1)
    y = torch.cat([maps[:, 1:2], padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]], dim=1)
    fields = torch.cat([x, y, (x * x + y * y).sqrt()], dim=1)
    cells = avg_pool2d(nn.functional.conv2d(fields, _direction_filters()).relu(), 3)
    return cells.reshape(-1, 2, FIELDS * DIRECTIONS, CELLS_WH[1], CELLS_WH[0]).mean(dim=1)


def _direction_filters() -> Tensor:
    """Each gives a vector's length when it points that way, falling to 0 at the next direction."""
    angles = torch.arange(DIRECTIONS) * 2 * torch.pi / DIRECTIONS
    edge = angles[1].cos()
    taps = torch.stack([angles.cos(), angles.sin(), -edge.expand(DIRECTIONS)], dim=1) / (1 - edge)
    return torch.einsum("dt,fg->fdtg", taps, torch.eye(FIELDS)).reshape(-1, 3 * FIELDS, 1, 1)


def mirrored(cells: Tensor) -> Tensor:
    """The histograms of the mirror image."""
    return cells[:, _MIRRORED_CHANNELS].flip(3)


def slices(cells: Tensor, runs: int, coarseness: int = 1) -> Tensor:
    """Histograms to (slices, 108, rows, columns): contrast and strength over six steps."""
    if coarseness > 1:
        cells = avg_pool2d(cells, coarseness)
    columns, rows = (side // coarseness for side in CELLS_WH)
    by_field = cells.reshape(-1, FIELDS, DIRECTIONS, rows, columns)
    strength = avg_pool2d(by_field.mean(dim=2), 3, 1, 1, count_include_pad=False) + _QUIET
    contrast = ((by_field + _QUIET) / strength[:, :, None]).sqrt().flatten(1, 2)
    maps = torch.cat([contrast - 0.9, strength.log() / 2 + 1.25], dim=1)
    maps = maps.reshape(runs, -1, FIELDS * (DIRECTIONS + 1), rows, columns)
    return torch.cat([maps[:, :-2], maps[:, 1:-1], maps[:, 2:]], dim=2).flatten(0, 1)


def mirrored_slices(slices: Tensor) -> Tensor:
    maps = slices.unflatten(1, (SLICE_STEPS // 2, -1))
    strengths = range(len(_MIRRORED_CHANNELS), maps.shape[2])
    return maps[:, :, [*_MIRRORED_CHANNELS, *strengths]].flatten(1, 2).flip(3)


class LocalCoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Sequential(
            nn.Conv2d(_SLICE_CHANNELS, 48, 1), nn.Conv2d(48, _HIDDEN, 3, padding=1)
        )
        self.far = nn.Sequential(
            nn.ReLU(), nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=2, dilation=2), nn.ReLU()
        )
        self.out = nn.Conv2d(2 * _HIDDEN, CODE_SIZE + 1, 1)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """Codes (slices, cells, 64), and the logit (slices, cells) of a trajectory being there."""
        near = self.near(slices)
        outputs = self.out(torch.cat([near, self.far(near)], dim=1)).flatten(2).transpose(1, 2)
        return outputs[..., :-1], outputs[..., -1]


class MotionPathway(nn.Module):
    def __init__(self, coder: LocalCoder, codebook: Arrays) -> None:
        super().__init__()
        self.coder = coder
        self.codebook = {name: torch.tensor(array) for name, array in codebook.items()}

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """One clip's steps to a vector (1, 8192), and the same for its mirror image."""
        cells, runs = histograms(steps), steps.shape[0]
        return self._vector(cells, runs), self._vector(mirrored(cells), runs)

    def _vector(self, cells: Tensor, runs: int) -> Tensor:
        codes, weights = [], []
        # Coarse cells see large and fast movements as fine cells see small ones.
        for coarseness in (1, 2):
            code, presence = self.coder(slices(cells, runs, coarseness))
            codes.append(code.flatten(0, 1))
            shares = presence.sigmoid() ** _PRESENCE_POWER
            # A moment in which everything moves counts little more than one with a small motion.
            weights.append((shares * (coarseness / (1 + shares.sum(1, True))).sqrt()).flatten())
        return self._fisher_vector(torch.cat(codes), torch.cat(weights))

    def _fisher_vector(self, codes: Tensor, weights: Tensor) -> Tensor:
        """`kinesight.descriptors.fisher_vectors` in operations that export, then signed roots."""
        book = self.codebook
        means, deviations = book["means"], book["deviations"]
        rows = (codes - book["mean"]) @ book["components"].T
        powers = torch.cat([rows, rows * rows], dim=1)
        slopes = (
            torch.cat([means, torch.full_like(means, -0.5)], dim=1) / deviations.repeat(1, 2) ** 2
        )
        offsets = book["priors"].log() - (deviations.log() + (means / deviations) ** 2 / 2).sum(1)
        log_joint = powers @ slopes.T + offsets
        # Posteriors too small to matter would be subnormal numbers, which multiply very slowly.
        log_odds = (log_joint - log_joint.amax(dim=1, keepdim=True)).clamp(min=-30)
        shares = log_odds.softmax(dim=1) * (weights[:, None] + 1e-6)
        mass = shares.sum(dim=0)[:, None]
        sums, squares = (shares.T @ powers).split(CODE_SIZE, dim=1)
        first = (sums - mass * means) / deviations
        second = ((squares - 2 * means * sums + mass * means**2) / deviations**2 - mass) / 2**0.5
        vector = (torch.stack([first, second]) / book["priors"].sqrt()[:, None]).reshape(1, -1)
        return normalize(vector.sign() * vector.abs().sqrt())
