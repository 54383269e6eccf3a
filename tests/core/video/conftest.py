import csv
import itertools
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
import pytest

QUICK = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


@dataclass(frozen=True)
class Kind:
    container: str = "mp4"
    codec: str = "libx264"
    options: dict = field(default_factory=dict)
    container_options: dict = field(default_factory=dict)
    pixel_format: str = "yuv420p"


KINDS = {
    "mp4": Kind(),
    "mp4-index-first": Kind(container_options={"movflags": "faststart"}),
    "mp4-fragments": Kind(container_options={"movflags": "frag_keyframe+empty_moov"}),
    "mp4-open-gop": Kind(options={"x264-params": "open-gop=1"}),
    "mp4-intra-refresh": Kind(options={"x264-params": "intra-refresh=1"}),
    "mp4-hevc": Kind(codec="libx265"),
    "mp4-mpeg4": Kind(codec="mpeg4", options={"bf": "2"}),
    "mkv": Kind("matroska"),
    "mkv-live": Kind("matroska", container_options={"live": "1"}),
    "webm": Kind("webm", "libvpx-vp9"),
    "avi-mpeg4": Kind("avi", "mpeg4", {"bf": "2"}),
    "avi-h264": Kind("avi"),
    "avi-mjpeg": Kind("avi", "mjpeg", pixel_format="yuvj420p"),
    "flv": Kind("flv"),
    "wmv": Kind("asf", "wmv2"),
    "ts": Kind("mpegts"),
    "m2ts": Kind("mpegts", "mpeg2video", {"bf": "2"}, {"mpegts_m2ts_mode": "1"}),
    "mpg": Kind("vob", "mpeg2video", {"bf": "2"}),
    "gif": Kind("gif", "gif", pixel_format="rgb8"),
    "ogv": Kind("ogg", "libvpx"),
    "mxf": Kind("mxf", "mpeg2video"),
    "bare-h264": Kind("h264"),
    "lossless": Kind("matroska", "ffv1", pixel_format="yuv444p"),
}


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        metafunc.parametrize("kind", KINDS)
    if "framed" in metafunc.fixturenames:  # a bare stream has no framing that could show a loss
        metafunc.parametrize("framed", [kind for kind in KINDS if kind != "bare-h264"])


@pytest.fixture(scope="session")
def write_video(tmp_path_factory):
    """Encodes RGB arrays or av frames. `stamps` count in 1/rate s; `prepare` gets the stream."""
    folder, numbers = tmp_path_factory.mktemp("videos"), itertools.count()

    def write(pictures, kind="mp4", *, rate=25, stamps=None, prepare=None, pixels=None, **options):
        kind, path = KINDS[kind], folder / f"{next(numbers)}.{kind.partition('-')[0]}"
        with av.open(path, "w", kind.container, container_options=kind.container_options) as file:
            options = {"g": "12"} | QUICK.get(kind.codec, {}) | kind.options | options
            stream = file.add_stream(kind.codec, rate=rate, options=options)
            stream.pix_fmt, stream.codec_context.thread_count = pixels or kind.pixel_format, 1
            for index, picture in enumerate(pictures):
                if isinstance(picture, np.ndarray):
                    picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))
                if index == 0:
                    stream.width, stream.height = picture.width, picture.height
                    if prepare:
                        prepare(stream)
                picture.pts = index if stamps is None else stamps[index]
                picture.time_base = 1 / Fraction(rate)
                file.mux(stream.encode(picture))
            file.mux(stream.encode())
        return path

    return write


class Counter:
    """Pictures that show their own number, as ten bars above a moving texture."""

    texture = np.random.default_rng(0).integers(0, 256, (16, 40, 3), np.uint8)

    def pictures(self, count):
        for number in range(count):
            bits = ((number >> np.arange(10)) & 1).astype(np.uint8) * 255
            bars = np.broadcast_to(bits.repeat(8)[None, :, None], (16, 80, 3))
            yield np.vstack([bars, np.roll(self.texture.repeat(2, 0).repeat(2, 1), number, 1)])

    def number(self, frame):
        return int((frame.grey()[6, 4:80:8] > 128) @ (1 << np.arange(10)))


@pytest.fixture(scope="session")
def counter():
    return Counter()


@pytest.fixture(scope="session")
def facts(data):
    """The awkward videos, each with what an independent decoder found in it."""
    with (data / "videos" / "facts.tsv").open(encoding="utf-8") as table:
        return {
            str(data / "videos" / row["file"]): row for row in csv.DictReader(table, delimiter="\t")
        }
