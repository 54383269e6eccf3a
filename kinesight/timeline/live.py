"""Follows a camera or stream, and tells when each action starts and ends."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import UnavailableError, VideoError
from kinesight.inference.predictor import Predictor
from kinesight.timeline.decoder import Decoder, Span, Threshold, check_threshold
from kinesight.timeline.recording import Scorer, scorer_for
from kinesight.timeline.segments import Event
from kinesight.video.reader import handover_seconds
from kinesight.video.streams import Stream

_HURRY_LAG_SECONDS = 0.5
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 10


def follow(
    predictor: Predictor, address: str, threshold: Threshold = None
) -> Iterator[dict[str, Any]]:
    """Yields `connected`, `start`, `end` and `disconnected` records, until Ctrl-C.

    A wrong address fails at once. A connection that has worked is tried again for ever.
    """
    check_threshold(predictor.card, threshold)
    stream = Stream(address, predictor.settings)
    while True:
        with stream:
            yield _record(stream, "connected", time.time())
            scorer = scorer_for(predictor, stream.name, live=True)
            decoder, stopped = Decoder(predictor.card, threshold, live=True), False
            try:
                for spans in _spans(stream, scorer):
                    yield from (_action(stream, event) for event in decoder.add(spans))
            except KeyboardInterrupt:
                stopped = True
            last = decoder.add(scorer.finish()) + decoder.finish()
            yield from (_action(stream, event) for event in last)
        if stopped:
            return
        yield _record(stream, "disconnected", time.time())
        if stream.is_recording and not stream.broke:
            return
        stream = _reconnect(predictor, address)


def _spans(stream: Stream, scorer: Scorer) -> Iterator[list[Span]]:
    shown = None
    for live in stream.frames():
        if shown is not None:
            # Dropped frames leave a gap, which the last frame fills.
            until = handover_seconds(shown.seconds, live.frame.seconds) * TICKS_PER_SECOND
            while scorer.ticks <= until:
                hurry = live.lag_seconds > _HURRY_LAG_SECONDS or scorer.ticks + 1 <= until
                yield scorer.add(shown, hurry=hurry)
        shown = live.frame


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
