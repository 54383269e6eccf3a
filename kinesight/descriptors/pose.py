"""Person keypoints as heatmaps coloured by time."""

import numpy as np

from kinesight.descriptors.blocks import EPSILON, rbf_map

_COLOURS = 3


def pose_heatmaps(keypoints: np.ndarray, times: np.ndarray, side: int = 32) -> np.ndarray:
    """(joints, 3, side, side): where each joint was early, midway and late in the clip.

    `keypoints` (N, joints, 3) hold x, y and confidence, and `times` (N,) their places in the
    clip, all in [0, 1]. Each joint's maps are scaled together to a peak of 1.
    """
    keypoints = np.asarray(keypoints, np.float32)
    across, down = (rbf_map(keypoints[..., axis], side, 1.5 / side) for axis in (0, 1))
    colours = 1 - np.abs(np.asarray(times)[:, None] * (_COLOURS - 1) - np.arange(_COLOURS))
    shares = keypoints[..., 2, None] * colours.clip(0)[:, None].astype(np.float32)
    maps = np.einsum("njc,njy,njx->jcyx", shares, down, across, optimize=True)
    return maps / (maps.max(axis=(1, 2, 3), keepdims=True) + EPSILON)
