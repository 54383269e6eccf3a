"""A look at a picture that costs far less than decoding it."""

from functools import cached_property

import cv2
import numpy as np

from kinesight.video.frame import Frame
from kinesight.video.regions import WHOLE

_SAMPLES_WH, _CELLS_WH = (192, 144), (48, 36)
# Cameras print their clocks in the rows at the top and the bottom, and change few cells there.
_EDGE_ROWS, _CLOCK_CELLS = 4, 16
# In grey levels: more than a sensor's noise leaves in a cell. It is less in a dim picture.
_CHANGE, _ORDINARY_BRIGHTNESS = 6, 128
_EIGHT_BIT_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12"}


class Glance:
    """The brightness of a frame, perhaps not upright, in cells of 16 samples."""

    def __init__(self, frame: Frame) -> None:
        picture = frame.picture
        if frame.region == WHOLE and picture.format.name in _EIGHT_BIT_LUMA:
            plane = picture.planes[0]
            rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
            luma = rows[: picture.height, : picture.width]
            samples = cv2.resize(luma, _SAMPLES_WH, interpolation=cv2.INTER_NEAREST)
        else:
            samples = frame.grey(_SAMPLES_WH)
        self.cells = cv2.resize(samples, _CELLS_WH, interpolation=cv2.INTER_AREA)
        self.middle = self.cells[_EDGE_ROWS:-_EDGE_ROWS]

    def differs_from(self, other: "Glance") -> bool:
        """In any cell at all."""
        return cv2.norm(self.cells, other.cells, cv2.NORM_INF) > other._noise

    def shows_change_from(self, other: "Glance") -> bool:
        """By more than a clock's digits can explain."""
        if not self.differs_from(other):
            return False
        changed = cv2.absdiff(self.cells, other.cells) > other._noise
        return bool(changed[_EDGE_ROWS:-_EDGE_ROWS].any() or changed.sum() > _CLOCK_CELLS)

    @cached_property
    def _noise(self) -> float:
        return _CHANGE * min(1, cv2.minMaxLoc(self.middle)[1] / _ORDINARY_BRIGHTNESS)


class StillnessMeter:
    """Takes a few frames a second. It compares with the first still one, so drift adds up."""

    def __init__(self) -> None:
        self._first: Glance | None = None
        self._last: Glance | None = None
        self._was_changing, self._count = False, 0

    def __call__(self, frame: Frame) -> int:
        """For how many frames in a row nothing has moved."""
        glance = Glance(frame)
        # Digits change once a second, and what moves at the edge changes every time.
        is_changing = self._last is not None and glance.differs_from(self._last)
        self._count += 1
        if (
            not self._first
            or (is_changing and self._was_changing)
            or glance.shows_change_from(self._first)
        ):
            self._first, self._count = glance, 0
        self._last, self._was_changing = glance, is_changing
        return self._count
