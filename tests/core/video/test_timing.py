import io
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video import inspect_video, open_video

tick_lists = st.lists(st.integers(0, 160), min_size=1, max_size=8).map(sorted)


@pytest.mark.parametrize("keyframes_every", ["12", "125"])
def test_any_calls_give_the_nearest_frames(kind, keyframes_every, write_video, counter):
    path = write_video(counter.pictures(250), kind, rate=25, g=keyframes_every)

    @settings(max_examples=10)
    @given(st.lists(st.tuples(tick_lists, st.booleans()), min_size=1, max_size=2))
    def check(calls):
        with open_video(path) as video:
            assert video.seconds == pytest.approx(10)
            for ticks, verify in calls:
                expected = [min(round(tick * 25 / 15), 249) for tick in ticks]
                frames = list(video.at_ticks(ticks, verify=verify))
                assert [counter.number(frame) for frame in frames] == expected
                assert [f.seconds for f in frames] == pytest.approx([n / 25 for n in expected])

    check()


@pytest.mark.parametrize("count", [2, 3, 4, 30])
def test_every_frame_comes_once_and_in_order(kind, count, write_video, counter):
    options = {"bf": "0"} if count == 2 else {}  # x265 stamps two frames at random otherwise
    with open_video(write_video(counter.pictures(count), kind, **options)) as video:
        assert [counter.number(frame) for frame in video.frames()] == list(range(count))
        assert video.seconds == pytest.approx(count / 25)


def test_one_frame_is_a_picture(write_video, counter):
    with pytest.raises(VideoError, match="one frame"):
        open_video(write_video(counter.pictures(1), "mkv"))


@given(
    gaps=st.lists(st.sampled_from([1, 2, 3, 10, 200]), min_size=1, max_size=30),
    start=st.sampled_from([0, 7, 6000]),
    container=st.sampled_from(["mp4", "mkv", "webm", "ts", "flv"]),
    ticks=tick_lists,
)
def test_variable_rates_and_late_starts(write_video, counter, gaps, start, container, ticks):
    times = [sum(gaps[:index]) for index in range(len(gaps) + 1)]  # sixtieths: a tick is four
    stamps = [start + time for time in times]
    path = write_video(counter.pictures(len(times)), container, rate=60, stamps=stamps)

    def nearest(tick):
        not_early = [time for time in times if time < 4 * tick + 2]
        return times.index(min(not_early, key=lambda time: abs(time - 4 * tick)))

    with open_video(path) as video:
        assert [counter.number(f) for f in video.at_ticks(ticks)] == [nearest(t) for t in ticks]
        seconds = [frame.seconds for frame in video.frames()]
        assert seconds == pytest.approx([time / 60 for time in times], abs=0.0011)


def test_the_ntsc_rate_is_not_rounded(write_video, counter):
    path = write_video(counter.pictures(1020), rate=Fraction(30000, 1001))
    with open_video(path) as video:
        assert counter.number(next(video.at_ticks([15 * 34]))) == 1019  # 34 s * 29.97


def test_an_edit_list_hides_the_first_frames(write_video, counter):
    path = write_video(counter.pictures(40), rate=15, stamps=range(-17, 23))
    with open_video(path) as video:
        assert video.seconds == pytest.approx(23 / 15)
        assert [counter.number(frame) for frame in video.at_ticks([20])] == [37]
        assert [counter.number(frame) for frame in video.frames()] == list(range(17, 40))


@pytest.mark.parametrize("container", ["ts", "mpg"])
def test_files_joined_end_to_end_play_in_turn(container, write_video, counter):
    parts = [write_video(counter.pictures(count), container) for count in (50, 31, 44)]
    with open_video(io.BytesIO(b"".join(part.read_bytes() for part in parts))) as video:
        assert video.seconds == pytest.approx(5)
        assert [counter.number(frame) for frame in video.at_ticks([3, 36, 60])] == [5, 10, 19]
        numbers = [counter.number(frame) for frame in video.frames()]
        assert numbers == [*range(50), *range(31), *range(44)]


def test_a_broadcast_recording_starts_at_its_first_keyframe(write_video, counter):
    whole = write_video(counter.pictures(60), "ts", sc_threshold="0").read_bytes()
    with open_video(io.BytesIO(whole[len(whole) // 2 :])) as video:
        assert [counter.number(frame) for frame in video.frames()] == list(range(36, 60))


@pytest.mark.parametrize("factor", [0.25, 1000])
def test_a_header_that_lies_about_the_length_is_ignored(factor, write_video, counter):
    content = bytearray(write_video(counter.pictures(50)).read_bytes())
    for box in (b"mvhd", b"mdhd"):
        at = content.rindex(box) + 20
        content[at : at + 4] = int(int.from_bytes(content[at : at + 4]) * factor).to_bytes(4)
    facts = inspect_video(io.BytesIO(content))
    assert (facts.frames, facts.seconds) == (50, pytest.approx(2))


class Metered(io.BytesIO):
    bytes_read = 0

    def read(self, count=-1):
        block = super().read(count)
        self.bytes_read += len(block)
        return block


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_few_ticks_of_a_long_video_read_little_of_it(container, write_video, counter):
    pictures = (picture.repeat(2, 0).repeat(2, 1) for picture in counter.pictures(1000))
    path = write_video(pictures, container, rate=5, g="2", qp="0", preset="ultrafast")
    file = Metered(path.read_bytes())
    with open_video(file) as video:
        assert [frame.seconds for frame in video.at_ticks([600, 2400])] == pytest.approx([40, 160])
    assert file.bytes_read < path.stat().st_size / 5


@pytest.mark.parametrize("container", ["mp4", "mp4-hevc"])
def test_decoder_threads_give_the_same_frames_and_hide_no_damage(container, write_video, counter):
    pictures = (np.pad(p, ((0, 432), (0, 640), (0, 0))) for p in counter.pictures(60))
    whole, threaded = write_video(pictures, container).read_bytes(), Settings(threads=3)
    with open_video(io.BytesIO(whole), settings=threaded) as video:
        frames = video.at_ticks([1, 2, 17, 18, 34])
        assert [counter.number(frame) for frame in frames] == [2, 3, 28, 30, 57]
    middle = len(whole) // 2
    with pytest.raises(VideoError, match="damaged"):
        inspect_video(
            io.BytesIO(whole[:middle] + 400 * b"?" + whole[middle + 400 :]), settings=threaded
        )
