"""What laboratory and security cameras write."""

import hashlib
import io
import struct

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video import AtRate, VideoFacts, inspect_video, open_video, video_id

TEN = Settings(frame_rate=10)


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def save_stack(path, arrays, **options):
    first, *rest = map(Image.fromarray, arrays)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def encode(path, arrays, codec, pixels, source="rgb24", container=None, options=None):
    with av.open(path, "w", container) as file:
        height, width = arrays[0].shape[:2]
        stream = file.add_stream(codec, 25, options, width=width, height=height, pix_fmt=pixels)
        for array in arrays:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(array, source)))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("container", ["ts", "mpg"])
def test_a_gap_in_a_recording_keeps_its_length(container, write_video, counter):
    stamps = [*range(50), *range(1500, 1550)]
    path = write_video(counter.pictures(100), container, stamps=stamps, bf="0", g="10")
    with open_video(path) as video:
        assert video.seconds == pytest.approx(62)
        assert [counter.number(f) for f in video.at_ticks([15, 915])] == [25, 75]
        # A program stream stamps only the first of the frames that share a pack.
        assert (
            49 <= counter.number(next(video.at_ticks([450]))) <= (49 if container == "ts" else 59)
        )
    assert video_id(path) != digest(path)  # or features with the gap cut out would be used


def test_a_bare_stream_with_no_rate_needs_one(tmp_path, counter):
    options = {"x265-params": "log-level=none:pools=none:vui-timing-info=0"}
    path = encode(
        tmp_path / "a.hevc", list(counter.pictures(60)), "libx265", "yuv420p", options=options
    )
    with pytest.raises(VideoError, match=r"states no frame rate.*--frame-rate"):
        open_video(path)
    with open_video(path, settings=TEN) as video:
        assert video.seconds == pytest.approx(6)
        assert [counter.number(frame) for frame in video.at_ticks([15, 87])] == [10, 58]
    assert video_id(path, TEN) not in (digest(path), video_id(AtRate(path, 25)))
    with open_video(io.BytesIO(path.read_bytes())) as stored:
        assert stored.seconds == pytest.approx(2.4)
        with pytest.raises(VideoError, match="states no frame rate"):
            stored.require_stated_rate()


@pytest.mark.parametrize("container", ["mp4", "bare-h264"])
def test_a_stated_rate_is_kept(container, write_video, counter):
    path = write_video(counter.pictures(50), container)
    assert inspect_video(path, settings=TEN).seconds == pytest.approx(2)
    assert video_id(path, TEN) == digest(path)


def test_a_folder_plays_at_the_rate_given_and_its_id_follows(tmp_path, counter):
    for number, picture in enumerate(counter.pictures(60)):
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), picture)
    with open_video(AtRate(tmp_path, 50), settings=TEN) as video:
        assert (video.seconds, counter.number(next(video.at_ticks([15])))) == (1.2, 50)
    plain = hashlib.sha256("".join(map(digest, sorted(tmp_path.iterdir()))).encode()).hexdigest()
    assert video_id(tmp_path) == video_id(AtRate(tmp_path, 30)) == plain
    assert video_id(tmp_path, TEN) == video_id(AtRate(tmp_path, 10)) != plain


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("form", ["grey", "colour", "stack", "folder"])
def test_few_bits_stored_in_16_are_not_black(bits, form, tmp_path):
    ramp = np.tile(np.arange(0, 256, 4, np.uint16), (16, 1))
    arrays = [ramp * 0, *[ramp << bits - 8] * 5]  # a dark first frame must not decide
    if form == "grey":
        path = encode(tmp_path / "a.mkv", arrays, "ffv1", "gray16le", "gray16le")
    elif form == "colour":
        arrays = [np.dstack([array] * 3) for array in arrays]
        path = encode(tmp_path / "a.mkv", arrays, "ffv1", "gbrp16le", "rgb48le")
    elif form == "stack":
        path = save_stack(tmp_path / "a.tif", arrays)
    else:
        path = tmp_path
        for number, array in enumerate(arrays):
            cv2.imwrite(str(path / f"{number}.png"), array)
    with open_video(path) as video:
        assert np.abs(next(video.at_ticks([2])).rgb()[..., 1] - ramp.astype(int)).max() <= 2
    if path.is_file():
        assert (video_id(path) == digest(path)) == (bits == 16)


def test_a_tiff_stack_is_a_video(tmp_path, counter):
    path = save_stack(tmp_path / "a.tif", counter.pictures(20), compression="tiff_lzw")
    assert inspect_video(path, settings=TEN) == VideoFacts(20, 80, 48, 2)
    with open_video(io.BytesIO(path.read_bytes())) as video:
        assert [counter.number(frame) for frame in video.at_ticks([1, 9])] == [2, 18]
    save_stack(path, counter.pictures(20), description="ImageJ=1.54\nfinterval=0.2\n")
    assert inspect_video(path).seconds == 4
    save_stack(path, counter.pictures(20), description="ImageJ=1.54\nchannels=2\n")
    with pytest.raises(VideoError, match="mixes channels"):
        open_video(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_cut_stack_is_refused(compression, tmp_path, counter):
    whole = save_stack(
        tmp_path / "a.tif", counter.pictures(4), compression=compression
    ).read_bytes()
    for size in range(10, len(whole) - 40, 37):
        with pytest.raises(VideoError, match="cut short"):
            inspect_video(io.BytesIO(whole[:size]))


def test_files_of_jpeg_pictures(counter):
    jpegs = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in counter.pictures(5)]
    assert inspect_video(io.BytesIO(b"".join(jpegs)), settings=TEN) == VideoFacts(5, 80, 48, 0.5)
    header = (b"\xed\xfe".ljust(584, b"\0") + struct.pack("<d", 20)).ljust(1024, b"\0")
    norpix = b"".join(struct.pack("<i", len(jpeg) + 4) + jpeg + bytes(8) for jpeg in jpegs)
    assert inspect_video(io.BytesIO(header + norpix)) == VideoFacts(5, 80, 48, 0.25)
    with pytest.raises(VideoError, match="Norpix SEQ"):
        open_video(io.BytesIO(header + bytes(5000)))


@pytest.mark.parametrize(
    ("container", "codec"),
    [("yuv4mpegpipe", "rawvideo"), ("nut", "ffv1"), ("ivf", "libvpx"), ("m4v", "mpeg4")],
)
def test_other_containers(container, codec, tmp_path, counter):
    path = encode(tmp_path / "a", list(counter.pictures(30)), codec, "yuv420p", container=container)
    assert inspect_video(path) == VideoFacts(30, 80, 48, pytest.approx(1.2))
    with open_video(path) as video:
        assert [counter.number(frame) for frame in video.at_ticks([3, 15])] == [5, 25]
    if container in ("yuv4mpegpipe", "ivf"):
        with pytest.raises(VideoError, match="cut short"):
            inspect_video(io.BytesIO(path.read_bytes()[:-20]))
