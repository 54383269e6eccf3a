import av
import cv2
import numpy as np
import pytest

from kinesight.clips import ticks_between
from kinesight.timeline.stillness import MotionDetector
from kinesight.video import open_video


@pytest.fixture(scope="module")
def room(data):
    with av.open(data / "weizmann" / "bend" / "daria_bend.avi") as clip:
        return cv2.resize(next(clip.decode(video=0)).to_ndarray(format="rgb24"), (320, 240))


def share_moving(path):
    detect = MotionDetector()
    with open_video(path) as video:
        frames = video.at_ticks(ticks_between(None, None, video.seconds))
        return np.mean([detect(frame) for frame in frames])


@pytest.mark.parametrize(("noise", "flicker"), [(0, 0), (4, 0), (12, 0), (2, 0.1)])
def test_noise_and_changing_light_are_no_motion(noise, flicker, room, write_video):
    random = np.random.default_rng(0)
    pictures = (
        room * (1 + flicker * np.sin(index)) + random.normal(0, noise, (240, 320, 1))
        for index in range(40)
    )
    assert share_moving(write_video(p.clip(0, 255).astype(np.uint8) for p in pictures)) < 0.1


@pytest.mark.parametrize("rate", [2, 15, 60])
def test_a_small_slow_figure_is_motion_at_any_rate(rate, room, write_video):
    def picture(index):
        left = 20 + round(15 * index / rate)
        return cv2.rectangle(room.copy(), (left, 100), (left + 6, 115), (20, 20, 20), -1)

    assert share_moving(write_video(map(picture, range(4 * rate)), rate=rate)) > 0.8


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("clock_1fps", 0, 0), ("clock_millis", 0, 0.1), ("far_bend_1080p", 0.7, 1)],
)
def test_distant_motion_counts_and_a_clock_does_not(name, least, most, data):
    assert least <= share_moving(data / "faults" / f"{name}.mp4") <= most


def test_a_small_figure_at_the_top_edge_is_no_clock(room, write_video):
    pictures = (
        cv2.rectangle(room.copy(), (20 + at, 8), (26 + at, 22), (20, 20, 20), -1)
        for at in range(45)
    )
    assert share_moving(write_video(pictures, rate=15)) > 0.8


def test_a_moving_camera_is_motion(room, write_video):
    assert share_moving(write_video(np.roll(room, 3 * index, 1) for index in range(40))) > 0.9
