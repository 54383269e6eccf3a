"""Follows a camera or stream, and tells when each action starts and ends."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import UnavailableError, VideoError
from kinesight.inference.predictor import Predictor
from kinesight.timeline.segmenter import Segmenter
from kinesight.timeline.segments import Event
from kinesight.video.reader import handover_seconds
from kinesight.video.streams import Stream

_HURRY_LAG_SECONDS = 0.5
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 10


def follow(predictor: Predictor, address: str) -> Iterator[dict[str, Any]]:
    """Yields `connected`, `start`, `end` and `disconnected` records, until Ctrl-C.

    A wrong address fails at once. A connection that has worked is tried again for ever.
    """
    stream = Stream(address, predictor.settings)
    while True:
        with stream:
            yield _record(stream, "connected", time.time())
            segmenter = Segmenter(predictor)
            try:
                yield from (_action(stream, event) for event in _events(stream, segmenter))
            except KeyboardInterrupt:
                yield from (_action(stream, event) for event in segmenter.finish())
                return
        yield _record(stream, "disconnected", time.time())
        if stream.is_recording and not stream.broke:
            return
        stream = _reconnect(predictor, address)


def _events(stream: Stream, segmenter: Segmenter) -> Iterator[Event]:
    shown = None
    for live in stream.frames():
        if shown is not None:
            # Dropped frames leave a gap, which the last frame fills.
            until = handover_seconds(shown.seconds, live.frame.seconds) * TICKS_PER_SECOND
            while segmenter.ticks <= until:
                hurry = live.lag_seconds > _HURRY_LAG_SECONDS or segmenter.ticks + 1 <= until
                yield from segmenter.add(shown, hurry=hurry)
        shown = live.frame
    yield from segmenter.finish()


def _reconnect(predictor: Predictor, address: str) -> Stream:
    wait = _FIRST_WAIT_SECONDS
    while True:
        time.sleep(wait)
        try:
            return Stream(address, predictor.settings)
        except (UnavailableError, VideoError):
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)


def _action(stream: Stream, event: Event) -> dict[str, Any]:
    segment = event.segment
    seconds = segment.start if event.kind == "start" else segment.end
    record = _record(stream, event.kind, stream.epoch + seconds)
    record |= {"label": segment.label, "score": segment.score}
    if event.kind == "end":
        record["seconds"] = round(segment.end - segment.start, 3)
    return record


def _record(stream: Stream, event: str, timestamp: float) -> dict[str, Any]:
    wall_clock = datetime.fromtimestamp(timestamp).astimezone()
    return {"video": stream.name, "event": event, "time": wall_clock.isoformat("T", "milliseconds")}
