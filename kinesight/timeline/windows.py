"""Scores a run of frames with a model of cut clips: by windows in motion, and once when still."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import VideoError
from kinesight.inference.predictor import Predictor
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.timeline.decoder import Span
from kinesight.timeline.scope import MOTION
from kinesight.timeline.segments import LONGEST_PAUSE_TICKS, SHORTEST_TICKS
from kinesight.timeline.stillness import FRAMES_COMPARED, MotionDetector
from kinesight.timeline.stretch import Stretch, StretchState, window_scores
from kinesight.video import Frame

# Motion must show in most of this many ticks, which rules out a ticking clock or a keyframe.
_VOTING_TICKS = 7
# A video is a time lapse if it starts with this many frames at a steady rate under 1 a second.
_TIME_LAPSE_FRAMES = 5
# Familiarity mostly guards against curtains and unrelated video, which a detector has ruled out.
_DETECTED_LEEWAY = 0.09


@dataclass
class WindowState:
    """A scorer without its frames. To resume, decode from `first_needed_tick` to `ticks`."""

    kind: Literal["windows"] = "windows"
    first_needed_tick: int = 0
    ticks: int = 0
    voting_ticks: int = 0
    scored_up_to: int = 0
    stretch: StretchState | None = None
    # The answer that holds while nothing moves, as `window_scores` gives it.
    still: list[float] | None = None


class WindowScorer:
    """Takes the frame of every tick, from tick 0. It holds one window, however long it runs."""

    pause_ticks = TICKS_PER_SECOND

    def __init__(self, predictor: Predictor, name: str, subjects: str | None = None) -> None:
        """`subjects` is the kind of subject that the frames show one of. That cannot be resumed."""
        self._thrifty = subjects is not None
        if subjects not in (None, MOTION):
            predictor = predictor.with_leeway(_DETECTED_LEEWAY)
        self._predictor, self._name, self._detector = predictor, name, MotionDetector()
        self._recent: deque[tuple[int, Frame, bool]] = deque(maxlen=_VOTING_TICKS)
        # The frames that decided `_recent`: each one's time, and the tick that first showed it.
        self._deciding: deque[tuple[float, int]] = deque(maxlen=_VOTING_TICKS + FRAMES_COMPARED)
        self._stretch: Stretch | None = None
        self._still: list[float] | None = None
        self._scored_up_to = self.ticks = 0

    def resume(self, state: WindowState, frames: Iterator[Frame]) -> None:
        """Takes what it needs of `frames`, which start at the state's `first_needed_tick`."""
        self.ticks, self._scored_up_to = state.first_needed_tick, state.scored_up_to
        self._stretch = Stretch(self._predictor, deepcopy(state.stretch)) if state.stretch else None
        self._still = state.still
        while self.ticks < state.ticks:
            self._watch(next(frames))
        while len(self._recent) > state.voting_ticks:
            self._recent.popleft()

    def state(self) -> WindowState:
        first, stretch = self._deciding[0][1] if self._deciding else 0, self._stretch
        return WindowState(
            first_needed_tick=min(first, stretch.first_needed_tick) if stretch else first,
            ticks=self.ticks,
            voting_ticks=len(self._recent),
            scored_up_to=self._scored_up_to,
            stretch=deepcopy(stretch.state) if stretch else None,
            still=self._still,
        )

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Span]:
        """With `hurry`, windows are skipped, and the next one that is scored stands for them."""
        tick, spans = self.ticks, []
        self._watch(frame)
        moving = [at for at, _, moved in self._recent if moved]
        in_motion = len(moving) > _VOTING_TICKS // 2
        if self._stretch is None:
            # Slow changes add up, and a change too brief to be motion may be a cut.
            if tick % CHUNK_TICKS == 0 or self._recent[0][2]:
                self._still = None
            if not in_motion:
                return self._held(self._recent[0][0])
            first = max(moving[0] - 1, self._recent[0][0])  # the change began a tick earlier
            spans = self._held(first)
            self._stretch = Stretch(
                self._predictor, StretchState(first, first, first, first), thrifty=self._thrifty
            )
            for at, earlier, _ in self._recent:
                self._stretch.keep(at, earlier)

        if in_motion:
            self._stretch.state.stop = moving[-1] + 1
        if tick - self._stretch.state.stop > LONGEST_PAUSE_TICKS + _VOTING_TICKS // 2:
            spans = self._end_stretch()
            self._recent.clear()
            return spans
        return spans if hurry else spans + self._spans(self._stretch.advance())

    def finish(self) -> list[Span]:
        return self._end_stretch() + self._held(self.ticks)

    def _end_stretch(self) -> list[Span]:
        stretch, self._stretch = self._stretch, None
        if not stretch:
            return []
        spans = self._spans(stretch.advance(to_the_end=True))
        self._still = None if spans else self._still
        return spans + self._held(self.ticks)

    def _watch(self, frame: Frame) -> None:
        if not self._deciding or frame.seconds != self._deciding[-1][0]:
            self._deciding.append((frame.seconds, self.ticks))
            if len(self._deciding) == _TIME_LAPSE_FRAMES and self._deciding[0][1] == 0:
                self._refuse_time_lapse()
        self._recent.append((self.ticks, frame, self._detector(frame)))
        if self._stretch:
            self._stretch.keep(self.ticks, frame)
        self.ticks += 1

    def _refuse_time_lapse(self) -> None:
        gaps = [later - earlier for (earlier, _), (later, _) in pairwise(self._deciding)]
        if max(1.05, 0.9 * max(gaps)) < min(gaps):
            raise VideoError(
                f"{self._name} has a frame only every {np.mean(gaps):.3g} s. That rate is too low "
                "for a model of cut clips, which needs a frame a second to see motion."
            )

    def _spans(self, settled: Iterator[tuple[int, np.ndarray]]) -> list[Span]:
        spans = [
            Span(tick, tick + 1, row[:-1].tolist(), bool(row[-1] < 0)) for tick, row in settled
        ]
        self._scored_up_to = spans[-1].stop if spans else self._scored_up_to
        return spans

    def _held(self, stop: int) -> list[Span]:
        """The still ticks before `stop`. Only a class that can be still is reported in them."""
        card, first = self._predictor.card, self._scored_up_to
        if stop <= first:
            return []
        self._scored_up_to = stop
        if not (still_classes := card.can_be_still):
            return [Span(first, stop, [0.0] * len(card.classes), card.background is None)]
        if self._still is None:
            sampler = self._predictor.sampler(range(SHORTEST_TICKS))
            for tick in sampler.ticks:
                sampler.add(tick, self._recent[0][1])
            self._still = window_scores(self._predictor, sampler)
        scores = zip(card.classes, self._still, strict=False)
        kept = [score * (name in still_classes) for name, score in scores]
        return [Span(first, stop, kept, self._still[-1] < 0)]
