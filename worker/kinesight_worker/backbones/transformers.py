"""A video classifier from Hugging Face, such as VideoMAE, TimeSformer or ViViT, less its head."""

import torch
from transformers import AutoModelForVideoClassification

from kinesight.errors import UsageError
from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.backbones.pixels import example_pixels
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import load_transformers
from kinesight_worker.teachers.modules import normaliser


class ClipEncoder(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.model = load_transformers(
            AutoModelForVideoClassification, spec.weights, attn_implementation="eager"
        )
        self.model.classifier = torch.nn.Identity()
        self.normalise = normaliser(spec.weights)
        self.frames = getattr(self.model.config, "num_frames", spec.frames)
        if self.frames != spec.frames:
            raise UsageError(
                f"The backbone {spec.weights.repository} needs frames = {self.frames}."
            )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        pictures = self.normalise(pixels)
        clips = pictures.reshape(-1, self.frames, *map(int, pictures.shape[1:]))
        return (self.model(clips).logits[:, None],)


def blueprint(spec: BackboneSpec) -> Blueprint:
    return Blueprint(ClipEncoder(spec), example_pixels(spec), ("frames",))
