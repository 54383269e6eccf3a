"""Slides a model's window over one stretch of motion, and smooths its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.inference.glances import Glances
from kinesight.inference.predictor import Predictor
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.timeline.segments import SHORTEST_TICKS
from kinesight.video import Frame

_WINDOWS_PER_TICK = 4
# Every second window is skipped, unless some score differs by this much between its neighbours.
_NOTABLE_CHANGE = 0.2
_LOOK_LASTS_TICKS = 6 * TICKS_PER_SECOND


@dataclass(frozen=True)
class Vote:
    start: int
    stop: int
    scores: list[float]


@dataclass
class StretchState:
    """Motion fills the ticks from `first` to before `stop`."""

    first: int
    stop: int
    scored_up_to: int
    settled_up_to: int
    votes: list[Vote] = field(default_factory=list)


class Stretch:
    """Windows stay inside the motion, as a cut clip would.

    A `thrifty` one is for one of many subjects. Its windows overlap less, and it runs the backbone
    again only when the motion tells of another action, or after a while.
    """

    def __init__(self, predictor: Predictor, state: StretchState, *, thrifty: bool = False) -> None:
        self._predictor, self.state = predictor, state
        self._length = max(SHORTEST_TICKS, round(predictor.card.window_seconds * TICKS_PER_SECOND))
        self._stride = self._length // (2 if thrifty else _WINDOWS_PER_TICK)
        self._thrifty = thrifty
        self._last_look: tuple[Glances, Vote] | None = None
        self._views = Views()

    @property
    def window(self) -> range:
        return range(max(self.state.first, self.state.stop - self._length), self.state.stop)

    @property
    def first_needed_tick(self) -> int:
        return max(self.state.first, self.window.start - self._stride)

    def keep(self, tick: int, frame: Frame) -> None:
        """Which ticks a window will sample depends on where the motion stops, so all are kept."""
        if tick >= self.first_needed_tick:
            self._views.add(tick, frame)
            self._views.forget_before(self.first_needed_tick)

    def advance(self, *, to_the_end: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """Scores the latest window if one is due. Yields the ticks whose scores are now final."""
        state, window = self.state, self.window
        unscored = state.stop - state.scored_up_to
        if to_the_end and len(window) < SHORTEST_TICKS:
            return
        if not to_the_end and (len(window) < self._length or unscored < 2 * self._stride):
            return
        if unscored:
            votes = [self._vote(window)]
            if state.votes and unscored > self._stride and _differ(state.votes[-1], votes[0]):
                votes.insert(
                    0, self._vote(range(self.first_needed_tick, state.stop - self._stride))
                )
            state.votes = [*state.votes[-2 * _WINDOWS_PER_TICK :], *votes]
            state.scored_up_to = state.stop
        settled = state.stop if to_the_end else window.start + self._stride
        for tick in range(state.settled_up_to, settled):
            yield tick, self._smoothed(tick)
        state.settled_up_to = settled

    def _vote(self, window: range) -> Vote:
        sampler = self._predictor.sampler(window, self._views)
        if self._last_look and window.stop - self._last_look[1].stop < _LOOK_LASTS_TICKS:
            encoding, earlier = self._last_look
            vote = Vote(
                window.start, window.stop, window_scores(self._predictor, sampler, encoding)
            )
            if not _differ(earlier, vote):
                return vote
        encoding = self._predictor.encoding(sampler)
        vote = Vote(window.start, window.stop, window_scores(self._predictor, sampler, encoding))
        self._last_look = (encoding, vote) if self._thrifty else None
        return vote

    def _smoothed(self, tick: int) -> np.ndarray:
        """The mean of the windows' scores, weighted by the tick's distance from their edges."""
        votes = self.state.votes
        depths = [min(tick + 1 - vote.start, vote.stop - tick) for vote in votes]
        if max(depths) <= 0:
            return np.array(votes[-1].scores)
        return np.average([vote.scores for vote in votes], 0, np.maximum(depths, 0))


def window_scores(
    predictor: Predictor, sampler: ClipSampler, encoding: Glances | None = None
) -> list[float]:
    """Each class's probability and, last, the familiarity, which is smoothed along with them."""
    outputs = predictor.sampled_outputs(sampler, encoding)
    return [*outputs["scores"].tolist(), float(outputs.get("familiarity", 1))]


def _differ(one: Vote, other: Vote) -> bool:
    return bool(np.abs(np.subtract(one.scores, other.scores)[:-1]).max() > _NOTABLE_CHANGE)
