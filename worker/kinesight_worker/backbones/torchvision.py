"""One of torchvision's video networks, less its head."""

import torch
import torchvision

from kinesight.errors import UsageError
from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.backbones.pixels import Normalise, example_pixels
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.teachers.modules import load_torchvision


class ClipEncoder(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        architecture, version = spec.weights.repository, spec.weights.revision
        known = torchvision.models.list_models(torchvision.models.video)
        if architecture not in known:
            raise UsageError(
                f"torchvision's video networks are {', '.join(known)}, not {architecture}."
            )
        versions = torchvision.models.get_model_weights(architecture).__members__
        if version not in versions:
            raise UsageError(
                f"{architecture} has the weights {', '.join(versions)}, not {version}."
            )
        self.model = load_torchvision(architecture, version)
        for head in {"fc", "head", "classifier"} & {*dict(self.model.named_children())}:
            setattr(self.model, head, torch.nn.Identity())
        preprocessing = versions[version].transforms()
        self.normalise = Normalise(preprocessing.mean, preprocessing.std)
        self.frames = spec.frames

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        pictures = self.normalise(pixels)
        clips = pictures.reshape(-1, self.frames, *map(int, pictures.shape[1:]))
        return (self.model(clips.transpose(1, 2))[:, None],)


def blueprint(spec: BackboneSpec) -> Blueprint:
    return Blueprint(ClipEncoder(spec), example_pixels(spec), ("frames",))
