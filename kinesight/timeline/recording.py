"""The timeline of a recording, in one go or in parts that other processes can take up."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.inference.predictor import Predictor
from kinesight.timeline.segmenter import Segmenter, SegmenterState
from kinesight.timeline.segments import Event, Segment
from kinesight.video import Source, open_video


class PartialTimeline(BaseModel):
    """The segments that have ended, and where to go on: None once the video has ended too."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    segments: list[Segment] = []
    segmenter: SegmenterState | None = Field(
        default=SegmenterState(), validation_alias="tracker", serialization_alias="tracker"
    )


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
    nothing_yet = PartialTimeline()
    return extended(nothing_yet, predictor, source, name=name, on_progress=on_progress).segments


def extended(
    so_far: PartialTimeline,
    predictor: Predictor,
    source: Source,
    *,
    name: str | None = None,
    stop_after_seconds: float = math.inf,
    on_progress: Callable[[float], None] | None = None,
) -> PartialTimeline:
    """Processes at least a second more of video. Where it pauses does not change the result."""
    if not so_far.segmenter:
        return so_far
    deadline, segments = time.monotonic() + stop_after_seconds, list(so_far.segments)
    with open_video(source, name=name, settings=predictor.settings) as video:
        total = len(ticks_between(None, None, video.seconds))
        frames = video.at_ticks(range(so_far.segmenter.first_needed_tick, total), verify=True)
        segmenter = Segmenter.resumed(predictor, so_far.segmenter, frames)
        for frame in frames:
            segments += _ended(segmenter.add(frame))
            if segmenter.ticks % TICKS_PER_SECOND and segmenter.ticks < total:
                continue
            if on_progress:
                on_progress(segmenter.ticks / total)
            if segmenter.ticks < total and time.monotonic() >= deadline:
                return PartialTimeline(segments=segments, segmenter=segmenter.state())
    segments += _ended(segmenter.finish())
    segments.sort(key=lambda segment: segment.start)
    clipped = [replace(each, end=min(each.end, round(video.seconds, 3))) for each in segments]
    return PartialTimeline(segments=clipped, segmenter=None)


def _ended(events: list[Event]) -> list[Segment]:
    return [event.segment for event in events if event.kind == "end"]
