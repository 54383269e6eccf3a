"""The default network's inputs that need no teacher: the paper's HAF, in blocks."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

PROBE_BLOCK = "appearance"


@dataclass(frozen=True)
class Block:
    """`compute` takes the outputs of the backbone and the motion pathway, by name.

    The search for the block's weight starts at `first_weight`, and with few clips stays near it.
    `predicts` is the kind of teacher whose descriptor is hallucinated from the block.
    """

    description: str
    compute: Callable[[dict[str, Tensor]], Tensor]
    first_weight: float
    predicts: Literal["appearance", "flow", "trajectories"] | None = None
    is_normalised: bool = True


def _by_frame(inputs: dict[str, Tensor]) -> Tensor:
    frames = inputs.get("layers", inputs["frames"])
    if frames.shape[1] == 1:
        raise KeyError("one frame has no order")
    return frames


def _change(inputs: dict[str, Tensor]) -> Tensor:
    """Exactly 0 where one frame stands in for all, or rounding errors would be normalised."""
    frames = _by_frame(inputs)
    return (frames - frames[:, :1]).std(dim=1)


def _trend(inputs: dict[str, Tensor]) -> Tensor:
    frames = normalize(_by_frame(inputs), dim=2)
    return (frames * torch.linspace(-1, 1, int(frames.shape[1]))[:, None]).sum(dim=1)


def _of_clip(rows: Tensor) -> Tensor:
    return rows.mean(dim=1) if rows.ndim == 3 else rows


BLOCKS = {
    PROBE_BLOCK: Block(
        "the backbone's view of the frames", lambda x: x["frames"].mean(dim=1), 1.0, "appearance"
    ),
    "layers": Block(
        "the backbone's inner layers", lambda x: x["layers"].mean(dim=1), 0.1, "appearance"
    ),
    "sequence": Block("the frames in their order", lambda x: _by_frame(x).flatten(1), 1.2),
    "change": Block("what differs between the frames", _change, 0.1),
    # How much changes counts here, and not only what.
    "trend": Block("how the end differs from the start", _trend, 0.4, is_normalised=False),
    # These two tell scenes apart as readily as actions, so they must earn their weight.
    "gist": Block("the gist of the scene", lambda x: _of_clip(x["gist"]), 0.3, "appearance"),
    "texture": Block("fine detail", lambda x: _of_clip(x["texture"]), 0.15, "appearance"),
    "motion": Block("the motion pathway", lambda x: x["motion"], 0.15, "flow"),
    # Where left and right are the classes, validation moves this weight back to `motion`.
    "motion_either_way": Block(
        "the motion pathway, left and right alike",
        lambda x: x["motion"] + x["mirrored_motion"],
        1.1,
        "trajectories",
    ),
}


def direct_blocks(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each block that these inputs allow, with a row for each clip."""
    blocks = {}
    for name, block in BLOCKS.items():
        with suppress(KeyError):
            rows = block.compute(inputs)
            blocks[name] = normalize(rows) if block.is_normalised else rows
    return blocks


def first_weights(names: Collection[str]) -> dict[str, float]:
    """With one frame there is no `sequence`, and the block that it extends takes its weight."""
    weights = {name: BLOCKS[name].first_weight for name in names}
    if "sequence" not in names:
        weights["layers" if "layers" in names else PROBE_BLOCK] += BLOCKS["sequence"].first_weight
    return weights
