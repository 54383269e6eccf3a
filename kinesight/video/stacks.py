"""A TIFF file of many pages as a video. FFmpeg reads only the first page."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGEDESCRIPTION, TiffImageFile

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.pictures import Pictures
from kinesight.video.reader import check_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SECONDS_IN = {"sec": 1, "s": 1, "ms": 0.001, "msec": 0.001, "min": 60}


def is_stack(path: Path) -> bool:
    """Whether this is a TIFF file with a second page that is no mere thumbnail."""
    if path.suffix.lower() not in (".tif", ".tiff") or not path.is_file():
        return False
    try:
        with _decoding(path.name), TiffImageFile(path) as tiff:
            size = tiff.size
            tiff.seek(1)
            return tiff.size == size
    except VideoError:
        return False


class TiffStack(Pictures):
    def __init__(self, file: BinaryIO, name: str, settings: Settings, owned: ExitStack) -> None:
        """Takes over what `owned` holds, and closes it with the video."""
        self._settings = settings
        with _decoding(name):
            self._tiff = TiffImageFile(file)
            # ImageJ describes its stacks in lines of key=value.
            stated = dict(re.findall(r"(\w+)=(.+)", str(self._tiff.tag_v2.get(IMAGEDESCRIPTION))))
            count = self._tiff.n_frames
            self._tiff.seek(count - 1)
            # Pillow just stops counting at a cut, where a page still points to the next.
            if self._tiff.tag_v2.next or int(stated.get("images", 0)) > count:
                raise VideoError(f"{name} is cut short: only {count} pages can be found.")
            if int(stated.get("channels", 1)) > 1 or 1 < int(stated.get("frames", 0)) < count:
                raise VideoError(f"{name} mixes channels or depths: save one of them as a stack.")
            unit = _SECONDS_IN.get(stated.get("tunit", "sec"), 0)
            interval = unit * float(stated.get("finterval", 0))
            rate = 1 / interval if interval > 0 else float(stated.get("fps", 0))
        super().__init__(name, count, rate if rate > 0 else self._assume_rate(settings), settings)
        self._cleanup = owned.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def _picture(self, index: int) -> av.VideoFrame:
        tiff = self._tiff
        with _decoding(self.name):
            tiff.seek(index)
            check_size(self.name, *tiff.size, self._settings)
            if tiff.mode.startswith("I;16"):
                return av.VideoFrame.from_ndarray(np.array(tiff, np.uint16), "gray16le")
            if max(tiff.tag_v2.get(BITSPERSAMPLE, [1])) > 8:
                raise VideoError(
                    f"{self.name} is a TIFF stack of signed, floating-point or 16-bit colour "
                    "pixels: save it with 8 bits, or as unsigned 16-bit grey."
                )
            return av.VideoFrame.from_ndarray(np.array(tiff.convert("RGB")), "rgb24")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except VideoError:
        raise
    except Exception as error:  # Pillow reports damage with a dozen kinds of error.
        raise VideoError(f"{name} is a TIFF file that is damaged or cut short.") from error
