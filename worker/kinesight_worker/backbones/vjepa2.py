"""V-JEPA 2's encoder, which has learned from video with no labels."""

import torch
from torch.nn.functional import layer_norm
from transformers import VJEPA2Model

from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.backbones.pixels import IMAGENET, Normalise, example_pixels
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import load_transformers

# The last layers are fitted to its own task of filling in gaps, and tell actions apart less well.
_DEPTH_SHARE = 5 / 6


class Encoder(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        # It works out each token's row and column from `crop_size`, whatever it is shown.
        sizes = {"crop_size": spec.network_wh[0], "frames_per_clip": spec.frames}
        model = load_transformers(VJEPA2Model, spec.weights, attn_implementation="eager", **sizes)
        self.embeddings = model.encoder.embeddings
        self.layers = model.encoder.layer[: round(_DEPTH_SHARE * len(model.encoder.layer))]
        self.normalise, self.frames = Normalise(*IMAGENET), spec.frames
        self.steps = spec.frames // model.config.tubelet_size

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """`frames`, the mean token of each pair of frames, and `texture`, the tokens' spread."""
        pictures = self.normalise(pixels)
        tokens = self.embeddings(pictures.reshape(-1, self.frames, *map(int, pictures.shape[1:])))
        for layer in self.layers:
            tokens = layer(tokens)[0]
        count, width = map(int, tokens.shape[1:])
        tokens = layer_norm(tokens, [width])
        by_step = tokens.reshape(-1, self.steps, count // self.steps, width)
        spread = (tokens - tokens.mean(dim=1, keepdim=True)).square().mean(dim=1).sqrt()
        return by_step.mean(dim=2), spread


def blueprint(spec: BackboneSpec) -> Blueprint:
    return Blueprint(Encoder(spec), example_pixels(spec), ("frames", "texture"))
