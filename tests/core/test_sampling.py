import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.clips import ticks_between
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.specs.backbones import RESNET18, FusedBackbone
from kinesight.video import open_video

WIDTH, HEIGHT, SIDE = 384, 216, 48


def texture(seed, height, width):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def sampled(path, *, rate=30, left=20, speed=60, pan=0):
    """Two seconds of a red square crossing a grey scene. Speeds are in pixels a second."""
    scene, square = texture(0, HEIGHT, 2 * WIDTH), texture(1, SIDE, SIDE)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": "12", "preset": "ultrafast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for number in range(2 * rate):
            picture = np.dstack([scene] * 3)
            x = round(left + speed * number / rate)
            picture[90 : 90 + SIDE, x : x + SIDE] = np.dstack(
                [square | 128, square // 4, square // 4]
            )
            shown = picture[:, round(pan * number / rate) :][:, :WIDTH].copy()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(shown, "rgb24")))
        container.mux(stream.encode())
    with open_video(path) as video:
        return ClipSampler(ticks_between(None, None, video.seconds), Preset()).read(video)


@given(st.integers(0, 10**6), st.integers(2, 10**6))
def test_any_clip_is_sampled_inside_itself_and_boundedly(first, length):
    clip = range(first, first + length)
    ticks = ClipSampler(clip, Preset()).ticks
    assert 2 <= len(ticks) <= 60
    assert all(tick in clip for tick in ticks)
    assert ticks[0] - first <= length / 10
    assert clip[-1] - ticks[-1] <= length / 10 + 1


@pytest.mark.parametrize(("rate", "pan"), [(30, 0), (25, 0), (10, 0), (60, 0), (30, 45)])
def test_the_square_has_its_true_speed_whatever_the_rate_and_the_camera(tmp_path, rate, pan):
    steps = sampled(tmp_path / "clip.mp4", rate=rate, left=120, pan=pan).motion()["steps"]
    pixels_a_second = steps[0, ..., 0].astype(np.float32) * WIDTH
    assert np.median(pixels_a_second.max(axis=(1, 2))) == pytest.approx(60, rel=0.3)
    assert np.median(np.abs(pixels_a_second)) < 3


def test_a_figure_that_a_centre_crop_would_miss_is_in_every_picture(tmp_path):
    pixels = sampled(tmp_path / "clip.mp4", left=0, speed=35).pixels().astype(int)
    red_share = (pixels[..., 0] - pixels[..., 1] > 60).mean(axis=(1, 2))
    unzoomed = (SIDE / HEIGHT) ** 2
    np.testing.assert_allclose(red_share[1::2], unzoomed, rtol=0.15)
    assert (red_share[::2] > 1.5 * unzoomed).all()


def test_shared_views_show_each_backbone_what_it_was_trained_on(tmp_path):
    sampled(tmp_path / "clip.mp4")
    small = RESNET18.model_copy(update={"size_wh": (64, 64)})
    fused = FusedBackbone(**RESNET18.model_dump())
    preset, ticks = Preset(backbone=small, fused=(fused,)), range(30)
    views = Views(preset)
    with open_video(tmp_path / "clip.mp4") as video:
        for tick, frame in zip(ticks, video.at_ticks(ticks), strict=True):
            views.add(tick, frame)
        for spec in (small, fused):
            alone = ClipSampler(ticks, Preset(backbone=spec)).read(video).pixels()
            np.testing.assert_array_equal(ClipSampler(ticks, preset, views).pixels(spec), alone)
