"""Opens untrusted bytes with FFmpeg, and picks the stream to decode."""

from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.reader import check_size

JPEG_STREAMS = {"mjpeg", "jpeg_pipe", "mpjpeg"}
# Frames one after another, with no timestamps.
BARE_STREAMS = {"h264", "hevc", "vvc", "mpegvideo", "m4v", *JPEG_STREAMS}
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,gif,ogg,mxf,dhav,yuv4mpegpipe,dv,nut,ivf"
# Playlists and scripts are left out: they can name other files and URLs.
VIDEO_FORMATS = ",".join([_CONTAINERS, *sorted(BARE_STREAMS)])
PICTURE_FORMATS = "jpeg_pipe,png_pipe,bmp_pipe,webp_pipe,tiff_pipe,ppm_pipe,pgm_pipe"

NORPIX_SIGNATURE = b"\xed\xfe\0\0"
_UNREAD_FORMATS = {
    NORPIX_SIGNATURE: "a Norpix SEQ file with no JPEG frames",
    b"CI,\0": "a Phantom CINE file",
    b"LUCAM-RECORDER": "a SER file",
    b"ufmf": "a UFMF file",
    b"\xda\xce\xbe\x0a": "a Nikon ND2 file",
    b"ZISRAWFILE": "a Zeiss CZI file",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy file",
    b"#ROSBAG": "a ROS bag",
    b"\x89MCAP": "an MCAP file",
    b".RMF": "a RealMedia file",
}

# Below this, handing frames between threads costs more than it saves.
_PIXELS_WORTH_THREADS = 640 * 480
# These decoders mark a damaged frame. The others tell only when asked to stop at errors.
_MARK_DAMAGE = {"h264", "mpeg4", "mpeg2video", "mpeg1video"}


class _Nameless:
    """A file without its name, so that FFmpeg goes by the content and not the extension."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1  # a damaged header can point anywhere


def open_container(
    file: BinaryIO, name: str, settings: Settings, formats: str = VIDEO_FORMATS
) -> InputContainer:
    file.seek(0)
    head = file.read(2048)
    if not head:
        raise VideoError(f"{name} is empty.")
    file.seek(0)
    # FFmpeg does not know a transport stream of only a few packets by its content.
    container = "mpegts" if head[::188].startswith(b"GGGG") else None
    if head.startswith(NORPIX_SIGNATURE) and b"\xff\xd8\xff" in head:
        container = "mjpeg"  # FFmpeg steps over the header and the times between the pictures.
    try:
        return av.open(
            _Nameless(file),
            "r",
            container,
            container_options={"format_whitelist": formats, "protocol_whitelist": "none"},
            options={"max_pixels": str(_padded_pixel_limit(settings))},
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        for signature, known_as in _UNREAD_FORMATS.items():
            if head.startswith(signature):
                raise VideoError(
                    f"{name} is {known_as}, which cannot be read: export it as MP4 or AVI."
                ) from error
        kind = "video" if formats == VIDEO_FORMATS else "picture"
        raise VideoError(
            f"{name} is not a {kind} in a known format, or is damaged or cut short."
        ) from error


def holds_video(path: Path) -> bool:
    """Whether the file opens as a video container or stream. Nothing is decoded."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file, open_container(file, path.name, Settings()) as container:
            # Raw photographs and documents hold JPEG pictures too.
            return bool(container.streams.video) and container.format.name not in JPEG_STREAMS
    except (OSError, VideoError):
        return False


def main_stream(container: InputContainer, name: str, settings: Settings) -> av.VideoStream:
    """The largest moving picture, with its decoder set up. Other streams are left unread."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        raise VideoError(f"{name} has no video stream.")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise VideoError(f"{name} is in a video codec that cannot be decoded.")
    stream = max(streams, key=_rank)
    check_size(name, stream.width, stream.height, settings)

    decoder = stream.codec_context
    checks = "crccheck" if decoder.name in _MARK_DAMAGE else "crccheck+explode"
    decoder.options = {"max_pixels": str(_padded_pixel_limit(settings)), "err_detect": checks}
    large = stream.width * stream.height > _PIXELS_WORTH_THREADS
    decoder.thread_count = min(settings.threads, 8) if large else 1
    decoder.thread_type = av.codec.context.ThreadType.FRAME  # slice threads hide damage
    return stream


def _rank(stream: av.VideoStream) -> tuple[bool, int, bool]:
    is_default = bool(stream.disposition & Disposition.default)
    return stream.frames != 1, stream.width * stream.height, is_default


def _padded_pixel_limit(settings: Settings) -> int:
    """Decoders count their padding too. `check_size` holds the exact limit."""
    return min(settings.max_frame_pixels * 5 // 4 + 2**16, 2**31 - 1)
