"""The timeline of a recording, in one go or in parts that other processes can take up."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.inference.model_card import ModelCard
from kinesight.inference.predictor import Predictor
from kinesight.subjects.paths import Paths
from kinesight.timeline.decoder import Decoder, DecoderState, Span, Threshold
from kinesight.timeline.lanes import Scorer, scorer_for
from kinesight.timeline.scope import Scope
from kinesight.timeline.segments import (
    LONGEST_PAUSE_TICKS,
    PlacedSegment,
    Segment,
    Subject,
    Timeline,
)
from kinesight.timeline.temporal import TemporalScorer, TemporalState
from kinesight.timeline.watcher import Watcher
from kinesight.timeline.windows import WindowState
from kinesight.video import Source, Video, open_video

if TYPE_CHECKING:
    from kinesight.features import Features

OnFraction = Callable[[float], None] | None


class PartialTimeline(BaseModel):
    """Where a timeline has got to. A bookmark of another release's form starts it again."""

    ended: list[Segment] = []
    scorer: Annotated[WindowState | TemporalState, Field(discriminator="kind")] | None = None
    decoder: DecoderState = DecoderState()


def timeline(
    predictor: Predictor,
    source: Source,
    *,
    name: str | None = None,
    threshold: Threshold = None,
    scope: Scope | None = None,
    on_progress: OnFraction = None,
) -> Timeline:
    """The actions in a video of any length, in order. `on_progress` gets the fraction done.

    >>> timeline(Predictor.load("model"), "hallway.mp4", threshold={"fall": 0.3})
    [Segment(start=3.2, end=6.067, label='walk', score=0.94)]
    """
    found = extended(
        PartialTimeline(),
        predictor,
        source,
        name=name,
        threshold=threshold,
        scope=scope,
        on_progress=on_progress,
    )
    assert isinstance(found, Timeline)
    return found


def extended(
    so_far: PartialTimeline,
    predictor: Predictor,
    source: Source,
    *,
    name: str | None = None,
    threshold: Threshold = None,
    scope: Scope | None = None,
    stop_after_seconds: float = math.inf,
    on_progress: OnFraction = None,
) -> PartialTimeline | Timeline:
    """Processes at least a second more of video. Where it pauses does not change the result.

    A timeline with subjects or zones does not pause.
    """
    deadline, so_far = time.monotonic() + stop_after_seconds, so_far.model_copy(deep=True)
    decoder = Decoder(predictor.card, threshold, state=so_far.decoder)
    with open_video(source, name=name, settings=predictor.settings) as video:
        if scope:
            return _scoped(predictor, video, scope, threshold, decoder, on_progress)
        scorer, total = scorer_for(predictor, video.name), _ticks(video)
        for spans in _scored(scorer, video, so_far.scorer):
            so_far.ended += decoder.ended(decoder.add(spans))
            if on_progress and (scorer.ticks % TICKS_PER_SECOND == 0 or scorer.ticks == total):
                on_progress(scorer.ticks / total)
            can_pause = scorer.ticks % scorer.pause_ticks == 0 and scorer.ticks < total
            if can_pause and time.monotonic() >= deadline:
                so_far.scorer = scorer.state()
                return so_far
        return _finished(so_far.ended, decoder, video.seconds)


def video_spans(predictor: Predictor, video: Video, *, live: bool = False) -> Iterator[Span]:
    for spans in _scored(scorer_for(predictor, video.name, live=live), video):
        yield from spans


def stored_spans(
    predictor: Predictor, features: "Features", video_id: str, *, live: bool = False
) -> Iterator[Span]:
    """As `video_spans`, for a temporal model and an extracted video, decoding nothing."""
    assert predictor.temporal
    scorer = TemporalScorer(predictor.temporal, live=live)
    for chunk in features.facts(video_id).chunks:
        yield from scorer.add_features(features.snippets(video_id, chunk), chunk.stop)
    yield from scorer.finish()


def decoded(
    spans: Iterable[Span],
    card: ModelCard,
    seconds: float,
    thresholds: Sequence[Threshold],
    *,
    live: bool = False,
) -> list[Timeline]:
    """A video's timeline at each threshold, from one pass of the model."""
    decoders = [(Decoder(card, each, live=live), list[Segment]()) for each in thresholds]
    for span in spans:
        for decoder, segments in decoders:
            segments += decoder.ended(decoder.add([span]))
    return [_finished(segments, decoder, seconds) for decoder, segments in decoders]


def _scoped(
    predictor: Predictor,
    video: Video,
    scope: Scope,
    threshold: Threshold,
    decoder: Decoder,
    on_progress: OnFraction,
) -> Timeline:
    paths, segments, total = Paths((video.width, video.height)), list[Segment](), _ticks(video)
    watcher = Watcher(predictor, video.name, scope, threshold, on_tracked=paths.add)
    for frame in video.at_ticks(range(total), verify=True):
        segments += decoder.ended(watcher.add(frame))
        if on_progress and (watcher.ticks % TICKS_PER_SECOND == 0 or watcher.ticks == total):
            on_progress(watcher.ticks / total)
    segments += decoder.ended(watcher.finish())
    (boxes, shares), kept = paths.finish(), list[PlacedSegment]()
    for each in segments:
        assert isinstance(each, PlacedSegment)
        subject, first, last = shares[each.subject] if each.subject else (None, 0, math.inf)
        start, end = round(max(each.start, first), 3), round(min(each.end, last, video.seconds), 3)
        if start < end:
            kept.append(replace(each, start=start, end=end, subject=subject))
    return Timeline(
        sorted(_bridged(kept), key=lambda segment: segment.start),
        round(watcher.unknown_ticks / TICKS_PER_SECOND, 3),
        [Subject(*each) for each in boxes.items()] if scope.subjects else None,
    )


def _bridged(segments: list[PlacedSegment]) -> Iterator[PlacedSegment]:
    """An action goes on where its subject's track was broken and has been mended."""
    ordered = sorted(segments, key=lambda each: (each.subject or 0, each.label, each.start))
    for (subject, _), (last, *rest) in groupby(ordered, lambda each: (each.subject, each.label)):
        for each in rest:
            if subject and each.start - last.end <= LONGEST_PAUSE_TICKS / TICKS_PER_SECOND:
                lengths = last.end - last.start, each.end - each.start
                score = round(fmean([last.score, each.score], lengths), 4)
                zones = tuple(dict.fromkeys(last.zones + each.zones))
                last = replace(last, end=max(last.end, each.end), score=score, zones=zones)
            else:
                yield last
                last = each
        yield last


def _scored(
    scorer: Scorer, video: Video, state: WindowState | TemporalState | None = None
) -> Iterator[list[Span]]:
    """The spans that each further tick settles, and then the last ones."""
    first = state.first_needed_tick if state else 0
    frames = video.at_ticks(range(first, _ticks(video)), verify=True)
    if state:
        scorer.resume(state, frames)  # type: ignore[arg-type]  # The same model made the state.
    yield from map(scorer.add, frames)
    yield scorer.finish()


def _ticks(video: Video) -> int:
    return len(ticks_between(None, None, video.seconds))


def _finished(segments: list[Segment], decoder: Decoder, seconds: float) -> Timeline:
    segments = sorted(
        [*segments, *decoder.ended(decoder.finish())], key=lambda segment: segment.start
    )
    last, unknown = round(seconds, 3), round(decoder.state.unknown_ticks / TICKS_PER_SECOND, 3)
    return Timeline([replace(s, end=min(s.end, last)) for s in segments], min(unknown, last))
