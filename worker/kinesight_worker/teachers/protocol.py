"""What the pipeline asks of a teacher."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kinesight.arrays import Arrays
from kinesight.descriptors.boxes import follow, people_near
from kinesight_worker.time_steps import TimeStep


@dataclass(frozen=True)
class Chunk:
    """The ticks to report on, and what the detector that the teacher `needs` saw in them."""

    ticks: range
    size_wh: tuple[int, int]
    read_detections: Callable[[], Arrays]
    # No history reaches back before this tick.
    earliest_tick: int = 0

    @cached_property
    def detections(self) -> Arrays:
        """A teacher that `looks_last` must not ask before the chunk's end."""
        return self.read_detections()

    def people(self, tick: int) -> np.ndarray:
        """(N, 4) person boxes at a tick, the largest first. There are none without a detector."""
        seen = self.detections
        rows = people_near(seen, tick) if seen else ()
        return np.array([follow(seen, row, [tick]) for row in rows], np.float32).reshape(-1, 4)


class Watch(Protocol):
    """Is shown every tick of a chunk in order, after the `history` that its Spec asks for."""

    def add(self, step: TimeStep) -> None: ...

    def finish(self) -> Arrays: ...


class Teacher(Protocol):
    def watch(self, chunk: Chunk) -> Watch: ...


def observations(ticks: list[int], rows_by_frame: list[Arrays]) -> Arrays:
    """Lays out the rows found in each frame as `kinesight.specs.teachers` describes."""
    frames = np.array(ticks, np.int32)
    counts = np.array([len(next(iter(rows.values()))) for rows in rows_by_frame], np.int32)
    columns = {
        name: np.concatenate([rows[name] for rows in rows_by_frame]) for name in rows_by_frame[0]
    }
    return {"frames": frames, "counts": counts, "tick": frames.repeat(counts)} | columns


def one_row_each(ticks: list[int], **columns: np.ndarray) -> Arrays:
    frames = np.array(ticks, np.int32)
    return {"frames": frames, "counts": np.ones_like(frames), "tick": frames} | columns
