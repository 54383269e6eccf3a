"""The motion pathway's input: coarse optical flow and brightness."""

from typing import Literal

import cv2
import numpy as np

from kinesight.specs import Spec

GRID_WH = (64, 48)


class MotionSpec(Spec):
    """A clip is watched in `runs` stretches of `run_steps` ticks, or whole if it is shorter."""

    name: Literal["motion"] = "motion"
    flow_wh: tuple[int, int] = (128, 96)
    runs: int = 4
    run_steps: int = 12


class CoarseFlow:
    """Keeps buffers between calls, so one thread only."""

    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(0)
        self._search.setGradientDescentIterations(8)

    def __call__(self, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
        """(48, 64, 3): velocity x and y in frame widths a second, and brightness in [0, 1]."""
        flow = self._search.calc(before, after, None)  # type: ignore[call-overload]
        velocity = _shrink(flow) / (before.shape[1] * seconds)
        return np.dstack([velocity, _shrink(before) / np.float32(255)])


def _shrink(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, GRID_WH, interpolation=cv2.INTER_AREA)
