"""Any timm image model, frame by frame."""

import torch

from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.backbones.pixels import Normalise, example_pixels
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import load_timm


class FrameEncoder(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.model = load_timm(spec.weights)
        self.model.reset_classifier(0)
        self.normalise = Normalise(
            self.model.pretrained_cfg["mean"], self.model.pretrained_cfg["std"]
        )
        self.frames = spec.frames

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        features = self.model(self.normalise(pixels))
        return (features.reshape(-1, self.frames, features.shape[-1]),)


def blueprint(spec: BackboneSpec) -> Blueprint:
    return Blueprint(FrameEncoder(spec), example_pixels(spec), ("frames",))
