"""A bounded, seeded sample of a chunk's improved dense trajectories."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND
from kinesight.settings import Settings
from kinesight.specs.teachers import Trajectories
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.time_steps import STEPS_PER_TICK, TimeStep

# Short clips keep as many trajectories as a clip of this length.
_SHORTEST_SECONDS = 3


class TrajectoryTeacher:
    def __init__(self, spec: Trajectories, settings: Settings) -> None:
        self._spec = spec

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(chunk, self._spec)


class _Watch:
    def __init__(self, chunk: Chunk, spec: Trajectories) -> None:
        from kinesight_worker.trajectories import Tracker

        seconds = max(_SHORTEST_SECONDS, len(chunk.ticks) / TICKS_PER_SECOND)
        limit = round(spec.kept_per_second * seconds)
        self._tracker = Tracker(chunk.size_wh, sample_limit=limit, seed=spec.seed)
        self._chunk = chunk
        self._first_tick = self._tracked_to = max(
            chunk.earliest_tick, chunk.ticks.start - spec.history
        )
        self._counts = dict.fromkeys(chunk.ticks, 0)

    def add(self, step: TimeStep) -> None:
        if step.tick == self._first_tick or not step.moved:
            return
        before = self._tracker.count
        # A slow source repeats frames, so its next frame stands for all the ticks in between.
        self._tracker.advance(
            step.previous_grey,
            step.motion(self._chunk.people(step.tick)),
            steps=STEPS_PER_TICK * (step.tick - self._tracked_to),
            flow_scale=step.flow_scale,
        )
        self._tracked_to = step.tick
        if step.tick in self._counts:
            self._counts[step.tick] = self._tracker.count - before

    def finish(self) -> Arrays:
        from kinesight_worker.trajectories.row import DESCRIPTOR, LAST_FRAME

        rows = self._tracker.rows()
        ticks = self._first_tick + np.ceil(rows[:, LAST_FRAME] / STEPS_PER_TICK).astype(np.int32)
        return {
            "frames": np.array(list(self._counts), np.int32),
            "counts": np.array(list(self._counts.values()), np.int32),
            "tick": ticks,
            "descriptor": rows[:, DESCRIPTOR].astype(np.float16),
            "path": self._tracker.paths().astype(np.float16),
            "weight": np.full(len(rows), self._tracker.count / max(1, len(rows)), np.float32),
        }
