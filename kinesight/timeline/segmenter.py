"""Finds the stretches of motion in a run of frames, and turns their scores into events."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np

from kinesight.inference.predictor import Predictor
from kinesight.timeline.segments import LONGEST_PAUSE_TICKS, Event, Merger, Run
from kinesight.timeline.stillness import FRAMES_COMPARED, MotionDetector
from kinesight.timeline.stretch import Stretch, StretchState
from kinesight.video import Frame

# Motion must show in most of this many ticks, which rules out a ticking clock or a keyframe.
_VOTING_TICKS = 7


@dataclass(frozen=True)
class SegmenterState:
    """A segmenter without its frames. To resume, decode from `first_needed_tick` to `ticks`."""

    first_needed_tick: int = 0
    ticks: int = 0
    voting_ticks: int = 0
    runs: tuple[Run, ...] = ()
    stretch: StretchState | None = None


class Segmenter:
    """Takes the frame of every tick, from tick 0. It holds one window, however long it runs."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._detector = MotionDetector()
        self._multi_label = predictor.card.task == "multi"
        self._merger = Merger(overlapping=self._multi_label)
        self._recent: deque[tuple[int, Frame, bool]] = deque(maxlen=_VOTING_TICKS)
        # The frames that decided `_recent`: each one's time, and the tick that first showed it.
        self._deciding: deque[tuple[float, int]] = deque(maxlen=_VOTING_TICKS + FRAMES_COMPARED)
        self._stretch: Stretch | None = None
        self.ticks = 0

    @classmethod
    def resumed(cls, predictor: Predictor, state: SegmenterState, frames: Iterator[Frame]) -> Self:
        """Takes what it needs of `frames`, which start at the state's `first_needed_tick`."""
        segmenter, state = cls(predictor), deepcopy(state)
        segmenter.ticks = state.first_needed_tick
        segmenter._merger.runs = {run.label: run for run in state.runs}
        segmenter._stretch = Stretch(predictor, state.stretch) if state.stretch else None
        while segmenter.ticks < state.ticks:
            segmenter._watch(next(frames))
        while len(segmenter._recent) > state.voting_ticks:
            segmenter._recent.popleft()
        return segmenter

    def state(self) -> SegmenterState:
        first, stretch = self._deciding[0][1] if self._deciding else 0, self._stretch
        return SegmenterState(
            first_needed_tick=min(first, stretch.first_needed_tick) if stretch else first,
            ticks=self.ticks,
            voting_ticks=len(self._recent),
            runs=deepcopy(tuple(self._merger.runs.values())),
            stretch=deepcopy(stretch.state) if stretch else None,
        )

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Event]:
        """With `hurry`, windows are skipped, and the next one that is scored stands for them."""
        tick = self.ticks
        self._watch(frame)
        moving = [at for at, _, moved in self._recent if moved]
        in_motion = len(moving) > _VOTING_TICKS // 2
        if self._stretch is None:
            if not in_motion:
                return []
            first = max(moving[0] - 1, self._recent[0][0])  # the change began a tick earlier
            self._stretch = Stretch(self._predictor, StretchState(first, first, first, first))
            for at, earlier, _ in self._recent:
                self._stretch.keep(at, earlier)

        if in_motion:
            self._stretch.state.stop = moving[-1] + 1
        if tick - self._stretch.state.stop > LONGEST_PAUSE_TICKS + _VOTING_TICKS // 2:
            return self.finish()
        return [] if hurry else self._merge(self._stretch.advance())

    def finish(self) -> list[Event]:
        """Ends whatever is going on."""
        stretch, self._stretch = self._stretch, None
        self._recent.clear()
        if stretch is None:
            return []
        return [*self._merge(stretch.advance(to_the_end=True)), *self._merger.finish()]

    def _watch(self, frame: Frame) -> None:
        if not self._deciding or frame.seconds != self._deciding[-1][0]:
            self._deciding.append((frame.seconds, self.ticks))
        self._recent.append((self.ticks, frame, self._detector(frame)))
        if self._stretch:
            self._stretch.keep(self.ticks, frame)
        self.ticks += 1

    def _merge(self, settled: Iterator[tuple[int, np.ndarray]]) -> list[Event]:
        card = self._predictor.card
        events: list[Event] = []
        least = np.maximum(card.class_thresholds or 0, card.threshold)
        for tick, scores in settled:
            leading = self._multi_label | (np.arange(len(scores)) == scores.argmax())
            held = {
                card.classes[index]: float(scores[index])
                for index in np.flatnonzero(leading & (scores >= least))
                if card.classes[index] != card.background
            }
            events += self._merger.add(tick, held)
        return events
