"""A folder of numbered pictures as a video."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.containers import PICTURE_FORMATS, main_stream, open_container
from kinesight.video.frame import Display, Frame
from kinesight.video.reader import Video, check_length, only_a_picture

FRAMES_PER_SECOND = 30

# Hidden files are strays, and MMAction2 keeps pictures of optical flow beside the frames.
_NUMBERED = re.compile(
    r"(?!\.|flow_|[xy]_\d)(.*?)(\d+)(\D*)\.(?:jpe?g|png|bmp|webp|tiff?|p[pg]m)", re.IGNORECASE
)


def is_frame_folder(path: Path) -> bool:
    """Whether the path is a folder with at least two pictures numbered in one series."""
    return path.is_dir() and any(len(series) > 1 for series in _series(path))


def frame_paths(folder: Path, name: str) -> list[Path]:
    found = sorted(_series(folder), key=len, reverse=True)
    if not found:
        raise VideoError(f"{name} is a folder with no numbered pictures in it.")
    if len(found) > 1 and len(found[1]) > 1:
        raise VideoError(
            f"{name} mixes two series of frames, {found[0][0].name} and {found[1][0].name}."
        )
    return found[0]


def _series(folder: Path) -> list[list[Path]]:
    numbered = defaultdict(list)
    for path in folder.iterdir():
        if match := _NUMBERED.fullmatch(path.name):
            before, number, after = match.groups()
            numbered[before.lower(), after.lower()].append((int(number), path))
    return [[path for _, path in sorted(series)] for series in numbered.values()]


class FrameFolder(Video):
    def __init__(self, folder: Path, name: str, settings: Settings) -> None:
        self.name, self._settings = name, settings
        self._paths = frame_paths(folder, name)
        if len(self._paths) == 1:
            raise only_a_picture(name)
        self.seconds = len(self._paths) / FRAMES_PER_SECOND
        check_length(name, self.seconds, settings)
        self._display = Display(self._picture(0))
        self.width, self.height = self._display.width, self._display.height
        self._picture(-1)

    def frames(self) -> Iterator[Frame]:
        return map(self._frame, range(len(self._paths)))

    def at_ticks(self, ticks: Iterable[int], *, verify: bool = False) -> Iterator[Frame]:
        last_tick = ticks_between(None, None, self.seconds)[-1]
        unchecked = None
        for tick in ticks:
            index = self._index(tick)
            if verify:
                first = self._index(max(tick - 1, 0)) + 1 if unchecked is None else unchecked
                unchecked = len(self._paths) if tick >= last_tick else index + 1
                for skipped in set(range(first, unchecked)) - {index}:
                    self._picture(skipped)
            yield self._frame(index)

    def close(self) -> None:
        """Each picture is closed as soon as it is read."""

    def _index(self, tick: int) -> int:
        return min(tick * FRAMES_PER_SECOND // TICKS_PER_SECOND, len(self._paths) - 1)

    def _frame(self, index: int) -> Frame:
        return Frame(index / FRAMES_PER_SECOND, self._picture(index), self._display)

    def _picture(self, index: int) -> av.VideoFrame:
        path = self._paths[index]
        name = f"{self.name}/{path.name}"
        try:
            with (
                path.open("rb") as file,
                open_container(file, name, self._settings, PICTURE_FORMATS) as container,
            ):
                return next(container.decode(main_stream(container, name, self._settings)))
        except (av.FFmpegError, StopIteration) as error:
            raise VideoError(f"{name} is damaged or cut short.") from error
        except OSError as error:
            raise VideoError(f"{name} cannot be read: {error.strerror}.") from error
