"""Draws pieces of the recordings, alters them at random, and lays them end to end."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kinesight.sampling.flow import DIRECTIONS
from kinesight.sampling.snippets import HISTOGRAMS_SHAPE, MOMENT_SNIPPETS
from kinesight_trainer.temporal.footage import Footage
from kinesight_trainer.temporal.network import PATCHES_HW, patches

BATCH_SNIPPETS = 768
_PIECE_SNIPPETS = 72
# Some pieces are as short as a cut clip, so that the model can name one of those too.
_SHORT_SHARE, _SHORT_SNIPPETS = 0.3, (5, 24)
# In natural logarithms.
_MOST_SPEED_CHANGE, _MOST_GAIN_CHANGE = 0.6, 0.3
# The most cells, down and across, by which a piece is shifted. Some are moved much further.
_NEAR_CELLS, _FAR_CELLS, _FAR_SHARE = (1, 1), (3, 6), 0.3
# Most pieces have a part of the picture hidden, so that no one place decides.
_HIDDEN_PATCHES, _HIDING_SHARE = (2, 3), 0.6
# Some pieces lack the edges in brightness or the appearance, so that motion has to be learned.
_NO_EDGES_SHARE, _NO_APPEARANCE_SHARE = 0.3, 0.5


@dataclass(frozen=True)
class Piece:
    video: int
    snippets: np.ndarray
    speed: float


@dataclass(frozen=True)
class Batch:
    """A row for each snippet. `pieces` has the number of the piece that it belongs to."""

    patches: Tensor
    appearance: Tensor
    pieces: Tensor
    is_in_place: Tensor
    truth: Tensor
    weights: Tensor


class Batches:
    def __init__(self, footage: Footage, random: np.random.Generator) -> None:
        self._footage, self._random = footage, random
        self._mean, self._spread = (
            torch.tensor(footage.constants[f"histogram_{name}"]) for name in ("mean", "spread")
        )
        self._usual_appearances = [rows.mean(axis=0) for rows in footage.appearances]
        self._starts = np.cumsum([0, *(len(each.weights) for each in footage.targets)])
        self.class_weights = np.sum([each.weights @ each.truth for each in footage.targets], axis=0)
        # Half of the pieces lie round a snippet of any kind, and half round one of a class that is
        # drawn first. So rare events are seen often, however long the recordings.
        rarity = self.class_weights.sum() / np.maximum(self.class_weights, 1e-9)
        rarity /= np.count_nonzero(self.class_weights)
        chances = [each.weights * (1 + each.truth @ rarity) for each in footage.targets]
        self._cumulative = np.concatenate(chances).cumsum(dtype=float)

    def draw(self) -> list[Piece]:
        """Pieces that fill one batch."""
        random, pieces, room = self._random, [], BATCH_SNIPPETS
        while room:
            drawn = np.searchsorted(self._cumulative, (1 - random.random()) * self._cumulative[-1])
            video = int(np.searchsorted(self._starts, drawn, "right")) - 1
            count = len(self._footage.targets[video].weights)
            is_short = random.random() < _SHORT_SHARE
            speed = float(np.exp(random.uniform(-_MOST_SPEED_CHANGE, _MOST_SPEED_CHANGE)))
            length = int(random.integers(*_SHORT_SNIPPETS)) if is_short else _PIECE_SNIPPETS
            length = max(1, min(length, room, int(count / speed)))
            first = drawn - self._starts[video] - random.random() * (length - 1) * speed
            first = np.clip(first, 0, max(0, count - length * speed))
            pieces.append(Piece(video, (first + np.arange(length) * speed).astype(int), speed))
            room -= length
        return pieces

    def truth(self, pieces: list[Piece]) -> tuple[np.ndarray, np.ndarray]:
        targets = self._footage.targets
        truth = np.concatenate([targets[p.video].truth[p.snippets] for p in pieces])
        return truth, np.concatenate([targets[p.video].weights[p.snippets] for p in pieces])

    def load(self, pieces: list[Piece]) -> Batch:
        lengths = [len(piece.snippets) for piece in pieces]
        cells = torch.empty(BATCH_SNIPPETS, *PATCHES_HW, 2, 2, HISTOGRAMS_SHAPE[2])
        is_near = self._random.random(len(pieces)) >= _FAR_SHARE
        for piece, rows, near in zip(pieces, cells.split(lengths), is_near, strict=True):
            self._fill(rows, piece, np.array(_NEAR_CELLS if near else _FAR_CELLS))
        numbers = torch.arange(len(pieces)).repeat_interleave(torch.tensor(lengths))
        appearance = torch.tensor(np.concatenate([*map(self._appearance, pieces)]))
        truth, weights = map(torch.tensor, self.truth(pieces))
        return Batch(
            cells, appearance, numbers, torch.tensor(is_near)[numbers, None], truth.float(), weights
        )

    def standardised(self, histograms: np.ndarray) -> Tensor:
        return (patches(torch.tensor(histograms)).contiguous() - self._mean) / self._spread

    def _fill(self, rows: Tensor, piece: Piece, most_shift: np.ndarray) -> None:
        """Shifted and scaled. It is never mirrored, as left and right can be the classes."""
        random, (height, width, channels) = self._random, HISTOGRAMS_SHAPE
        down, across = random.integers(-most_shift, most_shift + 1)
        row_numbers = np.clip(np.arange(height) + down, 0, height - 1)
        columns = np.clip(np.arange(width) + across, 0, width - 1)
        order = patches(torch.tensor(row_numbers[:, None] * width + columns)[None]).ravel()
        cells = torch.from_numpy(self._footage.histograms(piece.video, piece.snippets))
        rows.copy_(cells.flatten(1, 2).index_select(1, order).view(rows.shape))
        motion_gain, light_gain = np.exp(random.uniform(-_MOST_GAIN_CHANGE, _MOST_GAIN_CHANGE, 2))
        gains = torch.full((channels,), float(piece.speed * motion_gain) ** 0.5)
        gains[-DIRECTIONS:] = float(light_gain)
        torch.addcmul(-self._mean / self._spread, rows, gains / self._spread, out=rows)
        if random.random() < _NO_EDGES_SHARE:
            rows[..., -DIRECTIONS:] = 0
        if random.random() < _HIDING_SHARE:
            top, left = random.integers(np.subtract(PATCHES_HW, _HIDDEN_PATCHES) + 1)
            rows[:, top : top + _HIDDEN_PATCHES[0], left : left + _HIDDEN_PATCHES[1]] = 0

    def _appearance(self, piece: Piece) -> np.ndarray:
        """Set in another recording's scene or left out, so that no scene stands for a class."""
        usual, random = self._usual_appearances, self._random
        rows = self._footage.appearances[piece.video][piece.snippets // MOMENT_SNIPPETS]
        rows = rows - usual[piece.video] + usual[random.integers(len(usual))]
        return rows * np.float32(random.random() >= _NO_APPEARANCE_SHARE)
