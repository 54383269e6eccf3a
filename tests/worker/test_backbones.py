"""Video networks run with random weights here, as their trained ones are large or cannot be had."""

import json

import numpy as np
import pytest
import torch
import torchvision
import transformers
from numpy.testing import assert_allclose

from kinesight.errors import DataError, UsageError
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.sampling.feature_files import check_feature_files, read_features
from kinesight.settings import Settings
from kinesight.specs.backbones import (
    RESNET18,
    BackboneSpec,
    FeatureFiles,
    FusedBackbone,
    PersonCrop,
)
from kinesight.specs.base import Checkpoint
from kinesight.video import open_video
from kinesight_worker.backbones import Backbone
from kinesight_worker.backbones.person import PersonCropper

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)


def encode(tmp_path, **spec):
    spec = BackboneSpec(**{"frames": 4, "size_wh": (32, 32)} | spec)
    return Backbone(spec, Settings(threads=1, cache_dir=tmp_path)).encode(PIXELS)["frames"]


def test_a_hugging_face_video_model(tmp_path):
    torch.manual_seed(0)
    config = transformers.VideoMAEConfig(
        image_size=32,
        num_frames=4,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
    )
    model = transformers.VideoMAEForVideoClassification(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path / "model")
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(scaling))
    weights = Checkpoint(repository=str(tmp_path / "model"), revision="0")

    frames = encode(tmp_path, name="transformers", weights=weights)
    expected = model(torch.tensor(PIXELS).permute(0, 3, 1, 2)[None] / 255 * 4 - 2).logits
    assert_allclose(model.classifier(torch.tensor(frames)), expected, atol=2e-3)
    with pytest.raises(UsageError, match="needs frames = 4"):
        encode(tmp_path, name="transformers", weights=weights, frames=8)


def test_v_jepa_2_places_its_tokens_rightly_at_a_size_that_is_not_its_own(tmp_path):
    def model(crop_size):
        torch.manual_seed(0)
        sizes = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 6}
        small = {"pred_hidden_size": 24, "pred_num_attention_heads": 2, "pred_num_hidden_layers": 1}
        config = transformers.VJEPA2Config(
            crop_size=crop_size, initializer_range=0.2, **sizes, **small
        )
        return transformers.VJEPA2Model(config).eval().requires_grad_(False)

    def expected(model):
        scaled = (PIXELS / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        video = torch.tensor(scaled).float().permute(0, 3, 1, 2)[None]
        del model.encoder.layer[5:]
        return model.get_vision_features(video).reshape(2, 4, 48).mean(dim=1)

    model(256).save_pretrained(tmp_path / "model")
    weights = Checkpoint(repository=str(tmp_path / "model"), revision="0")
    frames = encode(tmp_path, name="vjepa2", weights=weights)
    assert_allclose(frames, expected(model(32)), atol=2e-3)
    assert np.abs(frames - expected(model(256)).numpy()).max() > 0.05
    with pytest.raises(ValueError, match="square pictures"):
        encode(tmp_path, name="vjepa2", weights=weights, size_wh=(32, 48))


def test_a_torchvision_video_network(tmp_path, monkeypatch):
    torch.manual_seed(0)
    model = torchvision.models.video.mc3_18().eval().requires_grad_(False)
    scaling = torchvision.models.video.MC3_18_Weights.DEFAULT.transforms(
        crop_size=(32, 32), resize_size=(32, 32)
    )
    last_layer, expected = model.fc, model(scaling(torch.tensor(PIXELS).permute(0, 3, 1, 2))[None])
    monkeypatch.setattr(torchvision.models, "get_model", lambda *arguments, **options: model)

    weights = Checkpoint(repository="mc3_18", revision="KINETICS400_V1")
    frames = encode(tmp_path, name="torchvision", weights=weights)
    assert frames.shape == (1, 512)
    assert_allclose(last_layer(torch.tensor(frames)), expected, atol=1e-3)
    with pytest.raises(UsageError, match=r"r3d_18.*not resnet18"):
        encode(
            tmp_path, name="torchvision", weights=Checkpoint(repository="resnet18", revision="0")
        )


def test_a_person_crop_follows_the_walker_and_keeps_an_empty_scene_whole(data):
    with open_video(data / "weizmann" / "walk" / "daria_walk.avi") as video:
        frames = np.array([frame.rgb() for frame in video.at_ticks(range(0, 48, 2))])
    scene = np.median(frames, axis=0).astype(np.uint8)
    pictures = np.array([frames[5], frames[18], scene])
    with torch.no_grad():
        crops = PersonCropper(PersonCrop(size_wh=(90, 72)))(torch.tensor(pictures)[None])[0].numpy()

    def darkness(picture):
        """The walker is darker than the wall: her share of a band across it, and her place."""
        band = picture[len(picture) * 4 // 10 : len(picture) * 6 // 10]
        columns = (band.mean(axis=2) < 80).mean(axis=0)
        return columns.mean(), columns @ np.linspace(0, 1, len(columns)) / columns.sum()

    assert abs(darkness(pictures[0])[1] - darkness(pictures[1])[1]) > 0.3
    for picture, crop in zip(pictures[:2], crops, strict=False):
        assert darkness(crop)[0] > 1.4 * darkness(picture)[0]
        assert darkness(crop)[1] == pytest.approx(0.5, abs=0.1)
    assert_allclose(crops[2], scene.reshape(72, 2, 90, 2, 3).mean(axis=(1, 3)), atol=0.1)


def test_a_network_on_flow_is_shown_which_way_the_walker_goes(data):
    spec = FusedBackbone(**RESNET18.model_dump(), input="flow")
    with open_video(data / "weizmann" / "walk" / "daria_walk.avi") as video:
        pixels = ClipSampler(range(45), Preset(fused=(spec,))).read(video).pixels(spec)
    assert pixels.shape == (3, 160, 160, 3)
    # She walks to the left, which takes red below its middle.
    assert np.median(pixels[..., 0]) == pytest.approx(128, abs=2)
    assert pixels[pixels[..., 2] > 60][:, 0].mean() < 100


def test_a_range_takes_its_share_of_a_feature_file(tmp_path):
    (tmp_path / "walk").mkdir()
    np.save(tmp_path / "walk" / "1.npy", np.column_stack([np.arange(20), np.ones(20)]))
    np.save(tmp_path / "1.npy", np.zeros((5, 2)))
    spec = FeatureFiles(folder=tmp_path, width=2, frames=2)
    frames = read_features(spec, "clips/walk/1.mp4", range(90, 150), 10.0)["frames"]
    assert_allclose(frames[:, 0] / frames[:, 1], [13.5, 17.5], rtol=1e-6)


@pytest.mark.parametrize(
    ("videos", "reason"),
    [
        (["a/1.mp4", "b/1.mp4"], "features of both"),
        (["2.mp4"], "does not exist"),
        (["wide.mp4"], "rows of 2"),
        (["text.mp4"], "not a readable"),
    ],
)
def test_feature_files_that_cannot_be_used_are_named(videos, reason, tmp_path):
    np.save(tmp_path / "1.npy", np.zeros(2))
    np.save(tmp_path / "wide.npy", np.zeros((2, 3)))
    (tmp_path / "text.npy").write_text("1,2")
    with pytest.raises(DataError, match=reason):
        check_feature_files(
            FeatureFiles(folder=tmp_path, width=2), [tmp_path / name for name in videos]
        )
