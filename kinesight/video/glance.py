"""A look at a picture that costs far less than decoding it."""

import cv2
import numpy as np

from kinesight.video.frame import Frame

_SAMPLES_WH, _CELLS_WH = (192, 144), (48, 36)
# Cameras print their clocks in the rows at the top and the bottom.
_EDGE_ROWS = 4
# In grey levels: more than a sensor's noise leaves in the mean of a cell's samples.
_CHANGE = 6
_EIGHT_BIT_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12"}


class Glance:
    """The brightness of the whole picture as it is stored, in cells of 16 samples."""

    def __init__(self, frame: Frame) -> None:
        picture = frame.picture
        if picture.format.name in _EIGHT_BIT_LUMA:
            plane = picture.planes[0]
            rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
            luma = rows[: picture.height, : picture.width]
            samples = cv2.resize(luma, _SAMPLES_WH, interpolation=cv2.INTER_NEAREST)
        else:
            samples = Frame(frame.seconds, picture, frame.display).grey(_SAMPLES_WH)
        self.cells = cv2.resize(samples, _CELLS_WH, interpolation=cv2.INTER_AREA)
        self.middle = self.cells[_EDGE_ROWS:-_EDGE_ROWS]

    def differs_from(self, other: "Glance") -> bool:
        return cv2.norm(self.cells, other.cells, cv2.NORM_INF) > _CHANGE
