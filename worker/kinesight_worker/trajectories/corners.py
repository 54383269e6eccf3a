"""Which points have enough texture to be followed."""

import numpy as np

from kinesight_worker.trajectories.compiled import kernel

CORNER_QUALITY = 0.001  # Of the frame's strongest.


@kernel
def corner_strengths(grey: np.ndarray, top: int, width: int, height: int, cell: int) -> np.ndarray:
    """The smaller eigenvalue of the 3 x 3 structure tensor at the centre of each cell.

    The image is `grey[top : top + height, :width]`, and `cell` is 5 or more.
    """
    strengths = np.empty((height // cell, width // cell), np.float32)
    xx = np.empty(width, np.int32)
    xy = np.empty(width, np.int32)
    yy = np.empty(width, np.int32)
    for row in range(height // cell):
        centre = top + row * cell + cell // 2
        xx[:] = 0
        xy[:] = 0
        yy[:] = 0
        for y in range(centre - 1, centre + 2):
            above, here, below = grey[y - 1], grey[y], grey[y + 1]
            for x in range(width - 2):
                falling = np.int32(below[x + 2]) - np.int32(above[x])
                rising = np.int32(above[x + 2]) - np.int32(below[x])
                dx = np.int32(falling + rising + 2 * (np.int32(here[x + 2]) - np.int32(here[x])))
                dy = np.int32(
                    falling - rising + 2 * (np.int32(below[x + 1]) - np.int32(above[x + 1]))
                )
                xx[x] += dx * dx
                xy[x] += dx * dy
                yy[x] += dy * dy
        for column in range(width // cell):
            x = column * cell + cell // 2 - 2
            a = float(xx[x] + xx[x + 1] + xx[x + 2])
            b = float(xy[x] + xy[x + 1] + xy[x + 2])
            c = float(yy[x] + yy[x + 1] + yy[x + 2])
            strengths[row, column] = (a + c - np.sqrt((a - c) * (a - c) + 4 * b * b)) / 2
    return strengths
