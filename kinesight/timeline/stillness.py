"""Tells whether anything moves. A model names some action whatever it sees, even an empty room."""

from collections import deque

import cv2
import numpy as np

from kinesight.video import Frame

# A frame is compared with the one this many before it.
FRAMES_COMPARED = 2
_SIZE_WH = (160, 120)
_LEAST_CHANGE = 6  # grey levels
_NOISE_MULTIPLE = 8  # of the median change: over five standard deviations of sensor noise
_LEAST_PIXELS = 6
_SLOWEST_FRAME_TICKS = 15


class MotionDetector:
    """Give it the frame of every tick, in order."""

    def __init__(self) -> None:
        self._earlier: deque[np.ndarray] = deque(maxlen=FRAMES_COMPARED)
        self._seconds: float | None = None
        self._moving, self._repeats = False, 0

    def __call__(self, frame: Frame) -> bool:
        if frame.seconds == self._seconds:
            # A slow camera repeats a frame briefly, and a still screen for a long time.
            self._repeats += 1
            return self._moving and self._repeats < _SLOWEST_FRAME_TICKS
        picture = cv2.blur(frame.grey(_SIZE_WH).astype(np.float32), (3, 3))
        self._moving = bool(self._earlier) and _differ(self._earlier[0], picture)
        self._earlier.append(picture)
        self._seconds, self._repeats = frame.seconds, 0
        return self._moving


def _differ(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether some patch changed by more than exposure and noise explain."""
    gain = (after.mean() + 1) / (before.mean() + 1)
    change = after - gain * before
    change = np.abs(change - np.median(change[::4, ::4]))
    least = max(_LEAST_CHANGE, _NOISE_MULTIPLE * np.median(change[::4, ::4]))
    # When the whole picture moves, the median is motion and not noise.
    return int(np.count_nonzero(change > min(least, 3 * _LEAST_CHANGE))) >= _LEAST_PIXELS
