"""From a path or an open file to a video, its id or its facts."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.files import VideoFile
from kinesight.video.folders import FrameFolder, frame_paths
from kinesight.video.reader import Source, Video


@dataclass(frozen=True)
class VideoFacts:
    frames: int
    width: int
    height: int
    seconds: float


def open_video(
    source: Source, *, name: str | None = None, settings: Settings | None = None
) -> Video:
    """Opens a file or a folder of numbered frames. An open file stays the caller's to close."""
    settings = settings or Settings()
    if not isinstance(source, str | Path):
        return VideoFile(source, name or "the video", settings, ExitStack())
    path, name = Path(source), name or str(source)
    with _reading(name), ExitStack() as cleanup:
        if path.is_dir():
            return FrameFolder(path, name, settings)
        return VideoFile(cleanup.enter_context(_open_file(path, name)), name, settings, cleanup)


def inspect_video(
    source: Source, *, name: str | None = None, settings: Settings | None = None
) -> VideoFacts:
    """Decodes and checks every frame."""
    with open_video(source, name=name, settings=settings) as video:
        return VideoFacts(sum(1 for _ in video.frames()), video.width, video.height, video.seconds)


def video_id(source: Source, settings: Settings | None = None) -> str:
    """The SHA-256 of a file's bytes. For a folder, that of its frames' digests in order."""
    if not isinstance(source, str | Path):
        source.seek(0)
        digest = hashlib.file_digest(source, "sha256")  # type: ignore[call-overload]
        source.seek(0)
        return digest.hexdigest()
    path, name = Path(source), str(source)
    with _reading(name):
        if path.is_dir():
            digests = "".join(video_id(frame) for frame in frame_paths(path, name))
            return hashlib.sha256(digests.encode()).hexdigest()
        with _open_file(path, name) as file:
            return video_id(file)


def _open_file(path: Path, name: str) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise VideoError(f"{name} is a pipe or a device, not a video file.")
    return path.open("rb")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise VideoError(f"{name} does not exist.") from error
    except OSError as error:
        raise VideoError(f"{name} cannot be read: {error.strerror}.") from error
