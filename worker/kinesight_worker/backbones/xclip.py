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
        frames, layers, gist, texture = map(self._by_clip, _features(model, states))
        video = model.mit(frames[:, self.frame_at_position]).pooler_output
        patches = self._by_clip(model.prompts_visual_layernorm(tokens[:, 1:])).mean(dim=1)
        patches = patches @ model.prompts_visual_projection
        return frames, layers, gist.mean(dim=1), texture.mean(dim=1), video, patches

    def _by_clip(self, by_frame: torch.Tensor) -> torch.Tensor:
        return by_frame.reshape(-1, self.frames, *map(int, by_frame.shape[1:]))


class PictureTower(torch.nn.Module):
    """X-CLIP on clips of one frame, less all the work that a trained model has no use for."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.model, self.normalise = load_xclip(spec.weights), Normalise(*IMAGENET)
        # One frame's time goes into reading weights, so two matrices in a row are made one.
        for layer in self.model.vision_model.encoder.layers:
            first, second = layer.message_attn.v_proj, layer.message_attn.out_proj
            first.weight.data, first.bias.data = second.weight @ first.weight, second(first.bias)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """`frames`, `layers`, `gist` and `texture`."""
        vision = self.model.vision_model
        states = [vision.pre_layernorm(vision.embeddings(self.normalise(pixels)))]
        for layer in vision.encoder.layers:
            # Of the last layer, only the class token is used.
            wanted = 1 if layer is vision.encoder.layers[-1] else int(states[0].shape[1])
            states.append(_on_one_frame(layer, states[-1], wanted))
        return tuple(each[:, None] for each in _features(self.model, states))


def _on_one_frame(layer: Any, tokens: torch.Tensor, wanted: int) -> torch.Tensor:
    """The first `wanted` tokens. With no other frame, the message attends only to itself."""
    message, between, within = layer.message_fc(tokens[:, :1]), layer.message_attn, layer.self_attn
    message = message + between.v_proj(layer.message_ln(message))
    seen = layer.layer_norm1(torch.cat([tokens, message], dim=1))
    asking = seen if wanted > 1 else seen[:, :1]
    queries, keys, values = (
        each.reshape(-1, int(each.shape[1]), within.num_heads, within.head_dim).transpose(1, 2)
        for each in (within.q_proj(asking), within.k_proj(seen), within.v_proj(seen))
    )
    found = (queries @ keys.transpose(2, 3) * within.scale).softmax(dim=-1) @ values
    found = found.transpose(1, 2).reshape(-1, *map(int, asking.shape[1:]))[:, :wanted]
    tokens = tokens[:, :wanted] + within.out_proj(found)
    return tokens + layer.mlp(layer.layer_norm2(tokens))


def _features(model: Any, states: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Each frame's embedding, last class tokens, middle class tokens and middle patch tokens."""
    embedding = model.visual_projection(model.vision_model.post_layernorm(states[-1][:, 0]))
    # The last layer alone is overfitted to the classes of Kinetics.
    layers = torch.cat([_standard(state[:, 0]) for state in states[-3:]], dim=1)
    middle = torch.cat([_standard(state) for state in states[-6:-4]], dim=2)
    return embedding, layers, middle[:, 0], middle[:, 1:].mean(dim=1)


def _standard(tokens: torch.Tensor) -> torch.Tensor:
    return layer_norm(tokens, [int(tokens.shape[-1])])


def blueprint(spec: BackboneSpec) -> Blueprint:
    outputs = ("frames", "layers", "gist", "texture")
    if spec.separately:
        return Blueprint(PictureTower(spec), example_pixels(spec), outputs)
    return Blueprint(VideoTower(spec), example_pixels(spec), (*outputs, "video", "patches"))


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
