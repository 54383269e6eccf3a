"""X-CLIP: its video tower on any number of frames, its text tower, and their comparison."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize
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


class TextTower(torch.nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_xclip(weights)

    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor]:
        text = self.model.text_model
        states = text.embeddings(input_ids=tokens)
        places = torch.arange(tokens.shape[1], device=tokens.device)
        hide_later = (places[None] > places[:, None]) * -1e4
        for layer in text.encoder.layers:
            states = layer(states, hide_later)
        # The end-of-text token has the highest number, and has seen the whole phrase.
        ends = states[torch.arange(tokens.shape[0]), tokens.argmax(dim=1)]
        return (self.model.text_projection(text.final_layer_norm(ends)),)


def text_blueprint(weights: Weights) -> Blueprint:
    examples = {"tokens": np.zeros((2, 5), np.int64)}
    return Blueprint(TextTower(weights), examples, ("text",), {"tokens": {1: "length"}})


class ZeroShotHead(torch.nn.Module):
    """Compares a clip with phrases, each first adapted to the clip's patches as X-CLIP does."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_xclip(weights)

    def forward(
        self, video: torch.Tensor, patches: torch.Tensor, text: torch.Tensor
    ) -> tuple[torch.Tensor]:
        text = text + self.model.prompts_generator(text, patches)
        similarity = (normalize(text, dim=-1) * normalize(video, dim=-1)[:, None]).sum(dim=-1)
        return ((self.model.logit_scale.exp() * similarity).softmax(dim=-1),)


def zero_shot_blueprint(weights: Weights) -> Blueprint:
    head = ZeroShotHead(weights)
    width = head.model.config.projection_dim
    shapes = {"video": (1, width), "patches": (1, 49, width), "text": (1, 3, width)}
    examples = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    return Blueprint(head, examples, ("scores",), {"text": {1: "labels"}, "scores": {1: "labels"}})
