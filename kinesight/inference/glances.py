"""Looks at no more of a clip's frames than it takes to be sure.

This needs a backbone that encodes frames separately. The head always gets a full set of frames,
in which the nearest one that was looked at stands in for each of the others.
"""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from kinesight.arrays import Arrays

# The numbers of frames after which a model may stop.
STAGES = (1, 2, 3, 5, 8, 13, 21, 34)


class Glances:
    """A clip's encoding, in batches of one. Each frame is encoded when it is first needed.

    `encode` gives a row for each of some frames, by their numbers. `whole` is known already.
    """

    def __init__(
        self, whole: Arrays, frames: int = 0, encode: Callable[[list[int]], Arrays] | None = None
    ) -> None:
        self._whole, self._frames, self._encode = whole, frames, encode
        self._rows: Arrays = {}
        self._seen = 0

    def after(self, count: int | None = None) -> Arrays:
        """With only so many frames looked at, or by default all."""
        count = count or self._frames
        if self._encode and count > self._seen:
            for name, rows in self._encode(order(self._frames)[self._seen : count]).items():
                self._rows[name] = np.concatenate([self._rows.get(name, rows[:0]), rows])
            self._seen = count
        filled = {name: rows[turns(self._frames, count)][None] for name, rows in self._rows.items()}
        return self._whole | filled

    def judged(self, head: Callable[[Arrays], Arrays], sure_leads: Mapping[int, float]) -> Arrays:
        """The head's outputs at the first number of frames at which its lead is a sure one."""
        for count, least in sorted(sure_leads.items()):
            outputs = head(self.after(count))
            second, best = np.sort(outputs["scores"])[-2:]
            # One frame is less like the training clips than all are, so it is never called unknown.
            if best > second * np.exp(least) and outputs.get("familiarity", 1) >= 0:
                return outputs
        return head(self.after())


def encoded_separately(network: Callable[..., Arrays], pixels: np.ndarray) -> Arrays:
    """(frames, width) of each output, from a network for clips of one frame."""
    outputs = network(pixels=pixels[:, None])
    return {name: rows.reshape(len(pixels), -1) for name, rows in outputs.items()}


@cache
def order(frames: int) -> list[int]:
    """Each next frame leaves the rest nearest to one that was seen."""
    distances = np.subtract.outer(np.arange(frames), np.arange(frames)) ** 2
    nearest, chosen = np.full(frames, frames**2), []
    for _ in range(frames):
        # Of equals it takes an even frame, as those are zoomed in on the motion.
        costs = 2 * np.minimum(nearest, distances).sum(axis=1) + np.arange(frames) % 2
        chosen.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen


def turns(frames: int, count: int) -> np.ndarray:
    """For each frame, the place in `order` of the one that stands in for it after `count`."""
    return np.abs(np.subtract.outer(np.arange(frames), order(frames)[:count])).argmin(axis=1)
