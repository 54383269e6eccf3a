"""Where two grey pictures of one scene differ by more than exposure and noise explain."""

import cv2
import numpy as np

from kinesight.video import Frame

_LEAST_CHANGE = 6  # grey levels
_NOISE_MULTIPLE = 8  # of the median change: over five standard deviations of sensor noise
# A burnt-in clock lies this near the top or the bottom, in a line no higher than this.
CAPTION_MARGIN, CAPTION_HEIGHT = 0.15, 0.08


def softened(frame: Frame, size_wh: tuple[int, int]) -> np.ndarray:
    """(height, width) float32: the frame in grey, with little noise left."""
    return cv2.blur(frame.grey(size_wh).astype(np.float32), (3, 3))


def change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    gain = (cv2.mean(after)[0] + 1) / (cv2.mean(before)[0] + 1)
    difference = cv2.scaleAdd(before, -gain, after)
    return cv2.absdiff(difference, _median(difference))  # type: ignore[call-overload]


def noise_level(difference: np.ndarray, gain: float = 1) -> float:
    """The change above which something has surely moved, in pictures that would need this gain."""
    least = max(_LEAST_CHANGE / gain**0.5, _NOISE_MULTIPLE * _median(difference))
    # When the whole picture moves, the median is motion and not noise.
    return min(least, 3 * _LEAST_CHANGE)


def _median(picture: np.ndarray) -> float:
    step = max(4, len(picture) // 30)
    return float(np.median(picture[::step, ::step]))
