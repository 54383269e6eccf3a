import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch

from kinesight.clips import ticks_between
from kinesight.descriptors.blocks import normalised
from kinesight.errors import FormatError
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18, XCLIP, XCLIP_GLANCES
from kinesight.video import open_video
from kinesight_worker.backbones import Backbone, xclip
from kinesight_worker.networks import checkpoints
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network
from kinesight_worker.networks.text import TextEncoder

ON_CPU = Settings(device="cpu")


def cosines(a, b):
    return (normalised(a) * normalised(b)).sum(axis=-1)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(256, 256)

    def forward(self, x):
        return (self.linear(x),)


def blueprint(module):
    return Blueprint(module, {"x": np.ones((1, 3, 256), np.float32)}, ("y",))


def test_int8_x_clip_stays_close_to_the_stock_model_on_real_clips(data):
    stock = xclip.load_xclip(XCLIP.weights)
    backbones = {spec: Backbone(spec, ON_CPU) for spec in (XCLIP, XCLIP_GLANCES)}
    paths = sorted(data.glob("hmdb10/*/*.mp4"))[::400]
    for path, spec in zip(paths, (XCLIP, XCLIP_GLANCES, XCLIP), strict=True):
        for layer in stock.vision_model.encoder.layers:
            layer.num_frames = spec.network.frames
        with open_video(path) as video:
            ticks = ticks_between(0, None, video.seconds)
            pixels = ClipSampler(ticks, Preset(backbone=spec)).read(video).pixels()
        scaled = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        pooled = stock.vision_model(torch.tensor(scaled).float().permute(0, 3, 1, 2)).pooler_output
        expected = stock.visual_projection(pooled).numpy()
        assert cosines(backbones[spec].encode(pixels)["frames"], expected).mean() > 0.99

    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(checkpoints.download(XCLIP.weights))
    tokens = tokenizer(["run", "playing the violin"], padding=True, return_tensors="pt")
    expected = stock.get_text_features(**tokens).pooler_output.numpy()
    found = TextEncoder(XCLIP.weights, ON_CPU)(["run", "Playing_theViolin"])
    assert cosines(found, expected).min() > 0.99


def test_an_int8_result_does_not_depend_on_the_rest_of_the_batch(tmp_path):
    network = Network(
        "layer", lambda: blueprint(Layer()), Settings(cache_dir=tmp_path, device="cpu")
    )
    batch = np.random.default_rng(0).normal(size=(2, 3, 256)).astype(np.float32)
    batch[1] *= 1000
    alone = network(x=batch[:1])["y"]
    np.testing.assert_allclose(network(x=batch)["y"][:1], alone, atol=1e-6)
    assert cosines(alone, Layer()(torch.tensor(batch[:1]))[0].detach().numpy()).min() > 0.999


def test_a_checkpoint_with_missing_weights_is_refused(tmp_path, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    whole = checkpoints.download(RESNET18.weights)
    shutil.copy(whole / "config.json", tmp_path)
    arrays = safetensors.numpy.load_file(whole / "model.safetensors")
    del arrays["layer1.0.conv1.weight"]
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    monkeypatch.setattr(checkpoints, "download", lambda _: tmp_path)
    with pytest.raises(FormatError, match=r"layer1\.0\.conv1"):
        checkpoints.load_timm(RESNET18.weights)

    small = Dinov2Config(hidden_size=8, num_attention_heads=1, num_hidden_layers=1)
    Dinov2Model(small).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    deeper = {key: config[key] for key in ("model_type", "hidden_size", "num_attention_heads")}
    (tmp_path / "config.json").write_text(json.dumps(deeper | {"num_hidden_layers": 2}))
    with pytest.raises(FormatError, match=r"layer\.1\."):
        checkpoints.load_transformers(Dinov2Model, RESNET18.weights)
