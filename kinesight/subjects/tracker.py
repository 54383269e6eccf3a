"""Gives each subject a number, and a box in every frame.

Points on each subject are followed from step to step, and the detector corrects them now and then.
In front of a fixed camera, what stands out from the background tells whether a subject is there.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from kinesight.errors import LimitError
from kinesight.subjects.boxes import (
    NO_BOXES,
    as_boxes,
    clipped,
    covered,
    fractions,
    grown,
    moved,
    overlaps,
    pairs_by_cost,
    sides,
    touches_edge,
)
from kinesight.subjects.detector import Detector
from kinesight.subjects.lookout import SMALLEST_PIXELS, Detections, Lookout
from kinesight.subjects.scene import Scene
from kinesight.subjects.tracks import LOST, Track, boxes_of, look_of, shift_of
from kinesight.video import Frame
from kinesight.video.regions import Box

MAX_SUBJECTS = 30
# A subject's first boxes are traced back through this many frames, unless someone is waiting.
HINDSIGHT_TICKS = 24

_STEP_SECONDS = 0.12
# A subject that is lost can be recognised again for this long.
_MEMORY_SECONDS = 5.0
# The confidence that makes a new subject: alone, beside another, and where nothing stands out.
_SURE_ALONE, _SURE_BESIDE, _SURE_AT_REST = 0.8, 0.9, 0.97
# With no detector, motion makes a subject once it has been seen at so many steps.
_MOTION_SIGHTINGS = 4
_NEWCOMER_SHARE, _MOST_EMPTY_STEPS = 0.2, 4
# A box less than this share as long as a subject that it touches is only a part of that one.
_FRAGMENT = 0.45
# How far a moving box goes, at each step, towards the middle of what stands out.
_PULL = 0.4
_MOST_MISMATCH = 1.6
# The gain is changed only by this factor or more, as the background is then learnt again.
_GAIN_STEP = 1.5


@dataclass(frozen=True)
class Sighting:
    """`pixels` is the subject's length at full stretch. A box is a guess while it is hidden."""

    box: Box
    pixels: float
    is_guess: bool


@dataclass
class Tracked:
    frame: Frame
    subjects: dict[int, Sighting] = field(default_factory=dict)


class Tracker:
    """Takes the frame of every tick. With no detector, a subject is anything that moves."""

    def __init__(self, detector: Detector | None, name: str, *, live: bool = False) -> None:
        self._lookout, self._name, self._ids = detector and Lookout(detector), name, count(1)
        self._hindsight, self._held = 0 if live else HINDSIGHT_TICKS, deque[Tracked]()
        self._tracks: list[Track] = []
        # These two are those of the latest step.
        self._frame: Frame
        self._scene: Scene

    def add(self, frame: Frame) -> list[Tracked]:
        """Returns the frames whose subjects are now settled, in order."""
        if not hasattr(self, "_frame"):
            self._frame = replace(frame, gain=frame.needed_gain())
            self._scene = Scene(self._frame)
            self._detect()
        elif frame.seconds - self._frame.seconds >= _STEP_SECONDS:
            self._step(frame)
            self._detect()
        ahead = frame.seconds - self._frame.seconds
        subjects = {
            track.id: self._sighting(track, moved(track.box, track.velocity * ahead))
            for track in self._present
            if track.id
        }
        if len(subjects) > MAX_SUBJECTS:
            raise LimitError(
                f"{self._name} shows {len(subjects)} subjects at {frame.seconds:.1f} s, over the "
                f"limit of {MAX_SUBJECTS} at a time."
            )
        self._held.append(Tracked(frame.for_keeping(), subjects))
        return [self._held.popleft()] if len(self._held) > self._hindsight else []

    def finish(self) -> list[Tracked]:
        return list(self._held)

    @property
    def _present(self) -> list[Track]:
        return [track for track in self._tracks if track.misses < LOST]

    @property
    def _picture(self) -> np.ndarray:
        return np.array([0.0, 0.0, *self._frame.display.size_wh])

    def _others(self, track: Track | None) -> list[Track]:
        return [each for each in self._tracks if each is not track and not each.misses]

    def _step(self, frame: Frame) -> None:
        before, gain = self._frame, frame.needed_gain()
        if 1 / _GAIN_STEP < gain / before.gain < _GAIN_STEP:
            self._frame = replace(frame, gain=before.gain)
            self._scene.add(self._frame, boxes_of(self._present))
        else:
            self._frame = replace(frame, gain=gain)
            self._scene = Scene(self._frame)
        for track in self._present:
            self._follow(track, before)
        self._tracks = [
            track
            for track in self._tracks
            if track.misses < LOST
            or (track.id and frame.seconds - track.seen_seconds < _MEMORY_SECONDS)
            if covered(track.box[None], self._picture[None]).item() >= 0.4
        ]

    def _follow(self, track: Track, before: Frame) -> None:
        elapsed = self._frame.seconds - before.seconds
        if track.misses:
            track.velocity = track.course
        elif self._scene.moves_in(track.box):
            shift = shift_of(before, self._frame, track.box, track.velocity * elapsed)
            track.velocity = track.velocity if shift is None else shift / elapsed
            track.has_moved = True
        else:
            track.velocity = np.zeros(2)
        if track.velocity.any():
            track.box = moved(track.box, track.velocity * elapsed)
            pull = self._scene.pull(track.box, boxes_of(self._others(track)))
            track.box = moved(track.box, _PULL * pull)
        # Two boxes may pass over one another, but at rest each needs something of its own.
        others = NO_BOXES if track.velocity.any() else boxes_of(self._others(track))
        track.empty_steps = (track.empty_steps + 1) * self._scene.is_empty(track.box, others)
        if track.empty_steps >= _MOST_EMPTY_STEPS:
            self._lose(track, LOST)

    def _detect(self) -> None:
        if not self._lookout:
            boxes = self._scene.moving_boxes(NO_BOXES, with_foreground=True)
            restless = [
                each for each in self._present if each.has_moved or each.misses or not each.id
            ]
            self._assign(Detections(boxes, np.ones(len(boxes)), restless))
        elif found := self._lookout(self._frame, self._scene, self._present):
            self._assign(found)

    def _assign(self, found: Detections) -> None:
        frame, tracks = self._frame, list(self._tracks)
        is_whole = ~self._are_fragments(found.boxes)
        boxes, confidences = found.boxes[is_whole], found.confidences[is_whole]
        looks = np.array([look_of(frame, box) for box in boxes])
        costs = [track.mismatches(frame.seconds, boxes, looks) for track in tracks if len(boxes)]
        pairs = pairs_by_cost(np.reshape(costs, (len(tracks), len(boxes))), _MOST_MISMATCH)
        for row, column in pairs.items():
            tracks[row].see(frame, boxes[column])
        for track in found.looked_for:
            if track.seen_seconds < frame.seconds:
                self._miss(track)
        for column, (box, confidence) in enumerate(zip(boxes, confidences, strict=True)):
            if column not in pairs.values() and self._is_newcomer(box, confidence):
                self._tracks.append(Track(frame, box))
        for track in self._present:
            if not track.id and (self._lookout or track.sightings >= _MOTION_SIGHTINGS):
                track.id = next(self._ids)
                self._trace_back(track)

    def _are_fragments(self, boxes: np.ndarray) -> np.ndarray:
        """Such as the head of a subject who stands behind a sign."""
        wholes = np.vstack([boxes, boxes_of(self._present)])
        is_small = sides(boxes).max(axis=1)[:, None] < _FRAGMENT * sides(wholes).max(axis=1)
        return np.any(is_small & (covered(boxes, grown(wholes, 0.1, 0.1)) > 0.3), axis=1)

    def _is_newcomer(self, box: np.ndarray, confidence: float) -> bool:
        if self._lookout and sides(box).max() < SMALLEST_PIXELS:
            return False
        known = boxes_of(self._others(None))
        share, hidden = self._scene.occupancy(box, known), covered(box[None], known).sum()
        if share is not None and share >= _NEWCOMER_SHARE:
            # A second, doubtful box on a known subject is common, and one on its own is not.
            return bool(confidence >= (_SURE_BESIDE if hidden else _SURE_ALONE) and hidden < 0.6)
        # What neither stands out nor moves is a part of the scene that looks like a subject.
        if (
            confidence < _SURE_AT_REST
            or hidden >= 0.3
            or not (share is None or self._scene.moves_in(box))
        ):
            return False
        self._scene.forget(box)
        return True

    def _miss(self, track: Track) -> None:
        """The detector may not know a subject that lies, so one that is plainly there is kept."""
        others = grown(boxes_of(self._others(track)), 0.1, 0.1)
        boxes = self._scene.foreground_boxes(others)
        # Beside another subject, there is no telling whose a patch is.
        boxes = boxes[~overlaps(grown(boxes, 0.1, 0.1), others).any(axis=1)]
        length = sides(boxes).max(axis=1) / track.pixels
        shares = overlaps(track.box[None], boxes)[0] * ((length > 0.5) & (length < 1.6))
        if (
            track.id
            and shares.max(initial=0) > 0.2
            and self._scene.is_solid(boxes[shares.argmax()])
        ):
            track.see(self._frame, boxes[shares.argmax()], is_sure=False)
        elif track.id and track.is_unchanged(self._frame):
            track.see(self._frame, track.seen_box, is_sure=False)
        else:
            track.course = track.course * track.velocity.any()  # One who has stopped stays.
            expected = track.expected_box(self._frame.seconds)
            self._lose(track, 1 if track.id else LOST)
            track.box = expected

    def _lose(self, track: Track, misses: int) -> None:
        track.misses += misses
        # One that has left by a side is not expected back, and whoever comes next is someone else.
        if touches_edge(track.box, self._picture, 2)[::2].any():
            self._tracks.remove(track)

    def _trace_back(self, track: Track) -> None:
        assert track.id
        box, later = track.box, self._frame
        for earlier in reversed(self._held):
            frame = replace(earlier.frame, gain=later.gain)
            shift = shift_of(later, frame, box, np.zeros(2))
            if shift is None or covered(moved(box, shift)[None], self._picture[None]).item() < 0.6:
                break
            box, later = moved(box, shift), frame
            sighting, others = self._sighting(track, box), earlier.subjects.values()
            is_hidden = (
                covered(as_boxes(sighting.box), as_boxes([s.box for s in others])).sum() > 0.3
            )
            if is_hidden or not track.resembles(look_of(frame, box)):
                break
            earlier.subjects[track.id] = sighting

    def _sighting(self, track: Track, box: np.ndarray) -> Sighting:
        picture_wh = self._frame.display.size_wh
        inside = clipped(box, picture_wh)
        inside[:2] = np.minimum(inside[:2], np.subtract(picture_wh, 1))
        inside[2:] = np.maximum(inside[2:], inside[:2] + 1)
        return Sighting(
            fractions(inside, picture_wh), track.pixels, bool(track.misses or track.empty_steps)
        )
