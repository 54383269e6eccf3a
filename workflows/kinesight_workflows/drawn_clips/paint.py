"""Smooth shapes on an RGB picture, placed to a fraction of a pixel."""

import colorsys

import cv2
import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[float, ...]

_FRACTION_BITS = 4


def colour(hue: float, lightness: float, saturation: float) -> Colour:
    return tuple(255 * part for part in colorsys.hls_to_rgb(hue % 1, lightness, saturation))


def shaded(paint: Colour, share: float) -> Colour:
    return tuple(min(255, share * part) for part in paint)


def oval(picture: np.ndarray, centre: ArrayLike, radii: ArrayLike, paint: Colour) -> None:
    middle, axes = _fixed(centre).tolist(), _fixed(np.broadcast_to(radii, 2)).tolist()
    cv2.ellipse(picture, middle, axes, 0, 0, 360, paint, cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)


def stroke(picture: np.ndarray, points: ArrayLike, width: float, paint: Colour) -> None:
    thickness = max(1, round(width))
    cv2.polylines(picture, [_fixed(points)], False, paint, thickness, cv2.LINE_AA, _FRACTION_BITS)


def polygon(picture: np.ndarray, points: ArrayLike, paint: Colour) -> None:
    cv2.fillPoly(picture, [_fixed(points)], paint, cv2.LINE_AA, _FRACTION_BITS)


def _fixed(values: ArrayLike) -> np.ndarray:
    return np.round(np.multiply(values, 2**_FRACTION_BITS)).astype(np.int32)
