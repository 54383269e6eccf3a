"""X-CLIP: its video tower on any number of frames, its text tower, and their comparison."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import layer_norm, normalize
from transformers import XCLIPModel

from kinesight.specs.backbones import BackboneSpec
from kinesight.specs.base import Checkpoint
from kinesight_worker.backbones.pixels import IMAGENET, Normalise, example_pixels
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import load_transformers


def load_xclip(checkpoint: Checkpoint) -> Any:
    return load_transformers(XCLIPModel, checkpoint, attn_implementation="eager")


class VideoTower(torch.nn.Module):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.model = load_xclip(spec.weights)
        self.normalise = Normalise(*IMAGENET)
        self.frames = spec.frames
        for layer in self.model.vision_model.encoder.layers:
            layer.num_frames = spec.frames
        # The last stage has a position for each of the frames that it was trained on.
        positions = self.model.config.vision_config.num_frames
        self.frame_at_position = [at * spec.frames // positions for at in range(positions)]

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """`frames`, `layers`, `gist`, `texture`, then X-CLIP's own `video` and `patches`."""
        model, vision = self.model, self.model.vision_model
        tokens = vision.pre_layernorm(vision.embeddings(self.normalise(pixels)))
        states = []
        for layer in vision.encoder.layers:
            tokens = layer(tokens, None)
            states.append(tokens)
        # The last layer alone is overfitted to the classes of Kinetics.
        layers = torch.cat([_standard(state[:, 0]) for state in states[-3:]], dim=1)
        middle = torch.cat([_standard(state) for state in states[-6:-4]], dim=2)
        frames = self._by_clip(model.visual_projection(vision.post_layernorm(tokens[:, 0])))
        video = model.mit(frames[:, self.frame_at_position]).pooler_output
        patches = self._by_clip(model.prompts_visual_layernorm(tokens[:, 1:])).mean(dim=1)
        return (
            frames,
            self._by_clip(layers),
            self._by_clip(middle[:, 0]).mean(dim=1),
            self._by_clip(middle[:, 1:].mean(dim=1)).mean(dim=1),
            video,
            patches @ model.prompts_visual_projection,
        )

    def _by_clip(self, by_frame: torch.Tensor) -> torch.Tensor:
        return by_frame.reshape(-1, self.frames, *map(int, by_frame.shape[1:]))


def _standard(tokens: torch.Tensor) -> torch.Tensor:
    return layer_norm(tokens, [int(tokens.shape[-1])])


def blueprint(spec: BackboneSpec) -> Blueprint:
    outputs = ("frames", "layers", "gist", "texture", "video", "patches")
    return Blueprint(VideoTower(spec), example_pixels(spec), outputs)


class TextTower(torch.nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = load_xclip(checkpoint)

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


def text_blueprint(checkpoint: Checkpoint) -> Blueprint:
    examples = {"tokens": np.zeros((2, 5), np.int64)}
    return Blueprint(TextTower(checkpoint), examples, ("text",), {"tokens": {1: "length"}})


class ZeroShotHead(torch.nn.Module):
    """Compares a clip with phrases, each first adapted to the clip's patches as X-CLIP does."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = load_xclip(checkpoint)

    def forward(
        self, video: torch.Tensor, patches: torch.Tensor, text: torch.Tensor
    ) -> tuple[torch.Tensor]:
        text = text + self.model.prompts_generator(text, patches)
        similarity = (normalize(text, dim=-1) * normalize(video, dim=-1)[:, None]).sum(dim=-1)
        return ((self.model.logit_scale.exp() * similarity).softmax(dim=-1),)


def zero_shot_blueprint(checkpoint: Checkpoint) -> Blueprint:
    head = ZeroShotHead(checkpoint)
    width = head.model.config.projection_dim
    shapes = {"video": (1, width), "patches": (1, 49, width), "text": (1, 3, width)}
    examples = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    return Blueprint(head, examples, ("scores",), {"text": {1: "labels"}, "scores": {1: "labels"}})
