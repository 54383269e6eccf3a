"""The teachers' torch modules. Each takes (N, height, width, 3) uint8 pictures."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn

from kinesight.errors import UnavailableError
from kinesight.specs.base import Checkpoint
from kinesight_worker.backbones.pixels import Normalise
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import download, load_timm, load_transformers


def picture_blueprint(module: nn.Module, *outputs: str) -> Blueprint:
    """For a module that takes pictures of any size."""
    examples = {"pictures": np.zeros((2, 168, 224, 3), np.uint8)}
    return Blueprint(module, examples, outputs, {"pictures": {1: "height", 2: "width"}})


def normaliser(checkpoint: Checkpoint) -> Normalise:
    """The scaling of pixels that a Hugging Face checkpoint was trained with."""
    folder = download(checkpoint, checked="*.json")
    config = json.loads((folder / "preprocessor_config.json").read_text())
    if not config.get("do_normalize", True):
        return Normalise((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
    return Normalise(config["image_mean"], config["image_std"])


def load_torchvision(architecture: str, version: str) -> Any:
    try:
        # torch announces downloads on standard output, which `--json` keeps for itself.
        with redirect_stdout(sys.stderr):
            return torchvision.models.get_model(architecture, weights=version, progress=False)
    except OSError as error:
        raise UnavailableError(
            f"The model {architecture} could not be downloaded: {error}"
        ) from error


class ImageClassifier(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = load_timm(checkpoint)
        self.normalise = Normalise(*(self.model.pretrained_cfg[name] for name in ("mean", "std")))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.model.forward_features(self.normalise(pictures[:, None]))
        features = self.model.forward_head(maps, pre_logits=True)
        return self.model.forward_head(maps).softmax(-1), features


class ClassAttention(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = load_transformers(
            transformers.Dinov2Model, checkpoint, attn_implementation="eager"
        )
        self.normalise = normaliser(checkpoint)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        last = self.model(self.normalise(pictures[:, None]), output_attentions=True).attentions[-1]
        patches = last[:, :, 0, 1:].mean(1)
        patches = patches / patches.sum(1, keepdim=True)
        rows = pictures.shape[1] // self.model.config.patch_size
        return (patches.reshape(pictures.shape[0], rows, -1),)


class KeypointHeatmaps(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = load_transformers(transformers.VitPoseForPoseEstimation, checkpoint)
        self.normalise = normaliser(checkpoint)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        # ViTPose+ has an expert for each data set, and COCO's is the first.
        experts = torch.zeros_like(pictures[:, 0, 0, 0], dtype=torch.int64)
        return (self.model(self.normalise(pictures[:, None]), dataset_index=experts).heatmaps,)
