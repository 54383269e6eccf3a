"""What a clip is, and the one time grid on which all clips are sampled."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

Split = Literal["train", "val", "test"]
# In "verb_noun" a label is the verb, one space and the noun.
TaskName = Literal["single", "multi", "verb_noun"]
# "temporal" learns from whole recordings, and "windows" from cut clips.
Method = Literal["auto", "temporal", "windows"]

# Video at 15, 30 and 60 frames a second shows the same pictures at these instants.
TICKS_PER_SECOND = 15
# The default model then still fits in an ONNX file, and EPIC-Kitchens' actions have room.
MAX_CLASSES = 4096

# Rows of seconds, x0, y0, x1 and y1, in fractions of the picture and in order of time.
Boxes = tuple[tuple[float, ...], ...]
# Options of pydantic's `Field`. Records without a subject stay as earlier releases wrote them.
_UNLESS_EMPTY = {"exclude_if": operator.not_}


@dataclass(frozen=True)
class Clip:
    """A video, named by the SHA-256 of its bytes, and a range of it in seconds.

    A clip of one `subject` shows the surroundings of its `boxes`, and not the whole picture. The
    subject's name tells it from the others in the same video.
    """

    video_id: str
    start: float | None = None
    end: float | None = None
    subject: str | None = field(default=None, metadata=_UNLESS_EMPTY)
    boxes: Boxes = field(default=(), hash=False, metadata=_UNLESS_EMPTY)

    @property
    def span(self) -> tuple[float, float]:
        return self.start or 0.0, math.inf if self.end is None else self.end

    def overlaps(self, other: "Clip", *, by_over: float = 0.0) -> bool:
        """Whether both show the same seconds of one video, whichever subjects they follow."""
        shared = min(self.span[1], other.span[1]) - max(self.span[0], other.span[0])
        return self.video_id == other.video_id and shared > by_over


@dataclass(frozen=True)
class AtRate:
    """A path with the frame rate to play it at, should it state none. `Path(...)` takes it."""

    path: Path
    frame_rate: float

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


VideoPath = Path | AtRate


@dataclass(frozen=True)
class Example:
    """A clip of a data set. One with no labels still trains the motion pathway.

    `path` is None for an uploaded video. `origin` is the line or row that lists the clip.
    `shared_labels` are those of its labels that it took from a range that overlaps it.
    """

    clip: Clip
    name: str
    labels: tuple[str, ...] = ()
    split: Split | None = None
    group: str | None = None
    path: VideoPath | None = None
    origin: str = field(default="", compare=False)
    shared_labels: tuple[str, ...] = field(default=(), compare=False)

    def with_labels(self, labels: Iterable[str]) -> Self:
        return replace(self, labels=tuple(dict.fromkeys(labels)))


def ticks_between(start: float | None, end: float | None, video_seconds: float) -> range:
    """The ticks of a range, cut to the video. Never fewer than two, so motion is defined."""
    total = max(2, _first_tick_from(video_seconds))
    first = min(_first_tick_from(start or 0.0), total - 2)
    stop = total if end is None else min(total, _first_tick_from(min(end, video_seconds)))
    return range(first, max(stop, first + 2))


def _first_tick_from(seconds: float) -> int:
    # The slack absorbs timestamps that a container has rounded to the millisecond.
    return math.ceil(seconds * TICKS_PER_SECOND - 0.05)
