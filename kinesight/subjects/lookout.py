"""Decides when and where the detector looks, since it costs far more than all the rest."""

from dataclasses import dataclass

import numpy as np

from kinesight.subjects.boxes import as_boxes, clipped, covered, grown, overlaps, sides
from kinesight.subjects.detector import HINT, Detector, Patch, distinct
from kinesight.subjects.scene import Scene
from kinesight.subjects.tracks import Track, boxes_of
from kinesight.video import Frame

# The detector is not believed about a newcomer that is shorter than this.
SMALLEST_PIXELS = 32
# The least time between looks, and the same for motion that may well be a newcomer.
_LOOK_SECONDS, _URGENT_LOOK_SECONDS = 1.3, 0.35
# A subject that is alone, and stands out from the background, needs no look for this long.
_TRUSTED_SECONDS = 3.5
# Motion in which the detector found nobody is left alone for this long.
_IGNORING_SECONDS = 10.0
_SUBJECT_PIXELS, _MOTION_PIXELS = 100, 250
_MOST_MOTION_PATCHES = 8
_CERTAIN, _MOST_SECOND_LOOKS = 0.97, 6
# A wide patch over this share of the width may be someone who lies, so it is also set upright.
_LEAST_LYING_WIDTH, _LYING_PIXELS = 0.1, 170
# A camera that keeps moving is swept at every look, so only the first sweep may have more pixels.
_SWEEP_AREA, _FIRST_SWEEP_AREA = 512 * 384, 1280 * 720


@dataclass(frozen=True)
class Detections:
    boxes: np.ndarray
    confidences: np.ndarray
    looked_for: list[Track]


class Lookout:
    """Looks at the whole of a new scene, at subjects in doubt, and at motion that is nobody's."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._looked, self._needs_sweep = detector, -np.inf, True
        self._ignored: list[tuple[float, np.ndarray]] = []

    def __call__(self, frame: Frame, scene: Scene, tracks: list[Track]) -> Detections | None:
        waited, patches = frame.seconds - self._looked, list[Patch]()
        self._needs_sweep |= scene.is_new
        if waited < _URGENT_LOOK_SECONDS:
            return None
        motion = self._unexplained(frame.seconds, scene, tracks)
        if waited < _LOOK_SECONDS:
            smallest = min((track.pixels for track in tracks), default=0)
            motion = motion[sides(motion).max(axis=1) >= 0.5 * smallest]
            wanted = [t for t in tracks if overlaps(grown(t.box[None], 1, 0.5), motion).any()]
        else:
            wanted = [track for track in tracks if _is_in_doubt(track, frame, scene, tracks)]
            if self._needs_sweep:
                patches, self._needs_sweep = [_sweep(frame, is_first=waited == np.inf)], False
        patches += [_round_motion(box, frame) for box in motion]
        patches += map(_round_subject, wanted)
        patches += [
            Patch(grown(box, 0.2, 0.2), _LYING_PIXELS / sides(box)[0], turns)
            for box in motion
            if sides(box)[0] > max(1.3 * sides(box)[1], _LEAST_LYING_WIDTH * frame.width)
            if scene.is_solid(box)
            and not overlaps(grown(box[None], 0.3, 0.3), boxes_of(tracks)).any()
            for turns in (1, 3)
        ]
        if not patches:
            return None
        self._looked = frame.seconds
        boxes, confidences = self._look(frame, scene, patches, boxes_of(tracks))
        is_empty = ~covered(motion, boxes).any(axis=1)
        self._ignored += [(frame.seconds, box) for box in grown(motion[is_empty], 0.2, 0.2)]
        return Detections(boxes, confidences, wanted)

    def _look(
        self, frame: Frame, scene: Scene, patches: list[Patch], known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whoever seems to be new, and was not seen well, gets a second look from close up."""
        boxes, confidences = self._detector(frame, patches)
        is_new = covered(boxes, grown(known, 0.1, 0.1)).sum(axis=1) < 0.1
        is_new &= sides(boxes).max(axis=1) >= SMALLEST_PIXELS
        is_new &= np.array([scene.moves_in(box) or scene.is_solid(box) for box in boxes], bool)
        again = np.flatnonzero(is_new & (confidences < _CERTAIN))[:_MOST_SECOND_LOOKS]
        if len(again):
            lengths = np.maximum(sides(boxes).max(axis=1), 1)
            closer = [
                Patch(grown(boxes[at], 0.7, 0.9), _SUBJECT_PIXELS / lengths[at]) for at in again
            ]
            more = self._detector(frame, closer)
            boxes, confidences = distinct(
                np.vstack([boxes, more[0]]), np.append(confidences, more[1])
            )
        return boxes[confidences >= HINT], confidences[confidences >= HINT]

    def _unexplained(self, seconds: float, scene: Scene, tracks: list[Track]) -> np.ndarray:
        """Motion, and what has come to rest, that is nobody's. The largest patches are first."""
        self._ignored = [each for each in self._ignored if seconds - each[0] < _IGNORING_SECONDS]
        known, ignored = grown(boxes_of(tracks), 0.3, 0.25), as_boxes([b for _, b in self._ignored])
        moving, resting = scene.moving_boxes(known), scene.foreground_boxes(known)
        resting = resting[[not scene.moves_in(box) and scene.is_solid(box) for box in resting]]
        # Someone who was not recognised while falling may well be when lying, in a smaller box.
        is_seen = (overlaps(grown(resting, 0.2, 0.2), ignored) > 0.8).any(axis=1)
        moving = moving[covered(moving, ignored).sum(axis=1) < 0.8]
        boxes = np.vstack([moving, resting[~is_seen]])
        # A small patch beside a subject is its shadow, or a leg that its box has missed.
        is_small = sides(boxes).max(axis=1)[:, None] < 0.7 * np.array([t.pixels for t in tracks])
        boxes = boxes[~(is_small & (overlaps(grown(boxes, 0.1, 0.1), known) > 0)).any(axis=1)]
        return boxes[np.argsort(-sides(boxes).prod(axis=1))[:_MOST_MOTION_PATCHES]]


def _is_in_doubt(track: Track, frame: Frame, scene: Scene, tracks: list[Track]) -> bool:
    if track.misses or not track.has_moved:
        return bool(track.misses)
    is_alone = np.count_nonzero(overlaps(grown(track.box[None], 0.15, 0), boxes_of(tracks))) == 1
    is_recent = track.sightings > 1 and frame.seconds - track.seen_seconds < _TRUSTED_SECONDS
    return not (is_alone and is_recent and scene.is_solid(track.box))


def _round_subject(track: Track) -> Patch:
    """One who was bent may have straightened since."""
    crouch = max(0, track.pixels - sides(track.box).max())
    margins = np.array([0.55, 0.3]) * track.pixels + [0, crouch]
    return Patch(track.box + np.append(-margins, margins), _SUBJECT_PIXELS / track.pixels)


def _round_motion(box: np.ndarray, frame: Frame) -> Patch:
    """It may be only an arm that moves, so there is room for the rest."""
    room = clipped(grown(box, 1.3, 1.3), frame.display.size_wh)
    return Patch(room, _MOTION_PIXELS / sides(room).max())


def _sweep(frame: Frame, *, is_first: bool) -> Patch:
    area = frame.width * frame.height
    wanted = np.clip(area, _SWEEP_AREA, _FIRST_SWEEP_AREA if is_first else _SWEEP_AREA)
    return Patch(np.array([0.0, 0.0, frame.width, frame.height]), (wanted / area) ** 0.5)
