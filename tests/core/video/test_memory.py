import itertools

import av
import numpy as np
import pytest

from kinesight.errors import LimitError, UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video import open_video, pictures, video_id

FRAMES = np.random.default_rng(0).integers(0, 256, (31, 36, 50, 3), np.uint8)


def one_buffer():
    buffer = np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[:] = frame
        yield buffer


def shown(source, settings=None):
    with open_video(source, settings=settings) as video:
        frames = list(video.at_ticks(range(70)))
        pixels = [
            (f.rgb().tobytes(), f.rgb((32, 20)).tobytes(), f.grey((24, 18)).tobytes())
            for f in frames
        ]
        return pixels, [
            round(seconds, 9) for seconds in (video.seconds, *(f.seconds for f in frames))
        ]


@pytest.mark.parametrize("rate", [None, 7, 10, 24, 30, 60])
def test_frames_in_memory_are_those_of_a_lossless_file(rate, tmp_path):
    with av.open(tmp_path / "a.mov", "w") as file:
        stream = file.add_stream("png", rate=rate or 25, width=50, height=36, pix_fmt="rgb24")
        for frame in FRAMES:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(stream.encode())
    expected = shown(tmp_path / "a.mov")
    strided = FRAMES[..., ::-1].copy()[..., ::-1]
    for source in (FRAMES, list(FRAMES), strided, one_buffer()):
        assert shown(source, Settings(frame_rate=rate)) == expected


def test_an_array_is_not_copied():
    huge = np.broadcast_to(FRAMES[0].repeat(30, 0).repeat(30, 1), (100_000, 1080, 1500, 3))
    assert open_video(huge).seconds == 4000


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (FRAMES[0], r"shape \(36, 50, 3\), not \(frames"),
        (FRAMES / 255, "float64"),
        (FRAMES.transpose(0, 3, 1, 2), r"shape \(3, 36, 50\)"),
        ([FRAMES[0], FRAMES[1, 1:]], "Frame 1 .* the first has"),
        (["a.mp4", "b.mp4"], "not uint8 RGB"),
        (FRAMES[:1], "one frame"),
        ([], "no frames"),
    ],
)
def test_wrong_frames_are_refused(frames, cause):
    with pytest.raises(VideoError, match=cause):
        open_video(frames)


def test_what_is_no_video_is_named():
    with pytest.raises(UsageError, match="not bytes"):
        open_video(b"abc")


def test_an_endless_iterator_meets_a_limit(monkeypatch):
    with pytest.raises(LimitError, match="MAX_VIDEO_SECONDS"):
        open_video(itertools.cycle(FRAMES), settings=Settings(max_video_seconds=5))
    monkeypatch.setattr(pictures, "_MAX_COPIED_BYTES", 10**6)
    with pytest.raises(LimitError, match="limit for an iterator"):
        open_video(itertools.cycle(FRAMES))


def test_the_id_of_frames_follows_their_pixels_and_rate():
    ids = [video_id(FRAMES), video_id(FRAMES[::-1]), video_id(FRAMES, Settings(frame_rate=5))]
    assert len(set(ids)) == 3
    assert video_id(one_buffer()) == ids[0]
