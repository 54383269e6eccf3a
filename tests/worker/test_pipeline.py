"""The pipeline, on a textured square whose motion is known."""

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinesight.clips import Clip
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18
from kinesight.specs.teachers import MOTION_SALIENCY, TRAJECTORIES, FlowFeatures
from kinesight.store import Store
from kinesight.video import open_video, video_id
from kinesight_worker.pipeline import Pipeline

SETTINGS = Settings(threads=1)
PRESET = Preset(backbone=RESNET18, teachers=(MOTION_SALIENCY, TRAJECTORIES))
WIDTH, HEIGHT, SIDE, TOP = 160, 96, 32, 48
PIXELS_PER_SECOND = 60


def texture(seed, height, width):
    coarse = np.random.default_rng(seed).integers(256, size=(height // 4, width // 4), dtype="u1")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def write_square(path, seconds, rate=30):
    """The square goes right for two seconds, then back."""
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", rate, {"qmin": "1", "qmax": "1"})
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuvj420p"
        for index in range(round(seconds * rate)):
            left = 4 + round(PIXELS_PER_SECOND * (2 - abs(index / rate % 4 - 2)))
            picture = texture(0, HEIGHT, WIDTH)
            picture[TOP : TOP + SIDE, left : left + SIDE] = texture(1, SIDE, SIDE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
        container.mux(stream.encode())
    return path


def extracted(path, folder, *ranges, preset=PRESET):
    clips = [Clip(video_id(path), *each) for each in ranges or [()]]
    pipeline = Pipeline(Store(folder), preset, SETTINGS)
    assert pipeline.extract(path, clips, name=path.name)
    return pipeline.features, *clips


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")}


def write_times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob("*.safetensors")}


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_square(tmp_path_factory.mktemp("videos") / "long.avi", 22)


@pytest.mark.parametrize("rate", [10, 15, 25, 30, 60])
def test_motion_is_the_same_at_any_frame_rate(tmp_path, rate):
    features, clip = extracted(write_square(tmp_path / "a.avi", 1.8, rate), tmp_path / "store")
    maps = features.observations(clip, MOTION_SALIENCY)["map"].astype(float)
    through_square = np.sort(maps[:, 21], axis=1)[:, -5]
    assert np.median(through_square) == pytest.approx(PIXELS_PER_SECOND / 30, rel=0.15)
    assert through_square.min() > 1
    assert np.median(maps[:, :8]) < 0.1

    seen = features.observations(clip, TRAJECTORIES)
    paths = seen["path"] * np.array([WIDTH, HEIGHT])
    left = 4 + PIXELS_PER_SECOND * (seen["tick"] - TRAJECTORIES.history) / 15
    centres = np.column_stack([left, np.full_like(left, TOP)]) + SIDE / 2
    on_square = paths[np.abs(paths[:, 0] - centres).max(axis=1) < SIDE / 4]
    travelled = np.median(on_square[:, -1] - on_square[:, 0], axis=0)
    assert_allclose(travelled, (PIXELS_PER_SECOND / 2, 0), atol=2.5)
    assert TOP < np.median(paths[..., 1]) < TOP + SIDE


def test_stopping_and_going_on_stores_the_same(long_video, tmp_path):
    features, *clips = extracted(long_video, tmp_path / "once", (), (9, 11), (1, 2))
    pipeline = Pipeline(Store(tmp_path / "pieces"), PRESET, SETTINGS)
    fractions = []
    while not pipeline.extract(
        long_video, clips, name="long", stop_after_seconds=0, on_progress=fractions.append
    ):
        assert not pipeline.features.has(*clips)
    assert len(fractions) >= 3
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1
    assert stored(tmp_path / "pieces") == stored(tmp_path / "once")

    # The square does the same from 1 s as from 9 s, where a chunk ends midway.
    inside, across = (
        features.descriptors(Clip(clips[0].video_id, start, start + 2)) for start in (1, 9)
    )
    assert across["sdf_motion_count"] == inside["sdf_motion_count"] == 29
    assert across["idt_count"] == pytest.approx(inside["idt_count"], rel=0.3)
    assert across["idt"].shape[1] == 426


def test_only_what_is_missing_is_computed(long_video, tmp_path):
    features, first = extracted(long_video, tmp_path, (11, 12))
    before = write_times(tmp_path)
    assert {name.split(".")[1] for name in before} == {"150-300", "165-180"}
    assert Pipeline(features.store, PRESET, SETTINGS).extract("gone.avi", [first], name="renamed")

    more = PRESET.model_copy(update={"teachers": (*PRESET.teachers, FlowFeatures())})
    extracted(long_video, tmp_path, (11, 12), preset=more)
    [(name, _)] = write_times(tmp_path).items() - before.items()
    assert name.startswith("off-")


def test_the_backbone_is_shown_what_a_prediction_would_be(long_video, tmp_path):
    features, clip = extracted(long_video, tmp_path, (12.3, 14))
    sampler = ClipSampler(features.ticks(clip), PRESET)
    with open_video(long_video) as video:
        for tick, frame in zip(sampler.ticks, video.at_ticks(sampler.ticks), strict=True):
            sampler.add(tick, frame)
    expected = Pipeline(features.store, PRESET, SETTINGS).backbone.encode(sampler.pixels())
    np.testing.assert_equal(features.encoding(clip), expected)
    np.testing.assert_equal(features.motion(clip), sampler.motion())


def test_flow_features_tell_left_from_right(tmp_path):
    video = write_square(tmp_path / "a.avi", 6)
    preset = Preset(backbone=RESNET18, teachers=(FlowFeatures(),))
    features, *clips = extracted(
        video, tmp_path / "s", (0.2, 1.8), (2.2, 3.8), (4.2, 5.8), preset=preset
    )
    right, left, right_again = (features.descriptor(clip, FlowFeatures()) for clip in clips)
    assert np.linalg.norm(right - right_again) < np.linalg.norm(right - left) / 2


@pytest.mark.parametrize("rate", [1, 30, 240])
def test_two_frames_are_enough(tmp_path, rate):
    features, clip = extracted(write_square(tmp_path / "a.avi", 2 / rate, rate), tmp_path / "s")
    assert all(np.isfinite(array).all() for array in features.descriptors(clip).values())
    picture = cv2.imdecode(np.frombuffer(features.thumbnail(clip), np.uint8), cv2.IMREAD_GRAYSCALE)
    above_square = cv2.resize(picture, (WIDTH, HEIGHT))[:TOP].ravel()
    assert np.corrcoef(above_square, texture(0, HEIGHT, WIDTH)[:TOP].ravel())[0, 1] > 0.9
