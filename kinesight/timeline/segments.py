"""Merges the labels of single ticks into segments, as they come."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from kinesight.clips import TICKS_PER_SECOND

SHORTEST_TICKS = 8
LONGEST_PAUSE_TICKS = 7


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    label: str
    score: float


@dataclass(frozen=True)
class PlacedSegment(Segment):
    """Of a timeline with subjects or zones. `subject` is None where it has only zones."""

    subject: int | None
    zones: tuple[str, ...]


@dataclass(frozen=True)
class Subject:
    """`boxes` are rows of seconds, x0, y0, x1 and y1 in fractions of the frame, five a second."""

    id: int
    boxes: list[list[float]]


class Timeline(list[Segment]):
    """Segments in order. In `unknown_seconds` the video showed none of the model's classes.

    `subjects` is None unless they were asked for.
    """

    def __init__(
        self,
        segments: Iterable[Segment] = (),
        unknown_seconds: float = 0.0,
        subjects: list[Subject] | None = None,
    ) -> None:
        super().__init__(segments)
        self.unknown_seconds, self.subjects = unknown_seconds, subjects

    def as_json(self) -> dict[str, Any]:
        body = {"segments": list(map(asdict, self)), "unknown_seconds": self.unknown_seconds}
        return body if self.subjects is None else body | {"subjects": [*map(asdict, self.subjects)]}


@dataclass(frozen=True)
class Event:
    """The start or the end of a segment. At a start, `segment` is the part seen so far."""

    kind: Literal["start", "end"]
    segment: Segment


@dataclass
class Run:
    """A label that has been predicted since tick `first`, apart from short pauses."""

    label: str
    first: int
    stop: int = 0
    ticks: int = 0
    score_sum: float = 0
    has_started: bool = False

    def event(self, kind: Literal["start", "end"]) -> Event:
        start, end = (round(tick / TICKS_PER_SECOND, 3) for tick in (self.first, self.stop))
        return Event(kind, Segment(start, end, self.label, round(self.score_sum / self.ticks, 4)))


class Merger:
    """Drops flickers and bridges pauses. Unless `overlapping`, one label holds at a time.

    A segment's start is told once its mean score reaches its label's threshold, if it has one.
    """

    def __init__(
        self,
        *,
        overlapping: bool,
        shortest_ticks: int = SHORTEST_TICKS,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        self._thresholds = thresholds or {}
        self._overlapping, self._shortest_ticks = overlapping, shortest_ticks
        self.runs: dict[str, Run] = {}

    def add(self, tick: int, scores: Mapping[str, float]) -> Iterator[Event]:
        """Takes the labels predicted at a tick. Ticks ascend, and a skipped tick has no labels."""
        for run in list(self.runs.values()):
            if tick - run.stop > LONGEST_PAUSE_TICKS:
                yield from self._close(run)
        for label, score in scores.items():
            run = self.runs.setdefault(label, Run(label, tick))
            run.stop, run.ticks, run.score_sum = tick + 1, run.ticks + 1, run.score_sum + score
            if run.ticks == self._shortest_ticks and not self._overlapping:
                yield from self._give_way_to(run)
            is_sure = run.score_sum >= run.ticks * self._thresholds.get(label, 0)
            if is_sure and run.ticks >= self._shortest_ticks and not run.has_started:
                run.has_started = True
                yield run.event("start")

    def finish(self) -> Iterator[Event]:
        for run in list(self.runs.values()):
            yield from self._close(run)

    def _give_way_to(self, newcomer: Run) -> Iterator[Event]:
        for run in list(self.runs.values()):
            if run is not newcomer:
                run.stop = min(run.stop, newcomer.first)
                yield from self._close(run)

    def _close(self, run: Run) -> Iterator[Event]:
        del self.runs[run.label]
        if run.has_started:
            yield run.event("end")
