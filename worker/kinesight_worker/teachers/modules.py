"""The teachers' torch modules. Each takes (N, height, width, 3) uint8 pictures."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from kinesight.specs import Weights
from kinesight_worker.networks import Blueprint
from kinesight_worker.weights import load_timm, load_transformers

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def picture_blueprint(module: nn.Module, *outputs: str) -> Blueprint:
    """For a module that takes pictures of any size."""
    examples = {"pictures": np.zeros((2, 168, 224, 3), np.uint8)}
    return Blueprint(module, examples, outputs, {"pictures": {1: "height", 2: "width"}})


class Normalise(nn.Module):
    def __init__(
        self,
        mean: Sequence[float] = _IMAGENET_MEAN,
        deviation: Sequence[float] = _IMAGENET_DEVIATION,
    ) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean)[:, None, None])
        self.deviation = nn.Buffer(255 * torch.tensor(deviation)[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures.permute(0, 3, 1, 2).float() - self.mean) / self.deviation


class ImageClassifier(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_timm(weights)
        self.normalise = Normalise(*(self.model.pretrained_cfg[name] for name in ("mean", "std")))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.model.forward_features(self.normalise(pictures))
        features = self.model.forward_head(maps, pre_logits=True)
        return self.model.forward_head(maps).softmax(-1), features


class ClassAttention(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_transformers(
            transformers.Dinov2Model, weights, attn_implementation="eager"
        )
        self.normalise = Normalise()

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        last = self.model(self.normalise(pictures), output_attentions=True).attentions[-1]
        patches = last[:, :, 0, 1:].mean(1)
        patches = patches / patches.sum(1, keepdim=True)
        rows = pictures.shape[1] // self.model.config.patch_size
        return (patches.reshape(pictures.shape[0], rows, -1),)


class ObjectDetector(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_transformers(transformers.AutoModelForObjectDetection, weights)
        self.normalise = Normalise()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.model(pixel_values=self.normalise(pictures))
        confidences, labels = outputs.logits.softmax(-1)[..., :-1].max(-1)
        centres, sizes = outputs.pred_boxes[..., :2], outputs.pred_boxes[..., 2:]
        return torch.cat([centres - sizes / 2, centres + sizes / 2], -1), labels, confidences
