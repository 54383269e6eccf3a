"""Where each subject of a recording was. With all its tracks at hand, broken ones are mended."""

from collections import defaultdict

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.subjects.boxes import middles, pairs_by_cost, sides, touches_edge
from kinesight.subjects.tracker import Tracked
from kinesight.subjects.views import box_at, boxes_at
from kinesight.video.regions import WHOLE

_TICKS_APART = 3
# One track carries on another if it starts this near to its end: in ticks, and in its own lengths.
_JOINING_TICKS, _JOINING_LENGTHS = 2 * TICKS_PER_SECOND, 0.8


class Paths:
    """Takes what the tracker has settled for each tick."""

    def __init__(self, picture_wh: tuple[int, int]) -> None:
        self._pixels = np.tile(picture_wh, 2)
        # By the track's number: rows of tick, x0, y0, x1 and y1.
        self._rows: dict[int, list[tuple[float, ...]]] = defaultdict(list)

    def add(self, tick: int, tracked: Tracked) -> None:
        """Guesses are left out: a later sighting tells better where a hidden subject was."""
        for id, sighting in tracked.subjects.items():
            rows = self._rows[id]
            if not sighting.is_guess or not rows:
                if len(rows) > 1 and tick - rows[-2][0] <= _TICKS_APART:
                    rows.pop()
                rows.append((tick, *sighting.box))

    def finish(self) -> tuple[dict[int, list[list[float]]], dict[int, tuple[int, float, float]]]:
        """Each subject's rows of seconds, x0, y0, x1 and y1, by numbers that count from 1.

        Also, for each track, its subject's number and the seconds for which it stands for it.
        """
        tracks = {id: np.array(rows) for id, rows in self._rows.items()}
        ids = sorted(tracks, key=lambda id: (tracks[id][0, 0], id))
        successors = self._successors([tracks[id] for id in ids])
        boxes, shares = dict[int, list[list[float]]](), dict[int, tuple[int, float, float]]()
        for first in sorted(set(range(len(ids))) - set(successors.values())):
            chain = [first]
            while chain[-1] in successors:
                chain.append(successors[chain[-1]])
            parts, number = [], len(boxes) + 1
            for at in chain:
                rows = tracks[ids[at]]
                until = tracks[ids[successors[at]]][0, 0] if at in successors else np.inf
                parts.append(rows[rows[:, 0] < until])
                start, stop = float(rows[0, 0]), float(min(until, rows[-1, 0] + 1))
                shares[ids[at]] = number, start / TICKS_PER_SECOND, stop / TICKS_PER_SECOND
            boxes[number] = _evenly(np.vstack(parts))
        return boxes, shares

    def _successors(self, tracks: list[np.ndarray]) -> dict[int, int]:
        """The tracks are in the order of their starts."""
        starts, pairs = np.array([rows[0, 0] for rows in tracks]), dict[tuple[int, int], float]()
        for earlier, rows in enumerate(tracks):
            if touches_edge(rows[-1, 1:], np.array(WHOLE), 0.005)[::2].any():
                continue  # It has left.
            is_near = (np.abs(starts - rows[-1, 0]) <= _JOINING_TICKS) & (starts > rows[0, 0])
            for later in np.flatnonzero(is_near).tolist():
                if tracks[later][-1, 0] > rows[-1, 0] + _TICKS_APART:
                    pairs[earlier, later] = self._distance(rows, tracks[later])
        if not pairs:
            return {}
        earliers, laters = (sorted(set(side)) for side in zip(*pairs, strict=True))
        costs = np.array([[pairs.get((a, b), np.inf) for b in laters] for a in earliers])
        return {earliers[a]: laters[b] for a, b in pairs_by_cost(costs, _JOINING_LENGTHS).items()}

    def _distance(self, earlier: np.ndarray, later: np.ndarray) -> float:
        """Where the later one starts, in lengths of the subject, and with any change of length."""
        one, other = np.array([box_at(earlier, later[0, 0]), later[0, 1:]]) * self._pixels
        lengths = sides(one).max(), sides(other).max()
        apart = np.linalg.norm(middles(one) - middles(other)) / max(lengths)
        return float(apart + 0.5 * np.log(max(lengths) / min(lengths)))


def _evenly(rows: np.ndarray) -> list[list[float]]:
    ticks = np.append(np.arange(rows[0, 0], rows[-1, 0], _TICKS_APART), rows[-1, 0])
    edges = boxes_at(rows, ticks).round(4)
    return np.column_stack([(ticks / TICKS_PER_SECOND).round(3), edges]).tolist()
