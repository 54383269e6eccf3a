"""Dense optical flow."""

import cv2
import numpy as np

from kinesight_worker.trajectories.scales import FLOW_STRIDE


def dense_flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    if min(before.shape) < 16:
        return np.zeros((2, *before.shape), np.float32)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchStride(4)
    return np.ascontiguousarray(search.calc(before, after, None).transpose(2, 0, 1)) * FLOW_STRIDE
