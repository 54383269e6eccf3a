"""Gives each subject a number and a box in every frame.

The detector is costly, so it looks about once a second, and only at subjects that have moved and at
motion that nobody explains. In between, points on each subject are followed.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from kinesight.errors import LimitError
from kinesight.subjects.boxes import (
    as_boxes,
    clipped,
    covered,
    fractions,
    grown,
    middles,
    moved,
    overlaps,
    pairs_by_cost,
    sides,
    touches_edge,
)
from kinesight.subjects.detector import Detector, Patch
from kinesight.subjects.scene import Scene
from kinesight.subjects.tracks import Track, look_of, shift_of
from kinesight.video import Frame
from kinesight.video.exposure import METERED_WH, gain_for
from kinesight.video.regions import Box

MAX_SUBJECTS = 30
# A subject's first boxes are traced back through this many frames, unless someone is waiting.
HINDSIGHT_TICKS = 8

_STEP_SECONDS = 0.12
# The time between looks: at known subjects, and at new motion.
_LOOK_SECONDS, _URGENT_LOOK_SECONDS = 1.0, 0.35
# Motion in which the detector found nobody is left alone for this long.
_IGNORING_SECONDS = 10.0
# A subject that is not found is carried on for one miss, and can be recognised again for this long.
_MEMORY_SECONDS = 5.0
_SUBJECT_PIXELS, _MOTION_PIXELS = 100, 70
_SWEEP_AREAS, _MOST_MOTION_PATCHES = (512 * 384, 1280 * 720), 8
# The confidence that makes a new subject: where something moves, and where nothing does.
_SURE_IN_MOTION, _SURE_AT_REST = 0.9, 0.97
# With no detector, motion makes a subject once it has been seen at so many steps.
_MOTION_SIGHTINGS = 4
# A box is empty if less than the first share of it stands out, and a newcomer's needs the second.
_EMPTY_SHARE, _NEWCOMER_SHARE, _MOST_EMPTY_STEPS = 0.06, 0.2, 4
_PULL = 0.4
_MOST_COST, _LOOK_WEIGHT = 1.6, 4.0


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
        self._detector, self._name, self._ids = detector, name, count(1)
        self._hindsight, self._held = 0 if live else HINDSIGHT_TICKS, deque[Tracked]()
        self._tracks: list[Track] = []
        self._ignored: list[tuple[float, np.ndarray]] = []
        self._scene: Scene | None = None
        self._frame: Frame
        self._looked, self._needs_sweep = -np.inf, True

    def add(self, frame: Frame) -> list[Tracked]:
        """Returns the frames whose subjects are now settled, in order."""
        if not self._scene:
            self._frame = replace(frame, gain=gain_for(frame.grey(METERED_WH)))
            self._scene = Scene(self._frame)
            self._find()
        elif frame.seconds - self._frame.seconds >= _STEP_SECONDS:
            self._follow(replace(frame, gain=self._frame.gain))
            self._find()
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
        self._held.append(Tracked(frame, subjects))
        return [self._held.popleft()] if len(self._held) > self._hindsight else []

    def finish(self) -> list[Tracked]:
        return list(self._held)

    @property
    def _present(self) -> list[Track]:
        return [track for track in self._tracks if track.misses < 2]

    @property
    def _picture(self) -> np.ndarray:
        return np.array([0.0, 0.0, *self._frame.display.size_wh])

    def _others(self, track: Track) -> np.ndarray:
        return _boxes([each for each in self._present if each is not track and not each.misses])

    def _is_empty(self, box: np.ndarray) -> bool:
        assert self._scene
        share = self._scene.occupancy(box, as_boxes([]))
        return share is not None and share < _EMPTY_SHARE

    def _follow(self, frame: Frame) -> None:
        assert self._scene
        before, self._frame = self._frame, frame
        elapsed = frame.seconds - before.seconds
        self._scene.add(frame, _boxes(self._present))
        for track in self._present:
            if track.misses:
                track.velocity = track.course
            elif self._scene.moves_in(track.box):
                shift = shift_of(before, frame, track.box, track.velocity * elapsed)
                track.velocity = track.velocity if shift is None else shift / elapsed
                track.has_moved = True
            else:
                track.velocity = np.zeros(2)
            track.box = moved(track.box, track.velocity * elapsed)
            if track.velocity.any():
                track.box = moved(
                    track.box, _PULL * self._scene.pull(track.box, self._others(track))
                )
            is_outside = covered(track.box[None], self._picture[None]).item() < 0.4
            track.empty_steps = (track.empty_steps + 1) * self._is_empty(track.box)
            if is_outside or track.empty_steps >= _MOST_EMPTY_STEPS:
                track.misses = 2
        self._tracks = [
            track
            for track in self._tracks
            if track.misses < 2
            or (track.id and frame.seconds - track.seen_seconds < _MEMORY_SECONDS)
        ]

    def _find(self) -> None:
        assert self._scene
        scene, frame = self._scene, self._frame
        restless = [track for track in self._present if track.has_moved or track.misses]
        if not self._detector:
            boxes = scene.moving_boxes(as_boxes([]), with_foreground=True)
            return self._assign(boxes, np.ones(len(boxes)), restless)
        waited = frame.seconds - self._looked
        is_due, patches, motion = waited >= _LOOK_SECONDS, [], as_boxes([])
        if waited >= _URGENT_LOOK_SECONDS:
            motion = self._unexplained_motion()
        self._needs_sweep |= scene.is_new
        if self._needs_sweep and is_due:
            area, self._needs_sweep = sides(self._picture).prod(), False
            # A camera that keeps moving is swept at every look, so only the first sweep is fine.
            most = _SWEEP_AREAS[1 if waited == np.inf else 0]
            patches.append(
                Patch(self._picture, (np.clip(area, _SWEEP_AREAS[0], most) / area) ** 0.5)
            )
        if not is_due:
            smallest = min((track.pixels for track in self._present), default=0)
            motion = motion[sides(motion).max(axis=1) >= 0.5 * smallest]
            restless = [t for t in restless if overlaps(grown(t.box[None], 1, 0.5), motion).any()]
        motion = motion[np.argsort(-sides(motion).prod(axis=1))[:_MOST_MOTION_PATCHES]]
        patches += [
            Patch(grown(box, 1.3, 1.3), _MOTION_PIXELS / sides(box).max()) for box in motion
        ]
        patches += [Patch(grown(t.box, 0.55, 0.3), _SUBJECT_PIXELS / t.pixels) for t in restless]
        if patches:
            self._looked = frame.seconds
            boxes, confidences = self._detector(frame, patches)
            self._assign(boxes, confidences, restless)
            is_empty = ~covered(motion, boxes).any(axis=1)
            self._ignored += [(frame.seconds, box) for box in grown(motion[is_empty], 0.2, 0.2)]
        return None

    def _unexplained_motion(self) -> np.ndarray:
        assert self._scene
        now = self._frame.seconds
        self._ignored = [each for each in self._ignored if now - each[0] < _IGNORING_SECONDS]
        boxes = self._scene.moving_boxes(grown(_boxes(self._present), 0.3, 0.25))
        return boxes[
            ~(covered(boxes, as_boxes([box for _, box in self._ignored])) > 0.8).any(axis=1)
        ]

    def _assign(self, boxes: np.ndarray, confidences: np.ndarray, looked_for: list[Track]) -> None:
        assert self._scene
        frame, tracks = self._frame, list(self._tracks)
        looks = [look_of(frame, box) for box in boxes]
        costs = [[self._cost(t, *each) for each in zip(boxes, looks, strict=True)] for t in tracks]
        pairs = pairs_by_cost(np.reshape(costs, (len(tracks), len(boxes))), _MOST_COST)
        for row, column in pairs.items():
            if tracks[row].misses:
                tracks[row].velocity = tracks[row].course
            tracks[row].see(frame, boxes[column])
        for track in looked_for:
            if track.seen_seconds < frame.seconds:
                self._miss(track)
        for column in sorted(set(range(len(boxes))) - set(pairs.values())):
            box = boxes[column]
            known = _boxes([track for track in self._present if not track.misses])
            share = self._scene.occupancy(box, known)
            if share is not None and share >= _NEWCOMER_SHARE:
                is_new = (
                    confidences[column] >= _SURE_IN_MOTION and covered(box[None], known).sum() < 0.6
                )
            else:
                is_new = (
                    confidences[column] >= _SURE_AT_REST and covered(box[None], known).sum() < 0.3
                )
                is_new &= share is None or self._scene.moves_in(box)
                if is_new:
                    self._scene.forget(box)
            if is_new:
                track = Track(box, looks[column], frame.seconds, box, float(sides(box).max()))
                self._tracks.append(track)
        for track in self._present:
            if not track.id and (self._detector or track.sightings >= _MOTION_SIGHTINGS):
                track.id = next(self._ids)
                self._trace_back(track)

    def _cost(self, track: Track, box: np.ndarray, look: np.ndarray) -> float:
        """About 1 where a box might just be this subject's."""
        now = self._frame.seconds
        places = as_boxes(
            [track.box, track.expected_box(now)]
            if track.misses < 2
            else [track.expected_box(now), track.seen_box]
        )
        distance = (
            np.linalg.norm((middles(places) - middles(box)) * [1, 1.5], axis=1) / track.pixels
        )
        leeway = 0.6 + 0.15 * (now - track.seen_seconds) * (track.misses > 0)
        stretch = abs(np.log(max(sides(box).max(), 1) / sides(track.seen_box).max()))
        unlike = _LOOK_WEIGHT * np.abs(look - track.look).mean()
        return float(
            (0.75 * distance.min() + 0.25 * distance.max().clip(max=1)) / leeway
            + stretch
            + unlike
            + 0.15 * track.misses
        )

    def _miss(self, track: Track) -> None:
        """A subject that the detector cannot see, as when it lies, is kept while it stands out."""
        assert self._scene
        boxes = self._scene.foreground_boxes(grown(self._others(track), 0.1, 0.1))
        shares = overlaps(track.box[None], boxes)[0]
        shares[sides(boxes).prod(axis=1) > 1.2 * track.pixels**2] = 0
        if track.id and shares.max(initial=0) > 0.25 and not self._is_empty(boxes[shares.argmax()]):
            return track.see(self._frame, boxes[shares.argmax()])
        is_leaving = touches_edge(track.box, self._picture, 2)[::2].any()
        track.misses += 2 if is_leaving or not track.id else 1
        track.box = track.expected_box(self._frame.seconds)
        return None

    def _trace_back(self, track: Track) -> None:
        assert track.id
        box, later = track.box, self._frame
        for earlier in reversed(self._held):
            frame = replace(earlier.frame, gain=later.gain)
            shift = shift_of(later, frame, box, np.zeros(2))
            if shift is None or covered(moved(box, shift)[None], self._picture[None]).item() < 0.6:
                break
            box, later = moved(box, shift), frame
            earlier.subjects[track.id] = self._sighting(track, box)

    def _sighting(self, track: Track, box: np.ndarray) -> Sighting:
        picture_wh = self._frame.display.size_wh
        inside = clipped(box, picture_wh)
        inside[:2] = np.minimum(inside[:2], np.subtract(picture_wh, 1))
        inside[2:] = np.maximum(inside[2:], inside[:2] + 1)
        return Sighting(
            fractions(inside, picture_wh), track.pixels, bool(track.misses or track.empty_steps)
        )


def _boxes(tracks: list[Track]) -> np.ndarray:
    return as_boxes([track.box for track in tracks])
