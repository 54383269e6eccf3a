"""From the frames of a camera or a recording to events, for the picture, its zones or subjects."""

from collections.abc import Callable
from dataclasses import replace

from kinesight.clips import TICKS_PER_SECOND
from kinesight.inference.predictor import Predictor
from kinesight.subjects.detector import Detector
from kinesight.subjects.tracker import Tracked, Tracker
from kinesight.subjects.views import subject_frame
from kinesight.timeline.decoder import Decoder, Threshold, check_threshold
from kinesight.timeline.lanes import Lane, scorer_for
from kinesight.timeline.scope import MOTION, Scope
from kinesight.timeline.segments import Event
from kinesight.video import Frame
from kinesight.video.regions import WHOLE, Box, Focus

# A subject on the border of a zone is still watched for this long, so that it does not flicker.
_LEAVING_TICKS = TICKS_PER_SECOND // 3
# A temporal model has learnt from whole pictures. It sees these, unless a subject's length is
# less than this share of their height.
_LARGE_SUBJECT = 0.3
# No model was trained on a zone with the rest blurred, and its weak guesses there are mostly wrong.
_LEAST_ZONE_SCORE = 0.35


class Watcher:
    """Takes the frame of every tick, from tick 0. With a scope, segments are `PlacedSegment`s."""

    def __init__(
        self,
        predictor: Predictor,
        name: str,
        scope: Scope,
        threshold: Threshold = None,
        *,
        live: bool = False,
        on_tracked: Callable[[int, Tracked], None] = lambda tick, tracked: None,
    ) -> None:
        check_threshold(predictor.card, threshold)
        self._predictor, self._name, self._scope = predictor, name, scope
        self._threshold, self._live, self._on_tracked = threshold, live, on_tracked
        self.ticks = self._tracked_ticks = self.unknown_ticks = 0
        # Each subject's box in the latest frame.
        self.boxes: dict[int, Box] = {}
        self._tracker: Tracker | None = None
        # By the subject's number, by the zone's name, or under "" for the whole picture.
        self._lanes: dict[int | str, Lane] = {}
        self._last_seen: dict[int, tuple[int, tuple[str, ...]]] = {}
        self._large: set[int] = set()
        if scope.subjects == MOTION:
            self._tracker = Tracker(None, name, live=live)
        elif scope.subjects:
            detector = Detector(predictor.folder, scope.subjects, predictor.settings)
            self._tracker = Tracker(detector, name, live=live)
        else:
            self._lanes = {zone: self._lane() for zone in scope.zones or [""]}

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Event]:
        self.ticks += 1
        if self._tracker:
            return [e for each in self._tracker.add(frame) for e in self._subjects(each, hurry)]
        if not self._scope.zones:
            return self._lanes[""].add(frame, hurry=hurry)
        return [
            event
            for zone, outline in self._scope.zones.items()
            for event in self._lanes[zone].add(
                replace(frame, focus=Focus(outline)), (zone,), hurry=hurry
            )
        ]

    def finish(self) -> list[Event]:
        held = self._tracker.finish() if self._tracker else []
        events = [event for tracked in held for event in self._subjects(tracked, False)]
        return events + [event for key in list(self._lanes) for event in self._close(key)]

    def _subjects(self, tracked: Tracked, hurry: bool) -> list[Event]:
        tick, self._tracked_ticks = self._tracked_ticks, self._tracked_ticks + 1
        self.boxes = {id: sighting.box for id, sighting in tracked.subjects.items()}
        for id, box in self.boxes.items():
            if (zones := self._scope.zones_of(box)) or not self._scope.zones:
                self._last_seen[id] = tick, zones
        self._last_seen = {
            id: seen
            for id, seen in self._last_seen.items()
            if id in self.boxes and tick - seen[0] <= _LEAVING_TICKS
        }
        events = [e for id in [*self._lanes] if id not in self._last_seen for e in self._close(id)]
        for id, (_, zones) in self._last_seen.items():
            events += self._watch(tracked, id, tick, zones, hurry)
        watched = {id: each for id, each in tracked.subjects.items() if id in self._last_seen}
        self._on_tracked(tick, Tracked(tracked.frame, watched))
        return events

    def _watch(
        self, tracked: Tracked, id: int, tick: int, zones: tuple[str, ...], hurry: bool
    ) -> list[Event]:
        sighting = tracked.subjects[id]
        if id not in self._lanes:
            self._lanes[id] = self._lane(tick, id)
        if self._predictor.temporal and sighting.pixels >= _LARGE_SUBJECT * tracked.frame.height:
            self._large.add(id)
        others = [box for other, box in self.boxes.items() if other != id]
        frame = subject_frame(tracked.frame, sighting.box, sighting.pixels, others)
        frame = frame.within(WHOLE) if id in self._large else frame
        return self._lanes[id].add(frame, zones, hurry=hurry)

    def _lane(self, first_tick: int = 0, subject: int | None = None) -> Lane:
        scorer = scorer_for(
            self._predictor, self._name, live=self._live, subjects=self._scope.subjects
        )
        least = _LEAST_ZONE_SCORE if self._scope.zones and not subject else 0
        decoder = Decoder(self._predictor.card, self._threshold, live=self._live, least_score=least)
        return Lane(scorer, decoder, first_tick, subject)

    def _close(self, key: int | str) -> list[Event]:
        lane = self._lanes.pop(key)
        events = lane.finish()
        self.unknown_ticks += lane.decoder.state.unknown_ticks
        self._large -= {key}
        return events
