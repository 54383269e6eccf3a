"""A video tick by tick, with each frame's grey copy and flow computed once for all teachers."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.sampling.chunks import working_size
from kinesight.video import Frame, Video

if TYPE_CHECKING:
    from kinesight_worker.trajectories import FlowEstimator, Motion

# Trajectories are defined on steps of 1/30 s.
STEPS_PER_TICK = 2


class _Picture:
    def __init__(self, frame: Frame, size_wh: tuple[int, int]) -> None:
        self.frame = frame
        self.grey = cache(partial(frame.grey, size_wh))


class TimeStep:
    """A tick, its frame, and the motion since the tick before."""

    def __init__(
        self, tick: int, now: _Picture, before: _Picture, flow: Callable[[], "FlowEstimator"]
    ) -> None:
        self.tick, self.frame = tick, now.frame
        self._now, self._before, self._flow = now, before, flow
        self._motions: dict[bytes, Motion] = {}

    @property
    def moved(self) -> bool:
        """False at the first tick, and wherever a source under 15 frames a second repeats."""
        return self._now is not self._before

    @property
    def flow_scale(self) -> float:
        """Turns this step's flow into pixels per 1/30 s."""
        elapsed = self.frame.seconds - self._before.frame.seconds
        return 1 / (TICKS_PER_SECOND * STEPS_PER_TICK * elapsed)

    @property
    def previous_grey(self) -> np.ndarray:
        return self._before.grey()

    def motion(self, people: np.ndarray) -> "Motion":
        """`people` are (N, 4) boxes, as fractions, to keep out of the camera's estimate."""
        key = people.tobytes()
        if key not in self._motions:
            boxes = people if len(people) else None
            self._motions[key] = self._flow()(self.previous_grey, self._now.grey(), boxes)
        return self._motions[key]


def time_steps(video: Video, ticks: range) -> Iterator[TimeStep]:
    """Every frame in the range is decoded and checked; only what is asked for is converted."""
    size_wh = working_size(video.width, video.height)

    @cache
    def flow() -> "FlowEstimator":
        from kinesight_worker.trajectories import FlowEstimator

        return FlowEstimator(size_wh)

    before = None
    for tick, frame in zip(ticks, video.at_ticks(ticks, verify=True), strict=True):
        repeated = before is not None and frame.seconds <= before.frame.seconds
        now: _Picture = before if before and repeated else _Picture(frame, size_wh)
        yield TimeStep(tick, now, before or now, flow)
        before = now
