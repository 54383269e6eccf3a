"""Where each subject of a recording was, as a timeline reports it."""

from collections import defaultdict

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.subjects.tracker import Tracked

_TICKS_APART = 3


class Paths:
    """Takes what the tracker has settled for each tick."""

    def __init__(self) -> None:
        self._rows: dict[int, list[tuple[float, ...]]] = defaultdict(list)

    def add(self, tick: int, tracked: Tracked) -> None:
        """Guesses are left out: a later sighting tells better where a hidden subject was."""
        for id, sighting in tracked.subjects.items():
            rows = self._rows[id]
            if not sighting.is_guess or not rows:
                if len(rows) > 1 and tick - rows[-2][0] <= _TICKS_APART:
                    rows.pop()
                rows.append((tick, *sighting.box))

    def boxes(self) -> dict[int, list[list[float]]]:
        """By the subject's number: rows of seconds, x0, y0, x1 and y1."""
        return {id: _evenly(np.array(rows)) for id, rows in sorted(self._rows.items())}


def _evenly(rows: np.ndarray) -> list[list[float]]:
    ticks = np.append(np.arange(rows[0, 0], rows[-1, 0], _TICKS_APART), rows[-1, 0])
    edges = np.array([np.interp(ticks, rows[:, 0], edge) for edge in rows.T[1:]]).T.round(4)
    return np.column_stack([(ticks / TICKS_PER_SECOND).round(3), edges]).tolist()
