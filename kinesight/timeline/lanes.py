"""One timeline in the making: that of the whole picture, of a zone, or of a subject."""

from collections import deque
from dataclasses import replace

from kinesight.clips import TICKS_PER_SECOND
from kinesight.inference.predictor import Predictor
from kinesight.timeline.decoder import Decoder
from kinesight.timeline.segments import Event, PlacedSegment, Segment
from kinesight.timeline.temporal import RestingScorer, TemporalScorer
from kinesight.timeline.windows import WindowScorer
from kinesight.video import Frame

Scorer = WindowScorer | TemporalScorer
_MOST_VISITS = 1000


def scorer_for(
    predictor: Predictor, name: str, *, live: bool = False, subjects: str | None = None
) -> Scorer:
    if predictor.temporal:
        return (RestingScorer if live else TemporalScorer)(predictor.temporal)
    return WindowScorer(predictor, name, subjects)


class Lane:
    """Takes the frame of every tick from `first_tick`, with the zones that it is then of."""

    def __init__(
        self, scorer: Scorer, decoder: Decoder, first_tick: int = 0, subject: int | None = None
    ) -> None:
        self._scorer, self.decoder, self._subject = scorer, decoder, subject
        self._first_tick = self._tick = first_tick
        # The zones from each time on.
        self._visits: deque[tuple[float, tuple[str, ...]]] = deque(maxlen=_MOST_VISITS)

    def add(self, frame: Frame, zones: tuple[str, ...] = (), *, hurry: bool = False) -> list[Event]:
        if zones != (self._visits[-1][1] if self._visits else ()):
            self._visits.append((self._tick / TICKS_PER_SECOND, zones))
        self._tick += 1
        return self._placed(self.decoder.add(self._scorer.add(frame, hurry=hurry)))

    def finish(self) -> list[Event]:
        return self._placed(self.decoder.add(self._scorer.finish()) + self.decoder.finish())

    def _placed(self, events: list[Event]) -> list[Event]:
        if self._subject is None and not self._visits:
            return events
        return [replace(event, segment=self._place(event.segment)) for event in events]

    def _place(self, segment: Segment) -> PlacedSegment:
        offset = self._first_tick / TICKS_PER_SECOND
        start, end = round(segment.start + offset, 3), round(segment.end + offset, 3)
        zones = dict[str, None]()
        for since, names in self._visits:
            if since < end:
                zones = (zones if since > start else {}) | dict.fromkeys(names)
        return PlacedSegment(start, end, segment.label, segment.score, self._subject, (*zones,))
