"""What every open video offers, be it a file or a folder of frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import LimitError, UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video.frame import Frame

Source = Path | str | BinaryIO

# Containers round timestamps to the millisecond, which must not decide a tie.
_ROUNDING_SECONDS = 0.001


class Video(ABC):
    """An open video, at the size at which it is displayed. Read it from one thread at a time.

    >>> with open_video("wave.mp4") as video:
    ...     first_second = [frame.rgb() for frame in video.at_ticks(range(15))]
    """

    name: str
    width: int
    height: int
    seconds: float

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Every frame, each checked for damage."""

    @abstractmethod
    def at_ticks(self, ticks: Iterable[int], *, verify: bool = False) -> Iterator[Frame]:
        """One frame for each of the ascending ticks. Past the end, the last frame repeats.

        Whatever is decoded is checked, and so is the ending. `verify` skips nothing between the
        first tick and the last, so calls that together cover all ticks check every frame.
        """

    @abstractmethod
    def close(self) -> None: ...

    def check_range(self, start: float | None, end: float | None) -> None:
        """Refuses a range of seconds that holds nothing of the video."""
        first = start or 0.0
        if not 0 <= first < self.seconds or (end is not None and not end > first):
            raise UsageError(
                f"{self.name} lasts {self.seconds:.2f} s, so the range from {first:g} to "
                f"{'its end' if end is None else f'{end:g}'} holds nothing."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def handover_seconds(earlier: float, later: float) -> float:
    """The instant after which a tick takes the later of two neighbouring frames.

    The nearer frame wins, but none is shown more than half a tick early: a screen recording can
    hold one frame for minutes.
    """
    return max((earlier + later) / 2, later - 0.5 / TICKS_PER_SECOND) + _ROUNDING_SECONDS


def check_length(name: str, seconds: float, settings: Settings) -> None:
    if seconds > settings.max_video_seconds:
        raise LimitError(
            f"{name} lasts {seconds:.0f} s, over the limit of {settings.max_video_seconds:g} s "
            "(KINESIGHT_MAX_VIDEO_SECONDS)."
        )


def check_size(name: str, width: int, height: int, settings: Settings) -> None:
    if width * height > settings.max_frame_pixels:
        raise LimitError(
            f"{name} has frames of {width}x{height}, over the limit of "
            f"{settings.max_frame_pixels} pixels (KINESIGHT_MAX_FRAME_PIXELS)."
        )


def only_a_picture(name: str) -> VideoError:
    return VideoError(f"{name} has one frame, so it is a picture and not a video.")
