"""What the further backbones of a late fusion are shown of a clip."""

import cv2
import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.sampling.flow import GRID_WH
from kinesight.specs.backbones import FusedBackbone
from kinesight.video import Frame

# In short sides per 1/30 s: the motion that takes a colour three quarters of the way.
_FAST = 0.02


class FusedSampler(ClipSampler):
    """The main backbone's sampler, which passes each frame on to those of the others."""

    def __init__(self, ticks: range, preset: Preset, views: Views | None = None) -> None:
        super().__init__(ticks, preset.backbone, views)
        self._others = {
            spec: ClipSampler(ticks, spec, views) for spec in preset.fused if spec.input == "rgb"
        }
        self.ticks = sorted(set(self.ticks).union(*(each.ticks for each in self._others.values())))

    def add(self, tick: int, frame: Frame) -> None:
        super().add(tick, frame)
        for other in self._others.values():
            other.add(tick, frame)

    def fused_pixels(self, spec: FusedBackbone) -> np.ndarray:
        """(frames, height, width, 3) uint8."""
        if spec.input == "rgb":
            return self._others[spec].pixels()
        velocities = np.concatenate(self.motion()["steps"])[..., :2].astype(np.float32)
        flows = velocities * (GRID_WH[0] / GRID_WH[1] / (2 * TICKS_PER_SECOND))
        chosen = flows[(2 * np.arange(spec.frames) + 1) * len(flows) // (2 * spec.frames)]
        pictures = (flow_picture(flow.transpose(2, 0, 1)) for flow in chosen)
        return np.stack([cv2.resize(picture, spec.size_wh) for picture in pictures])


def flow_picture(flow: np.ndarray) -> np.ndarray:
    """(2, height, width), in short sides per 1/30 s, to RGB: x, y and speed."""
    x, y, speed = np.tanh(np.stack([*flow, np.hypot(*flow)]) / _FAST)
    return (255 * np.dstack([(x + 1) / 2, (y + 1) / 2, speed])).round().astype(np.uint8)
