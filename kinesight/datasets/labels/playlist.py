"""Videos that were labelled one after another, on one clock."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from kinesight.errors import KinesightError
from kinesight.video import open_video

# Programs differ by a frame or two on how long a video is.
_SLACK_SECONDS = 0.1
_TOTAL_SLACK_SECONDS = 1


class Playlist:
    """`videos` has each one's name as written, and its path. Unstated `lengths` are measured.

    A list that `is_guessed` may lack videos, so each range must lie in the video that it names.
    """

    def __init__(
        self,
        videos: list[tuple[str, Path]],
        lengths: Sequence[float | None] = (),
        *,
        is_guessed: bool = False,
    ) -> None:
        self._videos, self._is_guessed = videos, is_guessed
        stated = lengths if len(lengths) == len(videos) else [None] * len(videos)
        earlier = zip(videos[:-1], stated, strict=False)
        self._starts = [0.0, *accumulate(given or _length(path) for (_, path), given in earlier)]

    def shortfall(self, total_seconds: float) -> float:
        """How much of this total the videos do not account for."""
        with suppress(ValueError):
            missing = total_seconds - self._starts[-1] - _length(self._videos[-1][1])
            return missing if missing > _TOTAL_SLACK_SECONDS else 0
        return 0

    def parts(self, start: float, end: float, named: str) -> list[tuple[Path, float, float]]:
        """A range on each video's own clock. One that runs into the next video is cut in two."""
        if start < -_SLACK_SECONDS:
            raise ValueError(f"Less the time offset, the event starts at {start:g} s.")
        first = max(0, bisect_right(self._starts, start + _SLACK_SECONDS) - 1)
        last = max(first, bisect_right(self._starts, end - _SLACK_SECONDS) - 1)
        if self._is_guessed and named != self._videos[first][0]:
            raise ValueError(
                f'The time does not lie in "{named}", so the observation may have a video that '
                "this export does not name: export it as tabular events."
            )
        ends = [*self._starts[first + 1 : last + 1], end]
        return [
            (self._videos[n][1], max(0, start - self._starts[n]), max(0, stop - self._starts[n]))
            for n, stop in enumerate(ends, start=first)
        ]


def _length(path: Path) -> float:
    try:
        with open_video(path) as video:
            return video.seconds
    except (KinesightError, OSError) as error:
        raise ValueError(
            f"Its times run on across videos, whose lengths are needed: {error}"
        ) from None
