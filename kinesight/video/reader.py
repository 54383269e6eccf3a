"""What every open video offers, be it a file, a folder of frames or frames in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from kinesight.clips import TICKS_PER_SECOND, AtRate
from kinesight.errors import LimitError, UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video.frame import Display, Frame

Source = Path | str | AtRate | BinaryIO | np.ndarray | Iterable[np.ndarray]

MAX_FRAME_RATE = 1000
# For folders of frames, TIFF stacks and files of JPEG pictures, where no rate is given.
PICTURES_FRAME_RATE = 30
_DEPTH_SAMPLES = 16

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
    # The rate at which it is played, if it states none itself.
    assumed_frame_rate: float | None = None
    _display: Display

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

    def require_stated_rate(self) -> None:
        """Refuses video whose timing is not settled by its own bytes."""
        if self.assumed_frame_rate:
            raise no_frame_rate(self.name)

    def adjustments(self) -> list[str]:
        """How its frames depart from the plain reading of its bytes. They are part of its id."""
        rate, bits = self.assumed_frame_rate, self._display.used_bits
        notes = [f"{float(rate)} frames a second"] if rate and rate != PICTURES_FRAME_RATE else []
        return [*notes, f"{bits} bits"] if bits else notes

    def _assume_rate(self, settings: Settings) -> float:
        self.assumed_frame_rate = settings.frame_rate or PICTURES_FRAME_RATE
        return self.assumed_frame_rate

    def _measure_depth(self) -> None:
        """Looks all through the video, since its first frames may just be dark."""
        if self._display.has_16_bits:
            ticks = np.linspace(0, self.seconds * TICKS_PER_SECOND, _DEPTH_SAMPLES).astype(int)
            self._display.fit_depth(frame.picture for frame in self.at_ticks(ticks.tolist()))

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


def no_frame_rate(name: str) -> VideoError:
    return VideoError(
        f"{name} states no frame rate: give it with --frame-rate (KINESIGHT_FRAME_RATE). For a "
        "server, first make a file that states it: ffmpeg -r RATE -i INPUT OUTPUT.mp4."
    )


def only_a_picture(name: str) -> VideoError:
    return VideoError(f"{name} has one frame, so it is a picture and not a video.")
