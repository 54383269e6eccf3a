"""From the frames of a camera or a recording to events, for the picture, its zones or subjects."""

from kinesight.inference.predictor import Predictor
from kinesight.timeline.decoder import Decoder, Threshold
from kinesight.timeline.recording import scorer_for
from kinesight.timeline.scope import Scope
from kinesight.timeline.segments import Event
from kinesight.video import Frame
from kinesight.video.regions import Box


class Watcher:
    """Takes the frame of every tick, from tick 0. With a scope, segments are `PlacedSegment`s."""

    def __init__(
        self,
        predictor: Predictor,
        name: str,
        scope: Scope,
        threshold: Threshold = None,
        *,
        live: bool = False,
    ) -> None:
        self._scorer = scorer_for(predictor, name, live=live)
        self._decoder = Decoder(predictor.card, threshold, live=live)
        # Each subject's box in the latest frame.
        self.boxes: dict[int, Box] = {}

    @property
    def ticks(self) -> int:
        return self._scorer.ticks

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Event]:
        return self._decoder.add(self._scorer.add(frame, hurry=hurry))

    def finish(self) -> list[Event]:
        return self._decoder.add(self._scorer.finish()) + self._decoder.finish()
