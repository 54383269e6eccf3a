"""One subject between detections: where it goes, and what it looks like."""

import cv2
import numpy as np

from kinesight.subjects.boxes import as_boxes, fractions, middles, moved, sides
from kinesight.video import Frame

# A subject is followed in a square picture of this many pixels, of which it is so many long.
_WINDOW, _SUBJECT_PIXELS = 80, 44
# Where points are followed, in fractions of the box: on the trunk, as limbs go their own ways.
_POINTS = np.stack(np.meshgrid(np.linspace(0.35, 0.65, 3), np.linspace(0.15, 0.7, 7)), -1)
_LEAST_POINTS, _MOST_ROUND_TRIP_PIXELS = 5, 1.0
_SLOWEST_PIXELS = 0.15
# A subject is carried on along its course for one miss, and is lost at the second.
LOST = 2
_LOOK_WH, _LOOK_BANDS, _LOOK_WEIGHT = (12, 24), 6, 4.0
_SAME_PICTURE, _SAME_COLOURS = 0.85, 0.1


class Track:
    """Boxes are in the frame's pixels, and velocities in pixels a second."""

    def __init__(self, frame: Frame, box: np.ndarray) -> None:
        self.id: int | None = None
        self.box, self.velocity = box, np.zeros(2)
        # When and where it was last seen, and how it looked there.
        self.seen_seconds, self.seen_box, self._seen_look = frame.seconds, box, look_of(frame, box)
        self._colours = _colours(self._seen_look)
        # Its length at full stretch, which bending does not shorten at once.
        self.pixels = float(sides(box).max())
        # Its steadier velocity between sightings, which carries it on behind an obstacle.
        self.course = np.zeros(2)
        self.sightings, self.misses, self.empty_steps, self.has_moved = 1, 0, 0, False

    def expected_box(self, seconds: float) -> np.ndarray:
        return moved(self.seen_box, self.course * (seconds - self.seen_seconds))

    def see(self, frame: Frame, box: np.ndarray, *, is_sure: bool = True) -> None:
        """Unless `is_sure`, the box only shows that something is still there."""
        if (elapsed := frame.seconds - self.seen_seconds) > 0:
            course = (middles(box) - middles(self.seen_box)) / elapsed
            self.course = self.course + (course - self.course) * (0.7 if self.sightings > 1 else 1)
        self.velocity = self.course if self.misses else self.velocity
        self.box, self.seen_box, self.seen_seconds = box, box, frame.seconds
        self.misses, self.empty_steps, self.has_moved = 0, 0, False
        self._seen_look = look_of(frame, box)
        if is_sure:
            self._colours += (_colours(self._seen_look) - self._colours) * 0.3
            self.pixels = max(float(sides(box).max()), 0.85**elapsed * self.pixels)
            self.sightings += 1

    def is_unchanged(self, frame: Frame) -> bool:
        """Whether the place where it was last seen still shows the same, in whatever light."""
        look = look_of(frame, self.seen_box)
        return cv2.matchTemplate(look, self._seen_look, cv2.TM_CCOEFF_NORMED).item() > _SAME_PICTURE

    def resembles(self, look: np.ndarray) -> bool:
        return bool(np.abs(_colours(look) - self._colours).mean() < _SAME_COLOURS)

    def mismatches(self, seconds: float, boxes: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """For each box, by place, size and colour: about 1 where it might just be this subject."""
        places = [self.box if self.misses < LOST else self.seen_box, self.expected_box(seconds)]
        # Subjects mostly move across the picture, so a step up or down counts for more.
        steps = (middles(np.array(places))[:, None] - middles(boxes)) * [1, 1.5]
        nearer, further = np.sort(np.linalg.norm(steps, axis=2) / self.pixels, axis=0)
        leeway = 0.6 + 0.15 * (seconds - self.seen_seconds) * (self.misses > 0)
        distance = (0.75 * nearer + 0.25 * np.minimum(further, 1)) / leeway
        stretch = np.abs(
            np.log(np.maximum(sides(boxes).max(axis=1), 1) / sides(self.seen_box).max())
        )
        unlike = np.abs(_colours(looks) - self._colours).mean(axis=(1, 2))
        return distance + stretch + _LOOK_WEIGHT * unlike + 0.15 * self.misses


def boxes_of(tracks: list[Track]) -> np.ndarray:
    return as_boxes([track.box for track in tracks])


def look_of(frame: Frame, box: np.ndarray) -> np.ndarray:
    return frame.within(fractions(box, frame.display.size_wh)).rgb(_LOOK_WH)


def _colours(looks: np.ndarray) -> np.ndarray:
    """(..., bands, 3): the colours down the middle third, from 0 to 1."""
    middle = looks[..., _LOOK_WH[0] // 3 : -_LOOK_WH[0] // 3, :]
    return middle.reshape(*looks.shape[:-3], _LOOK_BANDS, -1, 3).mean(axis=-2) / 255


def shift_of(before: Frame, after: Frame, box: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """How far the subject in this box has gone by the other frame, or None if it cannot be told."""
    picture_wh = np.array(before.display.size_wh)
    side = np.minimum(max(sides(box).max(), 8) * _WINDOW / _SUBJECT_PIXELS, picture_wh)
    corner = np.clip(middles(box) + guess / 2 - side / 2, 0, picture_wh - side)
    region, scale = (
        fractions(np.append(corner, corner + side), before.display.size_wh),
        _WINDOW / side,
    )
    first, second = (frame.within(region).grey((_WINDOW, _WINDOW)) for frame in (before, after))
    points = ((box[:2] + _POINTS.reshape(-1, 2) * sides(box) - corner) * scale).astype(np.float32)
    ahead, found = _followed(first, second, points, guess * scale)
    back, found_back = _followed(second, first, ahead, -guess * scale)
    is_sure = found & found_back & (np.abs(back - points).max(axis=1) < _MOST_ROUND_TRIP_PIXELS)
    if is_sure.sum() < _LEAST_POINTS:
        return None
    shift = np.median((ahead - points)[is_sure], axis=0)
    return np.where(np.abs(shift) < _SLOWEST_PIXELS, 0, shift) / scale


def _followed(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    guessed = (points + guess).astype(np.float32)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        first,
        second,
        points,
        guessed,
        winSize=(9, 9),
        maxLevel=2,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return ends, found.ravel() > 0
