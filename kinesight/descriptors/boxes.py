"""Where a detected box is between the frames that the detector saw."""

from collections.abc import Sequence

import numpy as np

from kinesight.arrays import Arrays
from kinesight.specs.box_labels import PERSON

# In lengths of the box. Overlap would not do: a walker leaves their own box within a second.
_REACH = 1.5


def rows_near(seen: Arrays, tick: int) -> np.ndarray:
    """The rows of the sampled frame that is nearest to a tick."""
    return np.flatnonzero(seen["tick"] == seen["frames"][np.abs(seen["frames"] - tick).argmin()])


def people_near(seen: Arrays, tick: int) -> np.ndarray:
    """Those of `rows_near` that are people, the largest first."""
    rows = rows_near(seen, tick)
    rows = rows[seen["label"][rows] == PERSON]
    areas = (seen["box"][rows, 2:] - seen["box"][rows, :2]).prod(axis=1)
    return rows[np.argsort(-areas, kind="stable")]


def follow(seen: Arrays, row: int, ticks: Sequence[int]) -> np.ndarray:
    """(len(ticks), 4): a row's box, moving towards its matches in the frames on either side."""
    frames, start = seen["frames"], seen["tick"][row]
    rows = [row]
    earlier, later = frames[frames < start][::-1], frames[frames > start]
    for onward, furthest in ((earlier, start - min(ticks)), (later, max(ticks) - start)):
        last = row
        for frame in onward:
            if abs(seen["tick"][last] - start) >= furthest:
                break
            match = _closest(seen, last, frame)
            if match is None or _closest(seen, match, seen["tick"][last]) != last:
                break
            rows.append(last := match)
    rows.sort()
    return np.column_stack([np.interp(ticks, seen["tick"][rows], x) for x in seen["box"][rows].T])


def _closest(seen: Arrays, row: int, frame: int) -> int | None:
    """The most alike box of the same class in another frame, if any is within reach."""
    box = seen["box"][row].astype(np.float32)
    others = np.flatnonzero((seen["tick"] == frame) & (seen["label"] == seen["label"][row]))
    distances = np.abs(seen["box"][others] - box).max(axis=1, initial=0)
    if distances.min(initial=np.inf) > _REACH * (box[2:] - box[:2]).max():
        return None
    return int(others[distances.argmin()])
