"""Tells whether anything moves, so that a model of cut clips need not watch a still scene."""

from collections import deque

import cv2
import numpy as np

from kinesight.video import Frame

# A frame is compared with the one this many before it.
FRAMES_COMPARED = 2
# Frames are compared at a quarter of their size, but no smaller than this, and no larger.
_SMALLEST_WH, _LARGEST_WH = (160, 120), (400, 300)
_LEAST_CHANGE = 6  # grey levels
_NOISE_MULTIPLE = 8  # of the median change: over five standard deviations of sensor noise
_LEAST_PIXELS = 6
_SLOWEST_FRAME_TICKS = 15
# A burnt-in clock lies this near the top or the bottom, in a line no higher than this.
_CAPTION_MARGIN, _CAPTION_HEIGHT = 0.15, 0.08
# What moves changes nearly twice as much in two frames as in one. Digits jump, and do not.
_STEADY_GROWTH = 1.6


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
        width, height = np.clip(
            (frame.width // 4, frame.height // 4), _SMALLEST_WH, _LARGEST_WH
        ).tolist()
        picture = cv2.blur(frame.grey((width, height)).astype(np.float32), (3, 3))
        self._moving = bool(self._earlier) and _moves(self._earlier[0], self._earlier[-1], picture)
        self._earlier.append(picture)
        self._seconds, self._repeats = frame.seconds, 0
        return self._moving


def _moves(first: np.ndarray, second: np.ndarray, last: np.ndarray) -> bool:
    """Whether some patch changed by more than exposure, noise and a clock explain."""
    change = _change(first, last)
    least = max(_LEAST_CHANGE, _NOISE_MULTIPLE * np.median(change[::4, ::4]))
    # When the whole picture moves, the median is motion and not noise.
    changed = change > min(least, 3 * _LEAST_CHANGE)
    margin = round(_CAPTION_MARGIN * len(change))
    count = np.count_nonzero(changed[margin:-margin])
    for band in (np.s_[:margin], np.s_[-margin:]):
        if count < _LEAST_PIXELS and (rows := np.flatnonzero(changed[band].any(axis=1))).size:
            steps = _change(first, second)[band], _change(second, last)[band]
            in_one_step = np.maximum(*steps)[changed[band]].sum()
            jumps = change[band][changed[band]].sum() < _STEADY_GROWTH * in_one_step
            is_caption = jumps and np.ptp(rows) < _CAPTION_HEIGHT * len(change)
            count += 0 if is_caption else np.count_nonzero(changed[band])
    return int(count) >= _LEAST_PIXELS


def _change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    gain = (after.mean() + 1) / (before.mean() + 1)
    change = after - gain * before
    return np.abs(change - np.median(change[::4, ::4]))
