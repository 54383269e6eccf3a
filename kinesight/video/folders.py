"""A folder of numbered pictures as a video."""

import re
from collections import defaultdict
from pathlib import Path

import av

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.containers import PICTURE_FORMATS, main_stream, open_container
from kinesight.video.pictures import Pictures
from kinesight.video.stacks import is_stack

# Hidden files are strays, and MMAction2 keeps pictures of optical flow beside the frames.
_NUMBERED = re.compile(
    r"(?!\.|flow_|[xy]_\d)(.*?)(\d+)(\D*)\.(?:jpe?g|png|bmp|webp|tiff?|p[pg]m)", re.IGNORECASE
)


def is_frame_folder(path: Path) -> bool:
    """Whether the path is a folder with at least two pictures numbered in one series."""
    return path.is_dir() and any(
        len(series) > 1 and not _has_stacks(series) for series in _series(path)
    )


def frame_paths(folder: Path, name: str) -> list[Path]:
    found = sorted(_series(folder), key=len, reverse=True)
    if not found:
        raise VideoError(f"{name} is a folder with no numbered pictures in it.")
    if len(found) > 1 and len(found[1]) > 1:
        raise VideoError(
            f"{name} mixes two series of frames, {found[0][0].name} and {found[1][0].name}."
        )
    if _has_stacks(found[0]):
        raise VideoError(f"{name} holds TIFF stacks, each of which is a video: name one of them.")
    return found[0]


def _has_stacks(series: list[Path]) -> bool:
    return is_stack(series[0]) or is_stack(series[-1])


def _series(folder: Path) -> list[list[Path]]:
    numbered = defaultdict(list)
    for path in folder.iterdir():
        if match := _NUMBERED.fullmatch(path.name):
            before, number, after = match.groups()
            numbered[before.lower(), after.lower()].append((int(number), path))
    return [[path for _, path in sorted(series)] for series in numbered.values()]


class FrameFolder(Pictures):
    def __init__(self, folder: Path, name: str, settings: Settings) -> None:
        self._paths, self._settings = frame_paths(folder, name), settings
        super().__init__(name, len(self._paths), self._assume_rate(settings), settings)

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
