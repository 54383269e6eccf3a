"""Pixel scaling, inside each exported backbone so that it travels with the weights."""

from collections.abc import Sequence

import numpy as np
import torch

from kinesight.specs.backbones import BackboneSpec

# The mean and deviation of its pictures, by channel.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Normalise(torch.nn.Module):
    """(clips, frames, height, width, 3) uint8 to (clips * frames, 3, height, width) float."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(deviation)[:, None, None])

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.flatten(0, 1).permute(0, 3, 1, 2).float() - self.mean) / self.deviation


def example_pixels(spec: BackboneSpec) -> dict[str, np.ndarray]:
    width, height = spec.size_wh
    return {"pixels": np.zeros((1, spec.frames, height, width, 3), np.uint8)}
