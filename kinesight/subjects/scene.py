"""What moves in front of a fixed camera, and what stands where the background used to show."""

import cv2
import numpy as np

from kinesight.sampling.change import CAPTION_HEIGHT, CAPTION_MARGIN, change, noise_level, softened
from kinesight.subjects.boxes import NO_BOXES, grown, sides
from kinesight.video import Frame

_LARGEST_AREA = 640 * 360
# The share of the way to a new picture that the background goes at each step.
_LEARNING_RATE = 0.1
# The same where something stands out, which may be a subject that has yet to be found.
_SETTLING_RATE = 0.02
# With more than this share of the picture changed, the camera has moved or the film has a cut.
_UPHEAVAL = 0.45
_FOREGROUND_LEVELS = 2
_GHOST_EDGES, _SAME_PATTERN = 0.6, 0.85
_EMPTY_SHARE, _SOLID_SHARE = 0.06, 0.3
_LEAST_PIXELS, _LEAST_SIDE = 12, 7
_JOINING = np.ones((7, 5), np.uint8)


class Scene:
    """Takes a frame several times a second. Boxes are in the frame's pixels."""

    def __init__(self, frame: Frame) -> None:
        self._scale = min(1, (_LARGEST_AREA / (frame.width * frame.height)) ** 0.5)
        self._size_wh = (
            max(2, round(frame.width * self._scale)),
            max(2, round(frame.height * self._scale)),
        )
        self._picture = softened(frame, self._size_wh)
        self._start_again()

    def _start_again(self) -> None:
        self.is_new, self._background = True, self._picture.copy()
        self._moving = self._foreground = np.zeros(self._picture.shape, bool)
        # Behind those who were there from the start, the background has yet to be seen.
        self._is_known = np.ones(self._picture.shape, bool)

    def add(self, frame: Frame, subjects: np.ndarray) -> None:
        """The background is not learnt behind these boxes, so a subject at rest never joins it."""
        before, self._picture = self._picture, softened(frame, self._size_wh)
        difference = change(before, self._picture)
        level = noise_level(difference)
        self._moving = difference > level
        # The camera's exposure changes as a subject enters, and so must the background behind it.
        self._background *= np.median(
            (self._picture[::8, ::8] + 1) / (self._background[::8, ::8] + 1)
        )
        unusual = cv2.absdiff(self._background, self._picture) > _FOREGROUND_LEVELS * level
        if max(self._moving.mean(), unusual.mean()) > _UPHEAVAL:
            return self._start_again()
        is_free = cv2.dilate(self._moving.view(np.uint8), _JOINING) == 0
        for box in grown(subjects, 0.1, 0.1):
            is_free[self._area(box)] = False
        for box in subjects if self.is_new else ():
            self.forget(box)
        self._foreground, self.is_new = unusual & self._is_known, False
        for rate, where in ((_LEARNING_RATE, ~unusual), (_SETTLING_RATE, unusual)):
            cv2.accumulateWeighted(
                self._picture, self._background, rate, (is_free & where).view(np.uint8)
            )
        np.copyto(self._background, self._picture, where=is_free & ~self._is_known)
        self._is_known |= is_free
        return None

    def moving_boxes(self, apart_from: np.ndarray, *, with_foreground: bool = False) -> np.ndarray:
        """Round each patch of motion outside these boxes, or all that stands out where it moves."""
        mask = self._foreground if with_foreground else self._moving
        boxes = self._patches(mask, apart_from)
        top, bottom = (boxes[:, 1::2] * self._scale / self._size_wh[1]).T
        (width, height), at_edge = (
            sides(boxes).T,
            (bottom < CAPTION_MARGIN) | (top > 1 - CAPTION_MARGIN),
        )
        is_caption = at_edge & (bottom - top < CAPTION_HEIGHT) & (width > 2.5 * height)
        boxes = boxes[~is_caption & np.array([self.moves_in(box) for box in boxes], bool)]
        return boxes[[not self.is_empty(box) for box in boxes]] if with_foreground else boxes

    def foreground_boxes(self, apart_from: np.ndarray) -> np.ndarray:
        return self._patches(self._foreground, apart_from)

    def occupancy(self, box: np.ndarray, apart_from: np.ndarray = NO_BOXES) -> float | None:
        """The share of a box that stands out, outside these others. None if there is no telling."""
        area = self._area(box)
        if self.is_new or not self._is_known[area].size or self._is_known[area].mean() < 0.5:
            return None
        own = self._without(self._foreground | self._moving, apart_from)[area]
        # Where something has left, the background has the outline and the picture has none.
        outline = cv2.morphologyEx(own, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
        now, before = (
            cv2.morphologyEx(each[area], cv2.MORPH_GRADIENT, np.ones((3, 3)))[outline].sum()
            for each in (self._picture, self._background)
        )
        if now < _GHOST_EDGES * before or own.sum() < _LEAST_PIXELS:
            return 0.0
        # In a shadow or another light, the picture still has the background's pattern.
        shown, hidden = (each[area][own > 0][None] for each in (self._picture, self._background))
        is_lit_differently = (
            cv2.matchTemplate(shown, hidden, cv2.TM_CCOEFF_NORMED).item() > _SAME_PATTERN
        )
        return 0.0 if is_lit_differently and hidden.std() > 5 else float(own.mean())

    def is_empty(self, box: np.ndarray, apart_from: np.ndarray = NO_BOXES) -> bool:
        share = self.occupancy(box, apart_from)
        return share is not None and share < _EMPTY_SHARE

    def is_solid(self, box: np.ndarray) -> bool:
        """Whether a body stands out there, and not just a fluttering tape or some leaves."""
        return (self.occupancy(box) or 0) >= _SOLID_SHARE

    def pull(self, box: np.ndarray, apart_from: np.ndarray) -> np.ndarray:
        """How far across from the middle of a box lies the middle of what stands out round it."""
        _, columns = area = self._area(grown(box, 0.12, 0))
        mass = self._without(self._foreground, apart_from)[area].sum(axis=0)
        if mass.sum() < 0.15 * sides(box).prod() * self._scale**2 or not self._is_known[area].all():
            return np.zeros(2)
        middle = columns.start + np.average(np.arange(len(mass)) + 0.5, weights=mass)
        return np.array([middle / self._scale - (box[0] + box[2]) / 2, 0])

    def forget(self, box: np.ndarray) -> None:
        """For a subject that has stood there all along, and so is part of the background."""
        self._is_known[self._area(grown(box, 0.1, 0.1))] = False

    def moves_in(self, box: np.ndarray) -> bool:
        return self.is_new or int(self._moving[self._area(box)].sum()) >= _LEAST_PIXELS

    def _patches(self, mask: np.ndarray, apart_from: np.ndarray) -> np.ndarray:
        mask = self._without(mask, apart_from)
        if cv2.countNonZero(mask) < _LEAST_PIXELS:
            return NO_BOXES
        joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _JOINING)
        facts = cv2.connectedComponentsWithStats(joined)[2][1:]
        facts = facts[(facts[:, 4] >= _LEAST_PIXELS) & (facts[:, 2:4].max(axis=1) >= _LEAST_SIDE)]
        return np.hstack([facts[:, :2], facts[:, :2] + facts[:, 2:4]]) / self._scale

    def _without(self, mask: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        mask = mask.astype(np.uint8)
        for box in boxes:
            mask[self._area(box)] = 0
        return mask

    def _area(self, box: np.ndarray) -> tuple[slice, slice]:
        x0, y0, x1, y1 = np.maximum(0, np.rint(box * self._scale)).astype(int).tolist()
        return np.s_[y0 : y1 + 1, x0 : x1 + 1]
