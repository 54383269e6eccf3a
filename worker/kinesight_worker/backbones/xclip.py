"""X-CLIP's video tower, on any number of frames."""

from typing import Any

import torch
from transformers import XCLIPModel

from kinesight.backbones import BackboneSpec
from kinesight.specs import Weights
from kinesight_worker.backbones.pixels import Normalise, example_pixels
from kinesight_worker.networks import Blueprint
from kinesight_worker.weights import load_transformers


def load_xclip(weights: Weights) -> Any:
    return load_transformers(XCLIPModel, weights, attn_implementation="eager")


class VideoTower(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.model = load_xclip(spec.weights)
        self.normalise = Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.frames = spec.frames
        for layer in self.model.vision_model.encoder.layers:
            layer.num_frames = spec.frames
        # The last stage has a position for each of the frames that it was trained on.
        positions = self.model.config.vision_config.num_frames
        self.frame_at_position = [at * spec.frames // positions for at in range(positions)]

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Per clip: each frame's embedding, the clip's, and each patch's mean over time."""
        model = self.model
        seen = model.vision_model(self.normalise(pixels))
        frames = model.visual_projection(seen.pooler_output)
        frames = frames.reshape(-1, self.frames, frames.shape[-1])
        video = model.mit(frames[:, self.frame_at_position]).pooler_output
        patches = model.prompts_visual_layernorm(seen.last_hidden_state[:, 1:])
        patches = patches.reshape(-1, self.frames, *patches.shape[1:]).mean(dim=1)
        return frames, video, patches @ model.prompts_visual_projection


def blueprint(spec: BackboneSpec) -> Blueprint:
    return Blueprint(VideoTower(spec), example_pixels(spec), ("frames", "video", "patches"))
