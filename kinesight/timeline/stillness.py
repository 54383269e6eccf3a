"""Tells whether anything moves, so that a model of cut clips need not watch a still scene."""

from collections import deque

import numpy as np

from kinesight.sampling.change import CAPTION_HEIGHT, CAPTION_MARGIN, change, noise_level, softened
from kinesight.video import Frame
from kinesight.video.exposure import gain_for
from kinesight.video.regions import Box

# A frame is compared with the one this many before it.
FRAMES_COMPARED = 2
# Frames are compared at a quarter of their size, but no smaller than this, and no larger.
_SMALLEST_WH, _LARGEST_WH = (160, 120), (400, 300)
_LEAST_PIXELS = 6
_SLOWEST_FRAME_TICKS = 15
# What moves changes nearly twice as much in two frames as in one. Digits jump, and do not.
_STEADY_GROWTH = 1.6


class MotionDetector:
    """Give it the frame of every tick, in order."""

    def __init__(self) -> None:
        self._earlier: deque[np.ndarray] = deque(maxlen=FRAMES_COMPARED)
        self._seconds: float | None = None
        self._region: Box | None = None
        self._moving, self._repeats = False, 0

    def __call__(self, frame: Frame) -> bool:
        if frame.seconds == self._seconds:
            # A slow camera repeats a frame briefly, and a still screen for a long time.
            self._repeats += 1
            return self._moving and self._repeats < _SLOWEST_FRAME_TICKS
        self._moving = self._sees_motion(frame)
        self._seconds, self._repeats = frame.seconds, 0
        return self._moving

    def _sees_motion(self, frame: Frame) -> bool:
        if self._region not in (None, frame.region):
            # A region moves only with its subject, so there is no need to look.
            self._region = frame.region
            self._earlier.clear()
            return True
        quarter_wh = frame.width // 4, frame.height // 4
        size_wh = tuple(np.clip(quarter_wh, _SMALLEST_WH, _LARGEST_WH).tolist())
        earlier, picture = list(self._earlier), softened(frame, size_wh)
        self._earlier.append(picture)
        self._region, mask = (
            frame.region,
            frame.focus.mask(frame.region, size_wh) if frame.focus else 1,
        )
        return _moves(earlier[0], earlier[-1], picture, mask) if earlier else self._moving


def _moves(first: np.ndarray, second: np.ndarray, last: np.ndarray, mask: np.ndarray | int) -> bool:
    """Whether some patch changed by more than exposure, noise and a clock explain."""
    difference = change(first, last)
    gain = gain_for(last)
    changed = (difference > noise_level(difference, gain)) & (mask > 0)
    margin = round(CAPTION_MARGIN * len(changed))
    count = np.count_nonzero(changed[margin:-margin])
    for band in (np.s_[:margin], np.s_[-margin:]):
        if count < _LEAST_PIXELS and (rows := np.flatnonzero(changed[band].any(axis=1))).size:
            steps = change(first, second)[band], change(second, last)[band]
            in_one_step = np.maximum(*steps)[changed[band]].sum()
            jumps = difference[band][changed[band]].sum() < _STEADY_GROWTH * in_one_step
            is_caption = jumps and np.ptp(rows) < CAPTION_HEIGHT * len(changed)
            count += 0 if is_caption else np.count_nonzero(changed[band])
    return int(count) >= _LEAST_PIXELS
