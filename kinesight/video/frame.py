"""Turns a decoded picture into upright, square-pixel, ordinary-range arrays of any size."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, Interpolation, VideoReformatter

from kinesight.video import exposure, hdr
from kinesight.video.regions import WHOLE, Box, Focus, extent

Size = tuple[int, int]

_UNTAGGED = 2
_MOST_KEPT_PIXELS = 2048 * 1152
_SENSOR_BITS = (8, 10, 12, 14)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Display:
    """How one video's pictures are shown. Its first picture settles the size and orientation."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None = None) -> None:
        self._transposed, self._row_step, self._column_step = _orientation(first)
        size = max(1, round(first.width * (pixel_aspect or 1))), first.height
        self.size_wh = self.width, self.height = size[::-1] if self._transposed else size
        self._scalers: dict[tuple[str, Size], VideoReformatter] = defaultdict(VideoReformatter)
        self._lock = threading.Lock()
        self._last_bounded: tuple[av.VideoFrame | None, av.VideoFrame] = None, first
        layout = first.format
        self.has_16_bits = (
            layout.components[0].bits == 16
            and (layout.is_rgb or layout.name.startswith(("gray16", "ya16")))
            and first.color_trc not in hdr.TRANSFERS
        )
        self.used_bits: int | None = None

    def fit_depth(self, pictures: Iterable[av.VideoFrame]) -> None:
        """Scientific cameras store 10 or 12 bits in 16, unscaled, which would look black."""
        peak = max(int(_as_16_bits(picture).max()) for picture in pictures)
        self.used_bits = next((bits for bits in _SENSOR_BITS if peak < 2**bits), None)

    def render(
        self, picture: av.VideoFrame, region: Box, gain: float, size_wh: Size, *, grey: bool
    ) -> np.ndarray:
        stored_wh = size_wh[::-1] if self._transposed else size_wh
        scale = partial(self._scale, size_wh=stored_wh, colorspace=_assumed_colorspace(picture))
        if picture.interlaced_frame:
            # The two fields show different instants, and mixing them would double moving edges.
            picture = _filtered(picture, "field", "top")
        if region != WHOLE:
            picture = self._cropped(picture, region)
        if self.used_bits:
            values = np.minimum(_as_16_bits(picture) >> (self.used_bits - 8), 255).astype(np.uint8)
            picture = av.VideoFrame.from_ndarray(values, "gray" if values.ndim == 2 else "rgb24")
        if picture.color_trc in hdr.TRANSFERS:
            pixels = hdr.tone_map(
                scale(picture, "rgb48le"),
                picture.color_trc,
                wide_gamut=picture.color_primaries != ColorPrimaries.BT709,
            )
            if grey:
                pixels = (pixels @ _LUMA + 0.5).astype(np.uint8)
        elif grey:
            # Shrinking averages a dark picture's few levels into finer ones, which 16 bits keep.
            pixels = scale(picture, "gray" if gain == 1 else "gray16le")
        else:
            pixels = scale(picture, "rgb24")
        if gain != 1:
            pixels = exposure.brightened(pixels, gain)
        if self._transposed:
            pixels = pixels.swapaxes(0, 1)
        # Always a copy: a picture that needed no conversion still belongs to the decoder.
        return pixels[:: self._row_step, :: self._column_step].copy()

    def bounded(self, picture: av.VideoFrame) -> av.VideoFrame:
        shrinking = math.ceil((picture.width * picture.height / _MOST_KEPT_PIXELS) ** 0.5)
        if shrinking == 1:
            return picture
        with self._lock:
            # Each subject and clip keeps the frame in turn, and they should share one copy.
            if self._last_bounded[0] is not picture:
                size_wh = picture.width // shrinking, picture.height // shrinking
                smaller = self._scalers["", size_wh].reformat(
                    picture, *size_wh, interpolation=Interpolation.FAST_BILINEAR, threads=1
                )
                self._last_bounded = picture, smaller
            return self._last_bounded[1]

    def _cropped(self, picture: av.VideoFrame, region: Box) -> av.VideoFrame:
        spans = [
            (start if step > 0 else 1 - stop, stop - start)
            for start, stop, step in (
                (region[0], region[2], self._column_step),
                (region[1], region[3], self._row_step),
            )
        ]
        (left, width), (top, height) = spans[::-1] if self._transposed else spans
        columns, rows = (max(2, round(n)) for n in (width * picture.width, height * picture.height))
        corner = f"{round(left * picture.width)}:{round(top * picture.height)}"
        return _filtered(picture, "crop", f"{columns}:{rows}:{corner}:exact=1")

    def _scale(
        self,
        picture: av.VideoFrame,
        pixel_format: str,
        size_wh: Size,
        colorspace: Colorspace | None,
    ) -> np.ndarray:
        with self._lock:
            scaled = self._scalers[pixel_format, size_wh].reformat(
                picture,
                *size_wh,
                pixel_format,
                src_colorspace=None if pixel_format.startswith("gray") else colorspace,
                # swscale widens this filter as it shrinks, so it does not alias.
                interpolation=Interpolation.BILINEAR,
                threads=1,
            )
        return scaled.to_ndarray()


@dataclass(frozen=True)
class Frame:
    """A picture and its time from the start of the video. Pixels are converted on request.

    The frame shows its `region` of the picture, with all the detail that the picture has there,
    and with its shadows brightened by `gain`.
    """

    seconds: float
    picture: av.VideoFrame
    display: Display
    region: Box = WHOLE
    focus: Focus | None = None
    gain: float = 1.0

    @property
    def width(self) -> int:
        return max(1, round(extent(self.region)[0] * self.display.width))

    @property
    def height(self) -> int:
        return max(1, round(extent(self.region)[1] * self.display.height))

    def within(self, region: Box) -> "Frame":
        """Another region of the whole picture."""
        return replace(self, region=region)

    def needed_gain(self) -> float:
        """For the light in its region, whatever gain it has now."""
        return exposure.gain_for(replace(self, gain=1.0).grey(exposure.METERED_WH))

    def for_keeping(self) -> "Frame":
        """The same frame, with no more pixels than full HD has, so that many can be kept."""
        return replace(self, picture=self.display.bounded(self.picture))

    def rgb(self, size_wh: Size | None = None) -> np.ndarray:
        """(height, width, 3) uint8."""
        size_wh = size_wh or (self.width, self.height)
        return self.display.render(self.picture, self.region, self.gain, size_wh, grey=False)

    def grey(self, size_wh: Size | None = None) -> np.ndarray:
        """(height, width) uint8, from 0 for black to 255 for white."""
        size_wh = size_wh or (self.width, self.height)
        return self.display.render(self.picture, self.region, self.gain, size_wh, grey=True)


def _as_16_bits(picture: av.VideoFrame) -> np.ndarray:
    return picture.to_ndarray(format="rgb48le" if picture.format.is_rgb else "gray16le")


def _orientation(picture: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap the axes, then the steps through rows and columns (-1 flips)."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # The stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, right = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if right < 0 else 1


def _assumed_colorspace(picture: av.VideoFrame) -> Colorspace | None:
    """What players take an untagged picture to be, where swscale would say BT.601."""
    if picture.colorspace != _UNTAGGED or picture.format.is_rgb:
        return None
    if picture.color_trc in hdr.TRANSFERS:
        return Colorspace.BT2020
    high_definition = max(picture.width, picture.height) >= 1280
    return Colorspace.ITU709 if high_definition else None


def _filtered(picture: av.VideoFrame, name: str, arguments: str) -> av.VideoFrame:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        f"video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}:time_base=1/1"
        f":colorspace={picture.colorspace}:range={picture.color_range}",
    )
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(picture)
    return graph.vpull()
