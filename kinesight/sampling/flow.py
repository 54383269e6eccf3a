"""The motion pathway's input: coarse optical flow, less the camera's, and brightness."""

from typing import Literal

import cv2
import numpy as np

from kinesight.specs.base import Spec

FLOW_WH = (96, 72)
GRID_WH = (48, 36)
# Flow is summed up as histograms of so many directions, in so many cells.
DIRECTIONS = 8
CELLS_WH = (16, 12)

_ROWS, _COLUMNS = np.mgrid[-1 : 1 : GRID_WH[1] * 1j, -1 : 1 : GRID_WH[0] * 1j]
_AFFINE = np.dstack([np.ones_like(_ROWS), _COLUMNS, _ROWS]).astype(np.float32)
_SPARSE = np.s_[..., 1::3, 1::3, :]
# In frame widths a second. Flow further than this from the camera's hardly counts in its fit.
_CAMERA_TOLERANCE = 0.006


class MotionSpec(Spec):
    """Names the stored motion input. It has no settings, as backbones choose their view by it."""

    name: Literal["motion"] = "motion"
    version: Literal[2, 3] = 3


class CoarseFlow:
    """Keeps buffers between calls, so it must not be shared between threads."""

    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(0)
        self._search.setGradientDescentIterations(6)

    def __call__(self, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
        """(36, 48, 3): velocity x and y in frame widths a second, and brightness in [0, 1]."""
        flow = self._search.calc(before, after, None)  # type: ignore[call-overload]
        velocity = _halve(flow) / np.float32(FLOW_WH[0] * seconds)
        return np.dstack([velocity, _halve(before) / np.float32(255)])


def at_rest(grey: np.ndarray) -> np.ndarray:
    """The step of a picture in which nothing moves."""
    return np.dstack([np.zeros((*GRID_WH[::-1], 2), np.float32), _halve(grey) / np.float32(255)])


def without_camera(steps: np.ndarray) -> np.ndarray:
    """Steps (N, 36, 48, 3), each less the pan, zoom and roll that most of its picture shares."""
    basis = _AFFINE[_SPARSE].reshape(-1, 3)
    velocity = steps[_SPARSE][..., :2].reshape(len(steps), -1, 2)
    misfit = velocity - np.median(velocity, axis=1, keepdims=True)
    for _ in range(3):
        weighted = basis.T / (np.square(misfit).sum(axis=2) + _CAMERA_TOLERANCE**2)[:, None]
        camera = np.linalg.solve(weighted @ basis, weighted @ velocity)
        misfit = velocity - basis @ camera
    camera = np.pad(camera, ((0, 0), (0, 0), (0, 1)))
    return steps - (_AFFINE.reshape(-1, 3) @ camera).reshape(steps.shape)


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, GRID_WH, interpolation=cv2.INTER_AREA)
