"""Reading and drawing observations that were put in the store by hand."""

import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydantic import ValidationError

from kinesight.clips import Clip, ticks_between
from kinesight.descriptors.boxes import follow
from kinesight.errors import NotFoundError, UsageError
from kinesight.features import Facts, Features, feature_key, titles
from kinesight.overlays import draw
from kinesight.presets import Preset
from kinesight.sampling.chunks import chunks_touching, sampled_ticks, working_size
from kinesight.specs.teachers import (
    ATTENTION,
    DETR,
    MOTION_SALIENCY,
    TRAJECTORIES,
    Detector,
    OnnxSaliency,
)
from kinesight.store import Store

CHUNKS = (range(150), range(150, 300))


def one_row_each(ticks, **columns):
    ticks = np.array(ticks)
    return {"frames": ticks, "counts": np.ones_like(ticks), "tick": ticks} | columns


@pytest.fixture
def features(tmp_path):
    features = Features(Store(tmp_path), Preset())
    features.put_facts("v", Facts(320, 240, 20.0))
    for chunk, stills in zip(CHUNKS, ([30, 148], [160, 290]), strict=True):
        features.store.put_arrays(feature_key("v", ATTENTION, chunk), one_row_each(stills))
        tracks = one_row_each(chunk, weight=np.full(150, 2.0))
        features.store.put_arrays(feature_key("v", TRAJECTORIES, chunk), tracks)
    return features


@pytest.mark.parametrize(
    ("start", "end", "ticks"),
    [
        (None, None, [30, 148, 160, 290]),
        (2, 10, [30, 148]),
        (9.95, 11, [160]),
        (3, 3.01, [30]),
        (9.93, 10.2, [148]),
        (19.99, 25, [290]),
    ],
)
def test_a_range_gets_its_frames_or_else_the_nearest(features, start, end, ticks):
    assert features.observations(Clip("v", start, end), ATTENTION)["tick"].tolist() == ticks


def test_trajectories_count_only_when_wholly_inside(features):
    seen = features.observations(Clip("v", 9, 11), TRAJECTORIES)
    assert seen["tick"].tolist() == list(range(135 + 8, 165))
    assert not len(features.observations(Clip("v", 9, 9.4), TRAJECTORIES)["tick"])


def test_a_long_clip_is_thinned_but_keeps_its_weight(features):
    seen = features.observations(Clip("v"), TRAJECTORIES, row_limit=20)
    assert len(seen["tick"]) == 20
    assert seen["tick"].max() > 280
    assert seen["weight"].sum() == pytest.approx(2 * 292)


def test_an_unseen_video_has_nothing(features):
    assert not features.has(Clip("other"))
    with pytest.raises(NotFoundError):
        features.descriptors(Clip("other"))


@given(st.floats(0.01, 100), st.floats(0, 100), st.floats(0, 100), st.floats(0.01, 15))
def test_chunks_cover_any_range_and_each_has_samples(seconds, start, length, rate):
    ticks = ticks_between(start, start + length, seconds)
    chunks = chunks_touching(ticks, seconds)
    assert set(ticks) <= {tick for chunk in chunks for tick in chunk}
    for chunk in chunks:
        assert set(chunk) & set(ticks)
        samples = sampled_ticks(chunk, rate)
        assert samples
        assert samples == sorted(set(samples) & set(chunk))


@pytest.mark.parametrize(
    ("size", "expected"),
    [((1920, 1080), (427, 240)), ((180, 144), (180, 144)), ((8000, 100), (640, 32))],
)
def test_working_size(size, expected):
    assert working_size(*size) == expected


def test_a_recipe_names_teachers(tmp_path):
    (tmp_path / "eyes.onnx").write_bytes(b"one")
    recipe = f"""teachers = [
        {{name = "detector"}},
        {{name = "detector", max_boxes = 9}},
        {{name = "torchvision_detector", architecture = "fasterrcnn_resnet50_fpn_v2"}},
        {{name = "person_actions"}},
        {{name = "whole_frame"}},
        {{name = "onnx_saliency", path = "{tmp_path}/eyes.onnx"}},
        {{name = "trajectories", people = {{name = "detector"}}}},
        {{name = "off"}},
        {{name = "pose", weights = {{repository = "a/b", revision = "c"}}}},
    ]"""
    preset = Preset(**tomllib.loads(recipe))
    assert list(titles(preset.teachers)) == [
        *("odf_detr-resnet-50", "odf_detr-resnet-50_2", "odf_fasterrcnn_resnet50_fpn_v2"),
        *("odf_person_actions", "odf_whole_frame", "sdf_eyes", "idt", "off", "pose"),
    ]
    assert len({spec.key for spec in (*preset.teachers, TRAJECTORIES)}) == 10
    (tmp_path / "eyes.onnx").unlink()
    assert Preset.model_validate_json(preset.model_dump_json()) == preset
    with pytest.raises(ValidationError, match="max_boxs"):
        Detector(max_boxs=3)


def test_a_saliency_models_key_follows_its_content(tmp_path):
    for name, content in {"a": b"one", "b": b"one", "c": b"two"}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = (OnnxSaliency(path=tmp_path / name).key for name in "abc")
    assert a == b != c
    with pytest.raises(UsageError, match="absent cannot be read"):
        OnnxSaliency(path=tmp_path / "absent")


BOXES = {
    "frames": np.array([0, 10, 20]),
    "tick": np.array([0, 10, 10, 20]),
    "label": np.array([1, 37, 1, 1]),
    "confidence": np.ones(4),
    "box": np.array([[0, 0.5, 0.4, 1], [0, 0.5, 0.4, 1], [0.2, 0.5, 0.6, 1], [0.99, 0, 1, 0.1]]),
}


def test_a_box_follows_its_own_kind_and_does_not_leap():
    assert_allclose(follow(BOXES, 0, [0, 5, 10, 20])[:, 0], [0, 0.1, 0.2, 0.2])
    assert_allclose(follow(BOXES, 2, [5])[0], [0.1, 0.5, 0.5, 1])


def test_overlays_land_where_things_were_seen():
    black = np.zeros((101, 201, 3), np.uint8)
    boxes = draw(black, DETR, BOXES, 0).any(axis=2)
    assert boxes[75, 80]
    assert not boxes[75, 10:70].any()

    maps = np.zeros((2, 10, 10))
    maps[0, 8, 1] = maps[1, 2, 7] = 5
    heat = draw(black, MOTION_SALIENCY, one_row_each([3, 9], map=maps), 8).sum(axis=2)
    assert_allclose(np.unravel_index(heat.argmax(), heat.shape), (25, 150), atol=4)

    path = np.column_stack([np.linspace(0.1, 0.85, 16), np.full(16, 0.5)])
    track = one_row_each([18], path=path[None])
    columns = np.flatnonzero(draw(black, TRAJECTORIES, track, 14).any(axis=(0, 2)))
    assert_allclose(columns[[0, -1]], (20, 100), atol=2)
    assert not draw(black, TRAJECTORIES, track, 19).any()
    assert not black.any()
