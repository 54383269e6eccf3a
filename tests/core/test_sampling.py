import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.clips import ticks_between
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18, FusedBackbone
from kinesight.video import open_video
from kinesight.video.regions import region_round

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
        return ClipSampler(ticks_between(None, None, video.seconds), Preset().unframed).read(video)


@given(st.integers(0, 10**6), st.integers(2, 10**6))
def test_any_clip_is_sampled_inside_itself_and_boundedly(first, length):
    clip = range(first, first + length)
    ticks = ClipSampler(clip, Preset()).ticks
    assert 2 <= len(ticks) <= 63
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
    views = Views()
    with open_video(tmp_path / "clip.mp4") as video:
        for tick, frame in zip(ticks, video.at_ticks(ticks), strict=True):
            views.add(tick, frame)
        for spec in (small, fused):
            alone = ClipSampler(ticks, Preset(backbone=spec)).read(video).pixels()
            np.testing.assert_array_equal(ClipSampler(ticks, preset, views).pixels(spec), alone)


def staged(size_wh, corner, side, *, brightness=1.0, clock=False):
    """The motion and pictures of a square that hops in a noisy scene, as `side` pixels allow."""
    random, (width, height) = np.random.default_rng(0), size_wh
    scene = np.dstack([texture(0, height, width) // 4 + 60] * 3)
    square = np.dstack([cv2.resize(texture(1, 32, 32), (side, side)) // 2 + 128] * 3)
    square[..., 1:] //= 4
    frames = []
    for number in range(30):
        picture, (x, y) = scene.copy(), corner
        y += round(side * 0.3 * (1 + np.sin(number / 2)))
        picture[y : y + side, x : x + side] = square
        if clock:
            cv2.putText(picture, f"{number * 7919:06}", (20, 50), 0, 1.3, (255, 255, 255), 3)
        noise = random.integers(0, 3, (height, width, 1), np.uint8)
        frames.append((picture * np.float32(brightness)).astype(np.uint8) + noise)
    with open_video(frames, settings=Settings(frame_rate=15)) as video:
        sampler = ClipSampler(range(30), Preset()).read(video)
    return sampler.motion()["steps"][0].astype(np.float32), sampler.pixels().astype(int)


@pytest.mark.parametrize(
    "scene",
    [
        {"size_wh": (1280, 720), "corner": (1100, 500), "side": 40},
        {"size_wh": (1280, 720), "corner": (700, 300), "side": 24, "clock": True},
        {"size_wh": (720, 1280), "corner": (150, 400), "side": 160},
        {"size_wh": (640, 360), "corner": (300, 120), "side": 50, "brightness": 0.15},
    ],
)
def test_size_place_and_darkness_make_little_difference_to_what_is_sampled(scene):
    def red_share(pixels):
        return (pixels[..., 0] - pixels[..., 1] > 45).mean(axis=(1, 2))

    def hopping(steps):
        return steps[:, 14:22, 21:27, 1].mean(axis=(1, 2))

    (steps, pixels), (plain_steps, plain_pixels) = staged(**scene), staged((240, 180), (90, 40), 60)
    np.testing.assert_allclose(red_share(pixels)[1::2], red_share(plain_pixels)[1::2], rtol=0.3)
    assert np.abs(hopping(steps) - hopping(plain_steps)).mean() < 0.3 * hopping(plain_steps).std()
    assert pixels.mean() > 50


@given(st.floats(0, 1), st.floats(0, 1), st.floats(1, 3000), st.integers(16, 4000))
def test_a_region_lies_inside_the_picture_and_holds_its_middle(x, y, pixels, width):
    x0, y0, x1, y1 = region_round((x, y), pixels, (width, 720))
    assert -1e-9 <= x0 <= x <= x1 + 1e-9 <= 1 + 2e-9
    assert -1e-9 <= y0 <= y <= y1 + 1e-9 <= 1 + 2e-9
    assert (y1 - y0) * 720 == pytest.approx(min(pixels, 720))


@pytest.mark.parametrize(
    "name",
    [
        "rot90_phone.mov",
        "rot270_phone.mov",
        "derived_anamorphic.mp4",
        "derived_interlaced.mpg",
        "hevc_10bit_pq.mp4",
        "animated.gif",
    ],
)
def test_a_region_shows_that_part_of_the_whole_frame(data, name):
    with open_video(data / "videos" / name) as video:
        [frame] = video.at_ticks([2])
    whole, part = frame.rgb((400, 400)), frame.within((0.1, 0.1, 0.5, 0.5)).rgb((160, 160))
    assert np.abs(cv2.blur(part - whole[40:200, 40:200].astype(float), (8, 8))).mean() < 4
