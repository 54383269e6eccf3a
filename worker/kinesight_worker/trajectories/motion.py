"""Optical flow between two frames, with and without the camera's share."""

from dataclasses import dataclass

import cv2
import numpy as np

from kinesight_worker.trajectories.camera import fit_camera, without_camera
from kinesight_worker.trajectories.filters import halve
from kinesight_worker.trajectories.flow import SMALLEST_SIDE, dense_flow
from kinesight_worker.trajectories.scales import FLOW_STRIDE


@dataclass(frozen=True)
class Motion:
    """Flows are (2, height // 2, width // 2) float32: x then y, in full-size pixels."""

    raw: np.ndarray
    compensated: np.ndarray
    camera: np.ndarray  # A 3 x 3 homography between full-size pixels.

    def compensated_magnitude(self) -> np.ndarray:
        return cv2.magnitude(self.compensated[0], self.compensated[1])


class FlowEstimator:
    """Gives the `Motion` between uint8 grey frames of one size."""

    def __init__(self, size_wh: tuple[int, int]) -> None:
        self._shape = size_wh[1], size_wh[0]

    def __call__(
        self, previous_grey: np.ndarray, grey: np.ndarray, person_boxes: np.ndarray | None = None
    ) -> Motion:
        """Points inside `person_boxes`, (N, 4) xyxy fractions, are left out of the camera fit."""
        if not previous_grey.shape == grey.shape == self._shape:
            raise ValueError(
                f"Frames of {previous_grey.shape} and {grey.shape} are not {self._shape}."
            )
        if min(grey.shape) < FLOW_STRIDE * SMALLEST_SIDE:
            still = np.zeros((2, *(max(1, side // FLOW_STRIDE) for side in grey.shape)), np.float32)
            return Motion(still, still, np.eye(3, dtype=np.float32))
        before = halve(previous_grey)
        raw = dense_flow(before, halve(grey))
        raw *= FLOW_STRIDE
        camera = fit_camera(before.astype(np.uint8), raw, person_boxes).astype(np.float32)
        return Motion(raw, without_camera(raw, camera), camera)
