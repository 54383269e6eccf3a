"""An encoder of single snippets, and dilated convolutions along time."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, normalize, pad

from kinesight.inference.temporal import LIVE_LOOKAHEAD, REACH
from kinesight.sampling.snippets import HISTOGRAMS_SHAPE, MOMENT_SNIPPETS

APPEARANCE_SIZE = 128
WIDTH = 64
# The encoder first joins cells two by two, and then halves that grid again.
PATCHES_HW = (HISTOGRAMS_SHAPE[0] // 2, HISTOGRAMS_SHAPE[1] // 2)
_PATCH_WIDTH = 48
_PLACES = PATCHES_HW[0] * PATCHES_HW[1] // 4
_DILATIONS = (1, 2, 4, 8, 16)
assert sum(_DILATIONS) == REACH
assert LIVE_LOOKAHEAD in _DILATIONS
_DROPOUT = 0.2


def patches(histograms: Tensor) -> Tensor:
    """(N, 12, 16, 32) to a view (N, 6, 8, 2, 2, 32)."""
    return histograms.unflatten(1, (PATCHES_HW[0], 2)).unflatten(3, (-1, 2)).transpose(2, 3)


def _dropout(values: Tensor, pieces: Tensor | None) -> Tensor:
    """Drops a channel for a whole piece, as neighbouring snippets would make up for single ones."""
    if pieces is None:
        return values
    kept = torch.rand(int(pieces[-1]) + 1, values.shape[1]) > _DROPOUT
    return values * (kept / (1 - _DROPOUT))[pieces]


def _convolution(channels: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(channels, WIDTH, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch = nn.Linear(4 * HISTOGRAMS_SHAPE[2], _PATCH_WIDTH)
        self.halving, self.residual = _convolution(_PATCH_WIDTH, 2), _convolution(WIDTH, 1)
        self.anywhere, self.by_place = nn.Linear(WIDTH, WIDTH), nn.Linear(_PLACES * WIDTH, WIDTH)
        self.appearance = nn.Linear(APPEARANCE_SIZE, WIDTH, bias=False)

    def motion(self, patches: Tensor) -> Tensor:
        """Standardised patches to (N, 3, 4, width). This is the part that the teacher teaches."""
        hidden = self.patch(patches.flatten(3)).relu_().permute(0, 3, 1, 2)
        hidden = self.halving(hidden)
        return (hidden + self.residual(hidden)).permute(0, 2, 3, 1)

    def forward(
        self, motion: Tensor, appearance: Tensor, pieces: Tensor | None, is_in_place: Tensor | float
    ) -> Tensor:
        """Where a piece was moved far from its place, the model has to know it anywhere."""
        return (
            self.anywhere(_dropout(motion.amax(dim=(1, 2)), pieces))
            + self.by_place(_dropout(motion.flatten(1), pieces)) * is_in_place
            + self.appearance(_dropout(appearance, pieces))
        )


class TemporalConvolutions(nn.Module):
    """From (snippets, width) to logits. A `live` one looks only `LIVE_LOOKAHEAD` ahead."""

    def __init__(self, outputs: int, *, live: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _Layer((-2 * d, -d) if live and d != LIVE_LOOKAHEAD else (-d, d)) for d in _DILATIONS
        )
        self.out = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, outputs))

    def forward(self, values: Tensor, pieces: Tensor | None = None) -> Tensor:
        """In training, `pieces` numbers the unrelated stretches that lie end to end."""
        for layer in self.layers:
            values = layer(values, pieces)
        return self.out(values)


class _Layer(nn.Module):
    def __init__(self, offsets: tuple[int, int]) -> None:
        super().__init__()
        self.offsets, self.norm = offsets, nn.LayerNorm(WIDTH)
        self.taps, self.mix = nn.Linear(3 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, values: Tensor, pieces: Tensor | None) -> Tensor:
        taps = [self.norm(values)]
        for offset in self.offsets:
            taps.append(_shifted(taps[0], offset))
            if pieces is not None:
                numbers = pieces[:, None] + 1
                taps[-1] = taps[-1] * (_shifted(numbers, offset) == numbers)
        return values + self.mix(_dropout(self.taps(torch.cat(taps, dim=1)).relu(), pieces))


def _shifted(rows: Tensor, offset: int) -> Tensor:
    """Each row is replaced by the one `offset` later, or by zeros past either end."""
    if offset > 0:
        return pad(rows, (0, 0, 0, offset))[offset:]
    return pad(rows, (0, 0, -offset, 0))[:offset]


class Member(nn.Module):
    """One network of the ensemble."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder().to(memory_format=torch.channels_last)
        self.whole, self.live = (TemporalConvolutions(outputs, live=each) for each in (False, True))


class ServedEncoder(nn.Module):
    """From stored features to `embeddings`: each member's, and last the familiarity."""

    def __init__(self, members: list[Member], constants: dict[str, Tensor]) -> None:
        super().__init__()
        self.members, self.constants = members, constants
        self.registered = nn.ModuleList(members)

    def forward(self, histograms: Tensor, look: Tensor, appearance: Tensor) -> tuple[Tensor]:
        fitted = self.constants
        standard = patches(
            (histograms.float() - fitted["histogram_mean"]) / fitted["histogram_spread"]
        )
        projected = (appearance - fitted["appearance_mean"]) @ fitted["appearance_axes"]
        nearest = (normalize(look) @ fitted["known_looks"].T).amax(dim=1, keepdim=True)
        parts = [m.encoder(m.encoder.motion(standard), projected, None, 1.0) for m in self.members]
        return (torch.cat([*parts, nearest - fitted["least_cosine"]], dim=1),)


class ServedHead(nn.Module):
    """From `embeddings` to the members' mean `scores` and `live_scores`, and `familiarity`."""

    def __init__(self, members: list[Member], classes: int, multi_label: bool) -> None:
        super().__init__()
        self.members, self.classes, self.multi_label = members, classes, multi_label
        self.registered = nn.ModuleList(members)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, ...]:
        rows = []
        for number, member in enumerate(self.members):
            own = embeddings[:, number * WIDTH : (number + 1) * WIDTH]
            logits = torch.stack([member.whole(own), member.live(own)])
            rows.append(logits.sigmoid() if self.multi_label else logits.softmax(dim=2))
        scores = torch.stack(rows).mean(dim=0)[..., : self.classes]
        # One odd picture, as in the middle of a fall, does not make a scene unknown.
        back = 2 * MOMENT_SNIPPETS
        recent = pad(embeddings[None, None, :, -1], (back, 0), value=-1)
        return scores[0], scores[1], max_pool1d(recent, back + 1, 1)[0, 0]
