"""What a model is shown of one subject, whether the tracker or a label says where it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinesight.video import Frame
from kinesight.video.regions import Box, Focus, centre, corners, length, region_round

# A subject's region is this many times as high as the subject.
REGION_HEIGHTS = 2
# Limbs reach this far outside a box, across and down, as a share of the subject's height.
_REACH = np.array([0.2, 0.15])

# Rows of seconds, x0, y0, x1 and y1, in order of time.
TimedBoxes = Sequence[Sequence[float]] | np.ndarray


def subject_frame(frame: Frame, box: Box, pixels: float, others: Sequence[Box] = ()) -> Frame:
    """The frame round a subject that is so many pixels tall, with the focus on it."""
    picture_wh = frame.display.size_wh
    across, down = (_REACH * pixels / picture_wh).tolist()
    outline = corners((box[0] - across, box[1] - down, box[2] + across, box[3] + down))
    region = region_round(centre(box), REGION_HEIGHTS * pixels, picture_wh)
    return replace(frame, region=region, focus=Focus(outline, tuple(others)))


def boxes_at(boxes: TimedBoxes, seconds: np.ndarray) -> np.ndarray:
    """(instants, 4). A box moves evenly between two rows, and stays before and after them all."""
    times, *edges = np.transpose(boxes)
    return np.column_stack([np.interp(seconds, times, edge) for edge in edges])


def box_at(boxes: TimedBoxes, seconds: float) -> Box:
    [(x0, y0, x1, y1)] = boxes_at(boxes, np.array([seconds])).tolist()
    return x0, y0, x1, y1


class LabelledSubject:
    """Turns frames into those of one subject with known boxes. They all have the same size."""

    def __init__(self, boxes: TimedBoxes, picture_wh: tuple[int, int]) -> None:
        self._boxes = np.array(boxes)
        self._pixels = max(length(box, picture_wh) for box in self._boxes[:, 1:].tolist())

    def __call__(self, frame: Frame) -> Frame:
        return subject_frame(frame, box_at(self._boxes, frame.seconds), self._pixels)
