import io
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinesight.errors import LimitError, VideoError
from kinesight.settings import Settings
from kinesight.video import inspect_video, open_video


def first_ticks(content):
    with open_video(io.BytesIO(content), name="clip") as video:
        return next(video.at_ticks([0]))


def test_a_file_cut_short_is_refused_though_only_its_start_is_wanted(framed, write_video, counter):
    whole = write_video(counter.pictures(60), framed).read_bytes()
    assert counter.number(first_ticks(whole)) == 0
    for share in (0.13, 0.41, 0.67, 0.83):
        kept = whole[: int(share * len(whole)) | 1]
        for broken in (kept, kept.ljust(len(whole), b"\0")):
            with pytest.raises(VideoError, match=r"^clip "):
                first_ticks(broken)


def test_damage_midway_is_refused(framed, write_video, counter):
    content = write_video(counter.pictures(200), framed).read_bytes()
    middle, size = len(content) // 2, min(4096, len(content) // 6)
    zeros, noise = bytes(size), random.Random(0).randbytes(size)
    # Any bytes are valid pixels in a GIF.
    for junk in (zeros,) if framed == "gif" else (zeros, noise, b""):
        with pytest.raises(VideoError, match=r"damaged|cut short"):
            inspect_video(io.BytesIO(content[:middle] + junk + content[middle + size :]))


def test_chunks_of_verified_ticks_together_check_every_frame(write_video, counter):
    whole = write_video(counter.pictures(24), "avi-mjpeg", rate=60).read_bytes()
    starts = [at for at in range(len(whole)) if whole.startswith(b"\xff\xd8\xff", at)]
    assert len(starts) == 24
    for start in starts:
        broken = whole[:start] + bytes(300) + whole[start + 300 :]
        with pytest.raises(VideoError, match="damaged"):  # noqa: PT012
            for chunk in (range(2), range(2, 5), range(5, 6)):
                with open_video(io.BytesIO(broken)) as video:
                    list(video.at_ticks(chunk, verify=True))


def test_mangled_bytes_raise_nothing_but_video_errors(kind, write_video, counter):
    whole = write_video(counter.pictures(14), kind).read_bytes()
    places = st.integers(0, 700) | st.integers(0, len(whole) - 1) | st.integers(-700, -1)

    @settings(max_examples=20)
    @given(st.dictionaries(places, st.integers(0, 255), min_size=1, max_size=6))
    def check(changes):
        content = bytearray(whole)
        for at, byte in changes.items():
            content[at] = byte
        try:
            with open_video(io.BytesIO(content)) as video:
                shapes = [frame.rgb((8, 6)).shape for frame in video.at_ticks([0, 7, 900])]
        except VideoError:
            return
        assert shapes == [(6, 8, 3)] * 3

    check()


def test_data_that_a_camera_appends_is_no_damage(write_video, counter):
    content = write_video(counter.pictures(10)).read_bytes() + b"\x7fmaker notes of some phone"
    assert inspect_video(io.BytesIO(content)).frames == 10


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile {}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_cannot_open_its_neighbour(script, write_video, counter, monkeypatch):
    neighbour = write_video(counter.pictures(10), "ts")
    monkeypatch.chdir(neighbour.parent)
    for suffix in (".mp4", ".m3u8"):
        neighbour.with_suffix(suffix).write_text(script.format(neighbour.name))
        with pytest.raises(VideoError, match="not a video"):
            open_video(neighbour.with_suffix(suffix))


def test_limits_are_exact(write_video, counter):
    path = write_video(counter.pictures(50))
    open_video(path, settings=Settings(max_video_seconds=2, max_frame_pixels=80 * 48)).close()
    with pytest.raises(LimitError, match="KINESIGHT_MAX_VIDEO_SECONDS"):
        open_video(path, settings=Settings(max_video_seconds=1.99))
    with pytest.raises(LimitError, match="KINESIGHT_MAX_FRAME_PIXELS"):
        open_video(path, settings=Settings(max_frame_pixels=80 * 48 - 1))


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
def test_frames_far_over_the_limit_are_named_as_such(container, write_video, counter):
    path = write_video([p.repeat(10, 0).repeat(10, 1) for p in counter.pictures(2)], container)
    with pytest.raises(LimitError, match="KINESIGHT_MAX_FRAME_PIXELS"):
        open_video(path, settings=Settings(max_frame_pixels=1000))


def test_endless_frames_in_a_moment_are_over_the_limit(write_video, counter):
    with pytest.raises(LimitError, match="frames a second"):
        inspect_video(write_video(counter.pictures(1200), rate=20_000, preset="ultrafast"))


def test_things_that_are_no_video_say_why(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>404</html>")
    os.mkfifo(tmp_path / "pipe.mp4")
    reasons = {"empty": "is empty", "page": "not a video", "pipe": "pipe", "gone": "does not exist"}
    for stem, reason in reasons.items():
        with pytest.raises(VideoError, match=f"{stem}.mp4 .*{reason}"):
            open_video(tmp_path / f"{stem}.mp4")


@pytest.mark.parametrize("container", ["mp4-index-first", "mp4-hevc"])
@pytest.mark.parametrize("filler", [b"\0", b"?"])
def test_the_far_end_of_a_long_file_is_checked(container, filler, write_video, counter):
    whole = write_video(counter.pictures(250), container, g="100").read_bytes()
    at = whole.index(b"mdat")
    end = at - 4 + int.from_bytes(whole[at - 4 : at])
    with pytest.raises(VideoError, match="damaged"):
        first_ticks(whole[: end - 500] + 500 * filler + whole[end:])
