"""A frame at all its scales, stacked top to bottom in one array so that one call covers them."""

import math

import cv2
import numpy as np

MOST_SCALES = 8
PATCH = 32  # Side of the square that is described round a point; no scale is smaller.
BLOCK = 4  # Histograms are summed in squares of this side.
FLOW_STRIDE = 2  # Flow is held at every second pixel.


class Scales:
    """`table` has a row (width, height, top row in the stack) for each scale, largest first."""

    def __init__(self, size_wh: tuple[int, int]) -> None:
        factors = [math.sqrt(2**level) for level in range(MOST_SCALES)]
        self.factors = np.array([f for f in factors if min(size_wh) / f >= PATCH], np.float32)
        self.width, self.height = size_wh[0], 0
        self._places = []
        for factor in self.factors.tolist():
            width, height = round(size_wh[0] / factor), round(size_wh[1] / factor)
            self._places.append((width, height, self.height))
            self.height += BLOCK * math.ceil(height / BLOCK)
        self.table = np.array(self._places, np.int64).reshape(-1, 3)

    def stack_grey(self, grey: np.ndarray) -> np.ndarray:
        stack = np.empty((self.height, self.width), np.uint8)
        self._fill(stack, grey, 1)
        return stack

    def stack_flow(self, flow: np.ndarray) -> np.ndarray:
        """From (2, h, w) to (2, stacked h, w). Values stay in full-size pixels."""
        stack = np.empty((2, self.height // FLOW_STRIDE, self.width // FLOW_STRIDE), np.float32)
        for component in range(2):
            self._fill(stack[component], flow[component], FLOW_STRIDE)
        return stack

    def _fill(self, stack: np.ndarray, image: np.ndarray, stride: int) -> None:
        for width, height, top in self._places:
            width, height, top = width // stride, height // stride, top // stride
            image = cv2.resize(image, (width, height), dst=stack[top : top + height, :width])
