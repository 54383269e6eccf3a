"""A labelled subject's boxes in time: checking them, cutting them to a range, and thinning them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np

from kinesight.clips import Boxes, Clip
from kinesight.subjects.views import box_at, boxes_at
from kinesight.video.regions import Box

MAX_BOXES = 20_000
_SMALLEST_SIDE = 0.001
# A row is dropped where its neighbours place the box to within this share of its longer side.
_THINNING_SHARE = 0.02
_seconds = itemgetter(0)


def clipped(box: Sequence[float]) -> Box:
    """The part that lies in the picture. Raises ValueError if there is none."""
    x0, y0, x1, y1 = box
    if not (x0 < x1 and y0 < y1):
        raise ValueError("The box does not end to the right of and below where it starts.")
    x0, y0, x1, y1 = (min(1.0, max(0.0, edge)) for edge in box)
    if min(x1 - x0, y1 - y0) < _SMALLEST_SIDE:
        raise ValueError("The box is too small, or lies outside the picture.")
    return x0, y0, x1, y1


def in_order(rows: Iterable[Sequence[float]]) -> Boxes:
    """Rounded and sorted, so that equal boxes have equal features wherever they were read."""
    ordered = sorted({_rounded(row[0], row[1:]) for row in rows})
    for earlier, later in pairwise(ordered):
        if earlier[0] == later[0]:
            raise ValueError(f"One subject has two boxes at {later[0]:g} s.")
    return tuple(ordered)


def during(boxes: Boxes, start: float | None, end: float | None) -> Boxes:
    """The rows that place the subject from `start` to `end`, and no others."""
    start, end = round(start or 0.0, 3), math.inf if end is None else round(end, 3)
    first, stop = bisect_left(boxes, start, key=_seconds), bisect_right(boxes, end, key=_seconds)
    rows = {row[0]: row for row in boxes[first:stop]}
    for edge, at, is_cut in ((start, first, first > 0), (end, stop, stop < len(boxes))):
        if is_cut and edge not in rows:
            rows[edge] = _rounded(edge, box_at(boxes[max(0, at - 1) : at + 1], edge))
    return tuple(sorted(rows.values()))


def part_of(clip: Clip, start: float, end: float) -> Clip:
    """Other seconds of the same video and subject."""
    start, end = round(start, 3), round(end, 3)
    return Clip(clip.video_id, start, end, clip.subject, during(clip.boxes, start, end))


def thinned(boxes: Boxes) -> Boxes:
    """Without the rows that even motion between the others explains (Douglas and Peucker)."""
    rows, kept = np.array(boxes), {0, len(boxes) - 1}
    allowed = _THINNING_SHARE * (rows[:, 3:] - rows[:, 1:3]).max(axis=1)
    stretches = [(0, len(boxes) - 1)]
    while stretches:
        first, last = stretches.pop()
        if last - first > 1:
            inner = slice(first + 1, last)
            even = boxes_at(rows[[first, last]], rows[inner, 0])
            excess = np.abs(rows[inner, 1:] - even).max(axis=1) / allowed[inner]
            if excess.max() > 1:
                # Splitting a long stretch in the middle bounds the work on a jittery track.
                at = first + 1 + int(excess.argmax() if len(excess) < 1000 else len(excess) // 2)
                kept.add(at)
                stretches += [(first, at), (at, last)]
    return tuple(boxes[row] for row in sorted(kept))


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over union of boxes (..., 4)."""
    low = np.maximum(first[..., :2], second[..., :2])
    shared = (np.minimum(first[..., 2:], second[..., 2:]) - low).clip(0).prod(axis=-1)
    areas = sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (first, second))
    return shared / np.maximum(areas - shared, 1e-12)


def _rounded(seconds: float, box: Sequence[float]) -> tuple[float, ...]:
    return round(float(seconds), 3), *(round(float(edge), 4) for edge in box)
