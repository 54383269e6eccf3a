"""Parts of a picture. Coordinates are fractions of the whole picture, from its top left corner."""

from dataclasses import dataclass

import cv2
import numpy as np

# x0, y0, x1 and y1.
Box = tuple[float, float, float, float]
Polygon = tuple[tuple[float, float], ...]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)

_ASPECT = 4 / 3
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Focus:
    """Whose action counts: that inside the outline, which is a zone's or lies round a subject.

    `others` are the boxes of the other subjects. It is None for a zone.
    """

    outline: Polygon
    others: tuple[Box, ...] | None = None

    @property
    def box(self) -> Box:
        across, down = zip(*self.outline, strict=True)
        return min(across), min(down), max(across), max(down)

    def mask(self, region: Box, size_wh: tuple[int, int]) -> np.ndarray:
        """(height, width) float32: 1 where a picture of this region lies inside the outline."""
        return filled([self.outline], region, size_wh)

    def foreign(self, region: Box, size_wh: tuple[int, int]) -> np.ndarray:
        """As `mask`, with 1 where the picture may show the action of somebody else."""
        outside = 1 - self.mask(region, size_wh)
        if self.others is None:
            return outside
        return outside * filled([corners(box) for box in self.others], region, size_wh)


def filled(polygons: list[Polygon], region: Box, size_wh: tuple[int, int]) -> np.ndarray:
    mask, scale = np.zeros(size_wh[::-1], np.uint8), np.divide(size_wh, extent(region))
    for polygon in polygons:
        points = (np.subtract(polygon, region[:2]) * scale - 0.5) * 2**_SUBPIXEL_BITS
        cv2.fillPoly(mask, [points.round().astype(np.int32)], 1, shift=_SUBPIXEL_BITS)
    return mask.astype(np.float32)


def corners(box: Box) -> Polygon:
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def extent(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def inside(box: Box, region: Box) -> Box:
    """The box in fractions of the region."""
    (left, top), (width, height) = region[:2], extent(region)
    x0, y0, x1, y1 = box
    return (x0 - left) / width, (y0 - top) / height, (x1 - left) / width, (y1 - top) / height


def length(box: Box, picture_wh: tuple[int, int]) -> float:
    """The height, in pixels, of the smallest 4:3 frame that holds the box."""
    width, height = extent(box)
    return max(width * picture_wh[0] / _ASPECT, height * picture_wh[1])


def region_round(middle: tuple[float, float], pixels: float, picture_wh: tuple[int, int]) -> Box:
    """A 4:3 region that is so many pixels high, moved and cut to lie inside the picture."""
    width, height = min(1.0, _ASPECT * pixels / picture_wh[0]), min(1.0, pixels / picture_wh[1])
    left = min(max(float(middle[0]) - width / 2, 0.0), 1 - width)
    top = min(max(float(middle[1]) - height / 2, 0.0), 1 - height)
    return left, top, left + width, top + height
