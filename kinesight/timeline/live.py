"""Follows a camera or stream, and tells when each action starts and ends."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import UnavailableError, VideoError
from kinesight.inference.predictor import Predictor
from kinesight.timeline.decoder import Threshold, check_threshold
from kinesight.timeline.scope import Scope
from kinesight.timeline.segments import Event, PlacedSegment
from kinesight.timeline.watcher import Watcher
from kinesight.video import Frame
from kinesight.video.reader import handover_seconds
from kinesight.video.streams import LiveFrame, Stream, retry_waits

_HURRY_LAG_SECONDS = 0.5


def follow(
    predictor: Predictor, address: str, threshold: Threshold = None, scope: Scope | None = None
) -> Iterator[dict[str, Any]]:
    """Yields `connected`, `start`, `end` and `disconnected` records, until Ctrl-C.

    A wrong address fails at once. A connection that has worked is tried again for ever.
    """
    check_threshold(predictor.card, threshold)
    stream = Stream(address, predictor.settings)
    while True:
        with stream:
            yield _record(stream, "connected", time.time())
            watcher = Watcher(predictor, stream.name, scope or Scope(), threshold, live=True)
            stopped = False
            try:
                for frame, hurry in ticks_of(stream.frames()):
                    yield from (_action(stream, each) for each in watcher.add(frame, hurry=hurry))
            except KeyboardInterrupt:
                stopped = True
            yield from (_action(stream, event) for event in watcher.finish())
        if stopped:
            return
        yield _record(stream, "disconnected", time.time())
        if stream.is_recording and not stream.broke:
            return
        stream = _reconnect(predictor, address)


def ticks_of(frames: Iterable[LiveFrame]) -> Iterator[tuple[Frame, bool]]:
    """The frame of every tick, and whether to hurry over it."""
    shown, tick = None, 0
    for live in frames:
        if shown is not None:
            # Dropped frames leave a gap, which the last frame fills.
            until = handover_seconds(shown.seconds, live.frame.seconds) * TICKS_PER_SECOND
            while tick <= until:
                is_in_gap = until - tick > TICKS_PER_SECOND
                yield shown, live.lag_seconds > _HURRY_LAG_SECONDS or is_in_gap
                tick += 1
        shown = live.frame


def _reconnect(predictor: Predictor, address: str) -> Stream:
    waits = retry_waits()
    while True:
        time.sleep(next(waits))
        with suppress(UnavailableError, VideoError):
            return Stream(address, predictor.settings)


def _action(stream: Stream, event: Event) -> dict[str, Any]:
    segment = event.segment
    seconds = segment.start if event.kind == "start" else segment.end
    record = _record(stream, event.kind, stream.epoch + seconds)
    record |= {"label": segment.label, "score": segment.score}
    if isinstance(segment, PlacedSegment):
        record |= {"subject": segment.subject, "zones": segment.zones}
    if event.kind == "end":
        record["seconds"] = round(segment.end - segment.start, 3)
    return record


def _record(stream: Stream, event: str, timestamp: float) -> dict[str, Any]:
    wall_clock = datetime.fromtimestamp(timestamp).astimezone()
    return {"video": stream.name, "event": event, "time": wall_clock.isoformat("T", "milliseconds")}
