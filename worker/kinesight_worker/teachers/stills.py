"""What the teachers that look at single frames have in common."""

import math
from collections.abc import Callable

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference import gpu
from kinesight.sampling.chunks import sampled_ticks
from kinesight.settings import Settings
from kinesight_worker.teachers.protocol import Chunk, observations
from kinesight_worker.time_steps import TimeStep

# From (N, height, width, 3) pictures and their ticks to each picture's rows.
Look = Callable[[np.ndarray, list[int]], list[Arrays]]


class StillsWatch:
    """Shows sampled frames to `look`, in batches."""

    def __init__(
        self, chunk: Chunk, rate: float, size_wh: tuple[int, int], look: Look, settings: Settings
    ) -> None:
        self._ticks = sampled_ticks(chunk.ticks, rate)
        self._size_wh, self._look = size_wh, look
        self._batch_size = batch_size(settings)
        self._waiting: dict[int, np.ndarray] = {}
        self._rows: list[Arrays] = []

    def add(self, step: TimeStep) -> None:
        if step.tick not in self._ticks:
            return
        self._waiting[step.tick] = step.frame.rgb(self._size_wh)
        if len(self._waiting) == self._batch_size or step.tick == self._ticks[-1]:
            self._rows += self._look(np.stack(list(self._waiting.values())), list(self._waiting))
            self._waiting.clear()

    def finish(self) -> Arrays:
        return observations(self._ticks, self._rows)


def batch_size(settings: Settings) -> int:
    """A CPU gains nothing from batches but a larger footprint."""
    return 32 if gpu.sockets(settings) else 1


def size_with_area(size_wh: tuple[int, int], side: int, multiple: int = 1) -> tuple[int, int]:
    """The frame's shape at the area of a 4:3 frame `side` high, so that cost ignores shape."""
    aspect = min(max(size_wh[0] / size_wh[1], 1 / 4), 4)
    height = side * math.sqrt(4 / 3 / aspect)
    return multiple * round(height * aspect / multiple), multiple * round(height / multiple)
