"""Optical flow drawn as RGB pictures, for networks that were trained on images."""

import numpy as np

# In short sides per 1/30 s: the motion that takes a colour three quarters of the way.
_FAST = 0.02


def flow_picture(flow: np.ndarray) -> np.ndarray:
    """(2, height, width), in short sides per 1/30 s, to RGB: x, y and speed."""
    x, y, speed = np.tanh(np.stack([*flow, np.hypot(*flow)]) / _FAST)
    return (255 * np.dstack([(x + 1) / 2, (y + 1) / 2, speed])).round().astype(np.uint8)
