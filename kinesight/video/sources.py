"""From a path, an open file or frames in memory to a video, its id or its facts."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from kinesight.errors import UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video.files import VideoFile
from kinesight.video.folders import FrameFolder, frame_paths
from kinesight.video.pictures import FramesInMemory
from kinesight.video.reader import AtRate, Source, Video, no_frame_rate
from kinesight.video.stacks import TIFF_SIGNATURES, TiffStack


@dataclass(frozen=True)
class VideoFacts:
    frames: int
    width: int
    height: int
    seconds: float
    assumed_frame_rate: float | None = field(default=None, compare=False)


def open_video(
    source: Source, *, name: str | None = None, settings: Settings | None = None
) -> Video:
    """Opens a file, a folder of numbered frames, or uint8 RGB frames in memory.

    An open file stays the caller's to close. `settings.frame_rate` times whatever states no rate.
    """
    settings = settings or Settings()
    if isinstance(source, AtRate):
        settings = settings.model_copy(update={"frame_rate": source.frame_rate})
    if not isinstance(source, str | Path | AtRate):
        if hasattr(source, "seek"):
            return _from_file(cast(BinaryIO, source), name or "the video", settings, ExitStack())
        if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
            raise UsageError(
                f"A video is a path, a seekable binary file or frames, not {type(source).__name__}."
            )
        return FramesInMemory(source, name or "the video", settings)
    path, name = Path(source), name or str(source)
    with _reading(name), ExitStack() as cleanup:
        if path.is_dir():
            return FrameFolder(path, name, settings)
        video = _from_file(cleanup.enter_context(_open_file(path, name)), name, settings, cleanup)
    if isinstance(video, VideoFile) and video.needs_rate:
        video.close()
        raise no_frame_rate(name)
    return video


def inspect_video(
    source: Source, *, name: str | None = None, settings: Settings | None = None
) -> VideoFacts:
    """Decodes and checks every frame."""
    with open_video(source, name=name, settings=settings) as video:
        count = sum(1 for _ in video.frames())
        return VideoFacts(count, video.width, video.height, video.seconds, video.assumed_frame_rate)


def video_id(source: Source, settings: Settings | None = None, opened: Video | None = None) -> str:
    """The SHA-256 of a file's bytes. For a folder or frames, that of the frames' digests in order.

    Features are stored under it, so a path's id also covers `Video.adjustments`. An open file's
    never does: it names the bytes in a store. An iterator of frames is used up. Pass the path's
    video as `opened` to save opening it again.
    """
    if not isinstance(source, str | Path | AtRate):
        if hasattr(source, "seek"):
            return _file_digest(cast(BinaryIO, source))
        with open_video(source, settings=settings) as video:
            parts = [hashlib.sha256(frame.rgb().data).hexdigest() for frame in video.frames()]
            return _text_digest(f"{parts} {video.width} {video.seconds}")
    path, name = Path(source), str(source)
    with _reading(name):
        parts = []
        for each in frame_paths(path, name) if path.is_dir() else [path]:
            with _open_file(each, name) as file:
                parts.append(_file_digest(file))
    digest = _text_digest("".join(parts)) if path.is_dir() else parts[0]
    with (
        suppress(VideoError),
        nullcontext(opened) if opened else open_video(source, settings=settings) as video,
    ):
        if adjustments := video.adjustments():
            return _text_digest(", ".join([digest, *adjustments]))
    return digest


def _from_file(file: BinaryIO, name: str, settings: Settings, owned: ExitStack) -> Video:
    file.seek(0)
    reader = TiffStack if file.read(4) in TIFF_SIGNATURES else VideoFile
    file.seek(0)
    return reader(file, name, settings, owned)


def _file_digest(file: BinaryIO) -> str:
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    file.seek(0)
    return digest.hexdigest()


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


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
