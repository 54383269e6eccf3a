"""One subject between detections: where it goes, and what it looks like."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from kinesight.subjects.boxes import fractions, middles, moved, sides
from kinesight.video import Frame

# A subject is followed in a square picture of this many pixels, of which it is so many long.
_WINDOW, _SUBJECT_PIXELS = 80, 44
# Where points are followed, in fractions of the box: on the trunk, as limbs go their own ways.
_POINTS = np.stack(np.meshgrid(np.linspace(0.35, 0.65, 3), np.linspace(0.15, 0.7, 7)), -1)
_LEAST_POINTS, _MOST_ROUND_TRIP_PIXELS = 5, 1.0
_SLOWEST_PIXELS = 0.15
_LOOK_WH = (3, 6)


@dataclass(eq=False)
class Track:
    """Boxes are in the frame's pixels, and velocities in pixels a second."""

    box: np.ndarray
    look: np.ndarray
    # When it was last surely there, and where.
    seen_seconds: float
    seen_box: np.ndarray
    # Its length at full stretch, which bending does not shorten at once.
    pixels: float
    id: int | None = None
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    # Its steadier velocity between sightings, which carries it on behind an obstacle.
    course: np.ndarray = field(default_factory=lambda: np.zeros(2))
    sightings: int = 1
    misses: int = 0
    empty_steps: int = 0
    has_moved: bool = False

    def expected_box(self, seconds: float) -> np.ndarray:
        return moved(self.seen_box, self.course * (seconds - self.seen_seconds))

    def see(self, frame: Frame, box: np.ndarray) -> None:
        if (elapsed := frame.seconds - self.seen_seconds) > 0:
            course = (middles(box) - middles(self.seen_box)) / elapsed
            self.course += (course - self.course) * (0.7 if self.sightings > 1 else 1)
        self.look += (look_of(frame, box) - self.look) * 0.3
        self.pixels = max(float(sides(box).max()), 0.85 * self.pixels)
        self.box, self.seen_box, self.seen_seconds = box, box, frame.seconds
        self.sightings += 1
        self.misses, self.empty_steps, self.has_moved = 0, 0, False


def look_of(frame: Frame, box: np.ndarray) -> np.ndarray:
    """The colours down the middle of a box, from 0 to 1."""
    box = box + np.array([0, 0, 2, 2])
    return (
        frame.within(fractions(box, frame.display.size_wh))
        .rgb((12, 24))
        .reshape(_LOOK_WH[1], 4, _LOOK_WH[0], 4, 3)
        .mean(axis=(1, 3))[:, 1]
        / 255
    )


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
