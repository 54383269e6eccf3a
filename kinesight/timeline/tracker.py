"""Slides a model's window over each stretch of motion, and turns its scores into events."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.predictor import Predictor
from kinesight.sampling import Views
from kinesight.timeline.segments import LONGEST_PAUSE_TICKS, SHORTEST_TICKS, Event, Merger, Segment
from kinesight.timeline.stillness import MotionDetector
from kinesight.video import Frame, Source, open_video

_WINDOWS_PER_TICK = 4
# Motion counts once it fills most of these ticks, which a ticking clock or a keyframe does not.
_VOTING_TICKS = 7


def timeline(
    predictor: Predictor,
    source: Source,
    *,
    name: str | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Segment]:
    """The actions in a video of any length, in order. `on_progress` gets the fraction done.

    >>> timeline(Predictor.load("model"), "hallway.mp4")
    [Segment(start=3.2, end=6.067, label='walk', score=0.94)]
    """
    tracker, events = Tracker(predictor), []
    with open_video(source, name=name, settings=predictor.settings) as video:
        ticks = ticks_between(None, None, video.seconds)
        for tick, frame in zip(ticks, video.at_ticks(ticks, verify=True), strict=True):
            events += tracker.add(frame)
            if on_progress and (tick % TICKS_PER_SECOND == 0 or tick == ticks[-1]):
                on_progress((tick + 1) / len(ticks))
    events += tracker.finish()
    ended = [event.segment for event in events if event.kind == "end"]
    ended.sort(key=lambda segment: segment.start)
    return [replace(each, end=min(each.end, round(video.seconds, 3))) for each in ended]


class Tracker:
    """Takes the frame of every tick, from tick 0. It holds one window, however long it runs."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._detector = MotionDetector()
        self._multi_label = predictor.card.task == "multi"
        self._merger = Merger(overlapping=self._multi_label)
        self._recent: deque[tuple[int, Frame, bool]] = deque(maxlen=_VOTING_TICKS)
        self._stretch: _Stretch | None = None
        self.ticks = 0

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Event]:
        """With `hurry`, windows are skipped, and the next one that is scored stands for them."""
        tick = self.ticks
        self.ticks += 1
        self._recent.append((tick, frame, self._detector(frame)))
        moving = [at for at, _, moved in self._recent if moved]
        in_motion = len(moving) > _VOTING_TICKS // 2
        if self._stretch is not None:
            self._stretch.keep(tick, frame)
        elif in_motion:
            first = max(moving[0] - 1, self._recent[0][0])  # the change began a tick earlier
            self._stretch = _Stretch(self._predictor, first)
            for at, earlier, _ in self._recent:
                self._stretch.keep(at, earlier)
        else:
            return []

        if in_motion:
            self._stretch.stop = moving[-1] + 1
        if tick - self._stretch.stop > LONGEST_PAUSE_TICKS + _VOTING_TICKS // 2:
            return self.finish()
        return [] if hurry else self._merge(self._stretch.advance())

    def finish(self) -> list[Event]:
        """Ends whatever is going on."""
        stretch, self._stretch = self._stretch, None
        self._recent.clear()
        if stretch is None:
            return []
        return [*self._merge(stretch.advance(to_the_end=True)), *self._merger.finish()]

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


class _Stretch:
    """Ticks of motion, from `first` to before `stop`. Windows stay inside, as a cut clip would."""

    def __init__(self, predictor: Predictor, first: int) -> None:
        self._predictor, self._card = predictor, predictor.card
        self.first = self.stop = first
        self._length = max(SHORTEST_TICKS, round(self._card.window_seconds * TICKS_PER_SECOND))
        self._stride = self._length // _WINDOWS_PER_TICK
        self._views = Views(self._card.preset.backbone)
        self._scored_up_to = self._settled_up_to = first
        self._votes: deque[tuple[range, np.ndarray]] = deque(maxlen=2 * _WINDOWS_PER_TICK + 1)

    def keep(self, tick: int, frame: Frame) -> None:
        """Which ticks a window will sample depends on where the motion stops, so all are kept."""
        self._views.add(tick, frame)
        self._views.forget_before(self.stop - self._length)

    def advance(self, *, to_the_end: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """Scores the latest window if one is due. Yields the ticks whose scores are now final."""
        window = range(max(self.first, self.stop - self._length), self.stop)
        unscored = self.stop - self._scored_up_to
        if to_the_end and len(window) < SHORTEST_TICKS:
            return
        if not to_the_end and (len(window) < self._length or unscored < self._stride):
            return
        if unscored:
            sampler = self._predictor.sampler(window, self._views)
            self._votes.append((window, self._predictor.scores(sampler)))
            self._scored_up_to = self.stop
        settled = self.stop if to_the_end else window.start + self._stride
        for tick in range(self._settled_up_to, settled):
            yield tick, self._smoothed(tick)
        self._settled_up_to = settled

    def _smoothed(self, tick: int) -> np.ndarray:
        """The mean of the windows' scores, each weighed by how deep inside it the tick lies."""
        depths = [min(tick + 1 - window.start, window.stop - tick) for window, _ in self._votes]
        if max(depths) <= 0:
            return self._votes[-1][1]
        return np.average([scores for _, scores in self._votes], 0, np.maximum(depths, 0))
