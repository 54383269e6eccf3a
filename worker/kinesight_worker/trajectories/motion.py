"""Optical flow between two frames, with and without the camera's share."""

from dataclasses import dataclass

import cv2
import numpy as np

from kinesight_worker.trajectories.camera import fit_camera, without_camera
from kinesight_worker.trajectories.flow import dense_flow
from kinesight_worker.trajectories.scales import flow_size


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
        self._flow_size = flow_size(size_wh)

    def __call__(
        self, previous_grey: np.ndarray, grey: np.ndarray, person_boxes: np.ndarray | None = None
    ) -> Motion:
        """Points inside `person_boxes`, (N, 4) xyxy fractions, are left out of the camera fit."""
        before, after = (cv2.resize(g, self._flow_size) for g in (previous_grey, grey))
        raw = dense_flow(before, after)
        camera = fit_camera(before, raw, person_boxes).astype(np.float32)
        return Motion(raw, without_camera(raw, camera), camera)
