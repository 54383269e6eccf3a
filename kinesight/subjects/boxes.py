"""Arithmetic on boxes in pixels: arrays whose last axis is x0, y0, x1 and y1."""

import numpy as np

from kinesight.datasets.boxes import overlap
from kinesight.video.regions import Box

NO_BOXES = np.empty((0, 4))


def as_boxes(boxes: object) -> np.ndarray:
    return np.array(boxes, float).reshape(-1, 4)


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def middles(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def moved(box: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return box + np.tile(shift, 2)


def grown(boxes: np.ndarray, across: float, down: float) -> np.ndarray:
    """By these shares of the longer side, at each edge."""
    return boxes + sides(boxes).max(axis=-1, keepdims=True) * [-across, -down, across, down]


def clipped(boxes: np.ndarray, picture_wh: tuple[int, int]) -> np.ndarray:
    return np.clip(boxes, 0, np.tile(picture_wh, 2))


def fractions(box: np.ndarray, picture_wh: tuple[int, int]) -> Box:
    x0, y0, x1, y1 = (clipped(box, picture_wh) / np.tile(picture_wh, 2)).tolist()
    return x0, y0, x1, y1


def touches_edge(box: np.ndarray, outer: np.ndarray, margin: float) -> np.ndarray:
    """(4,): whether the box comes within the margin of each edge of the outer one."""
    return (box - outer) * [1, 1, -1, -1] <= margin


def covered(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(boxes, others): the share of each box that each other one covers."""
    starts = np.maximum(boxes[:, None, :2], others[:, :2])
    shared = np.maximum(np.minimum(boxes[:, None, 2:], others[:, 2:]) - starts, 0).prod(axis=2)
    return shared / np.maximum(sides(boxes).prod(axis=1), 1e-12)[:, None]


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(boxes, others): intersection over union."""
    return overlap(boxes[:, None], others)


def pairs_by_cost(costs: np.ndarray, most: float) -> dict[int, int]:
    """Gives rows a column each, the cheapest pair first."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(costs <= most)
    for at in np.argsort(costs[rows, columns], kind="stable"):
        if rows[at] not in pairs and columns[at] not in pairs.values():
            pairs[int(rows[at])] = int(columns[at])
    return pairs
