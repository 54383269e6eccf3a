"""A timeline drawn on its video: each subject's box and label, the zones, and a lane for each."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.overlays.drawing import Colour, caption
from kinesight.subjects.views import box_at
from kinesight.timeline.scope import Scope
from kinesight.timeline.segments import PlacedSegment, Segment, Timeline
from kinesight.video import Video

_WIDTHS = 640, 1280
_LANE_HEIGHT = 18
_PALETTE = [
    (86, 180, 233),
    (255, 176, 0),
    (60, 220, 150),
    (240, 130, 200),
    (245, 235, 80),
    (255, 110, 80),
    (170, 150, 255),
    (150, 210, 60),
]
_NO_ACTION, _IN_VIEW, _WHITE = (200, 200, 200), (70, 70, 70), (255, 255, 255)
# A subject's number, or a zone's name, or "" for the whole picture.
_Lane = int | str


def timeline_pictures(
    video: Video, found: Timeline, scope: Scope, ticks: Sequence[int], shown: range
) -> Iterator[np.ndarray]:
    """An RGB picture for each tick. The lanes below it span the `shown` ticks."""
    scale = np.clip(max(video.width, video.height), *_WIDTHS) / max(video.width, video.height)
    width, height = (2 * math.ceil(side * scale / 2) for side in (video.width, video.height))
    labels = sorted({segment.label for segment in found})
    colours = {label: _PALETTE[at % len(_PALETTE)] for at, label in enumerate(labels)}
    paths = {subject.id: np.array(subject.boxes) for subject in found.subjects or ()}
    spans: dict[_Lane, tuple[float, float]] = {
        id: (boxes[0, 0], boxes[-1, 0] + 0.5 / TICKS_PER_SECOND) for id, boxes in paths.items()
    }
    if not scope.subjects:
        spans = dict.fromkeys(scope.zones or [""], (0.0, video.seconds))
    segments = {lane: [each for each in found if _lane_of(each) == lane] for lane in spans}
    lanes = _Lanes(spans, segments, colours, shown, width)
    for tick, frame in zip(ticks, video.at_ticks(ticks), strict=True):
        picture, now = frame.rgb((width, height)), tick / TICKS_PER_SECOND
        for name, outline in scope.zones.items():
            corners = (np.array(outline) * (width, height)).round().astype(np.int32)
            cv2.polylines(picture, [corners], True, _WHITE, 1, cv2.LINE_AA)
            if scope.subjects:
                caption(picture, name, tuple(corners[0].tolist()))
        for lane, (first, last) in spans.items():
            if first - 0.001 <= now <= last:
                doing = [
                    each.label for each in segments[lane] if each.start - 0.001 <= now < each.end
                ]
                colour = colours[doing[0]] if doing else _NO_ACTION
                corner = scope.zones[lane][0] if lane in scope.zones else (0, 0)
                x, y = np.rint(np.multiply(corner, (width, height))).astype(int).tolist()
                if isinstance(lane, int):
                    box = np.multiply(box_at(paths[lane], now), (width, height) * 2).astype(int)
                    cv2.rectangle(picture, box[:2].tolist(), box[2:].tolist(), colour, 2)
                    x, y = int(box[0]), int(box[1]) - 18
                if text := f"{lane} {', '.join(doing)}".strip():
                    caption(picture, text, (x, y), colour)
        yield np.vstack([picture, lanes.at(now)])


class _Lanes:
    """Subjects that are not in view together share a row, so that a crowd needs few."""

    def __init__(
        self,
        spans: dict[_Lane, tuple[float, float]],
        segments: dict[_Lane, list[Segment]],
        colours: dict[str, Colour],
        shown: range,
        width: int,
    ) -> None:
        self._seconds = shown.start / TICKS_PER_SECOND, shown.stop / TICKS_PER_SECOND
        self._width, free_from, rows = width, list[int](), dict[_Lane, int]()
        for lane, (first, last) in sorted(spans.items(), key=lambda item: item[1]):
            if last > self._seconds[0] and first < self._seconds[1]:
                free = (row for row, x in enumerate(free_from) if x < self._x(first))
                rows[lane] = row = next(free, len(free_from))
                free_from[row : row + 1] = [max(self._x(last), self._x(first) + 24)]
        self._strip = np.zeros(((len(free_from) + 1) * _LANE_HEIGHT, width, 3), np.uint8)
        for lane, row in rows.items():
            band = self._strip[row * _LANE_HEIGHT + 2 : (row + 1) * _LANE_HEIGHT]
            band[:, self._x(spans[lane][0]) : self._x(spans[lane][1])] = _IN_VIEW
            for each in segments[lane]:
                band[:, self._x(each.start) : self._x(each.end)] = colours[each.label]
            if lane:
                caption(self._strip, str(lane), (self._x(spans[lane][0]), row * _LANE_HEIGHT + 1))
        x = 0
        for label, colour in colours.items():
            x += caption(self._strip, label, (x, len(self._strip)), colour) + 6

    def at(self, seconds: float) -> np.ndarray:
        strip = self._strip.copy()
        strip[:-_LANE_HEIGHT, min(self._x(seconds), self._width - 1)] = _WHITE
        caption(strip, f"{seconds:.1f} s", (self._width, len(strip)))
        return strip

    def _x(self, seconds: float) -> int:
        return round(np.interp(seconds, self._seconds, (0, self._width)))


def _lane_of(segment: Segment) -> _Lane:
    if not isinstance(segment, PlacedSegment):
        return ""
    return segment.subject or segment.zones[0]
