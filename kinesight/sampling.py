"""What a model is shown of a clip. Extraction, prediction and timelines all sample here."""

import numpy as np

from kinesight.backbones import BackboneSpec
from kinesight.clips import TICKS_PER_SECOND
from kinesight.flow import CoarseFlow, MotionSpec
from kinesight.video import Frame

SHORTEST_RUN = 6


class Views:
    """Small pictures and flow by tick. Overlapping clips share one, so nothing is done twice."""

    def __init__(self) -> None:
        self.colour: dict[int, np.ndarray] = {}
        self.grey: dict[int, tuple[float, np.ndarray]] = {}
        self._steps: dict[int, np.ndarray] = {}
        self._flow = CoarseFlow()

    def is_repeat(self, tick: int) -> bool:
        """Whether the next tick shows the same frame, as in video slower than the ticks."""
        return self.grey[tick + 1][0] <= self.grey[tick][0]

    def step(self, tick: int) -> np.ndarray:
        """The motion from this tick to the next."""
        if tick not in self._steps:
            (start, before), (end, after) = self.grey[tick], self.grey[tick + 1]
            seconds = 1 / TICKS_PER_SECOND if self.is_repeat(tick) else end - start
            self._steps[tick] = self._flow(before, after, seconds).astype(np.float16)
        return self._steps[tick]

    def forget_before(self, tick: int) -> None:
        for kept in (self.colour, self.grey, self._steps):
            for old in [old for old in kept if old < tick]:
                del kept[old]


class ClipSampler:
    """Give it the frame of each of its `ticks`. Their number is bounded, however long the clip."""

    def __init__(
        self,
        ticks: range,
        backbone: BackboneSpec,
        motion: MotionSpec | None,
        views: Views | None = None,
    ) -> None:
        self._backbone, self._motion = backbone, motion
        self._views = views or Views()
        self._colour_ticks = [ticks[at] for at in _middles(len(ticks), backbone.frames)]
        self._runs = motion_runs(ticks, motion) if motion else np.empty((0, 0), int)
        self._grey_ticks = {*self._runs.ravel().tolist(), *(self._runs + 1).ravel().tolist()}
        self.ticks = sorted(self._grey_ticks.union(self._colour_ticks))

    def add(self, tick: int, frame: Frame) -> None:
        """Frames of other ticks are ignored."""
        views = self._views
        if tick in self._colour_ticks and tick not in views.colour:
            views.colour[tick] = frame.rgb(self._backbone.size_wh)
        if self._motion and tick in self._grey_ticks and tick not in views.grey:
            views.grey[tick] = frame.seconds, frame.grey(self._motion.flow_wh)

    def pixels(self) -> np.ndarray:
        """(frames, height, width, 3) uint8. The whole picture is kept, squeezed to that size."""
        return np.stack([self._views.colour[tick] for tick in self._colour_ticks])

    def motion(self) -> dict[str, np.ndarray]:
        """`steps` (runs, length, 48, 64, 3) float16, and the `ticks` (runs, length) of each."""
        steps = [[self._views.step(tick) for tick in self._moving(run)] for run in self._runs]
        return {"steps": np.array(steps), "ticks": self._runs}

    def _moving(self, run: np.ndarray) -> list[int]:
        """A repeated frame is no pause: it takes the motion of the next step that has any."""
        moving = [tick for tick in run.tolist() if not self._views.is_repeat(tick)] or run.tolist()
        return [next((later for later in moving if later >= tick), moving[-1]) for tick in run]


def motion_runs(ticks: range, motion: MotionSpec) -> np.ndarray:
    """(runs, length): the first tick of each step. The length is even, and 6 at the least."""
    steps = len(ticks) - 1
    if steps <= motion.runs * motion.run_steps:
        length = max(SHORTEST_RUN, steps - steps % 2)
        return ticks.start + np.minimum(np.arange(length), steps - 1)[None]
    firsts = np.array(_middles(steps, motion.runs)) - motion.run_steps // 2
    return ticks.start + firsts[:, None] + np.arange(motion.run_steps)


def _middles(length: int, parts: int) -> list[int]:
    return [(2 * part + 1) * length // (2 * parts) for part in range(parts)]
