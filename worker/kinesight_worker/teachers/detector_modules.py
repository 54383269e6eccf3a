"""Detectors as torch modules: uint8 pictures in; corners, COCO ids and confidences out."""

import torch
import transformers
from torch import Tensor, nn

from kinesight.errors import UsageError
from kinesight.specs.base import Checkpoint
from kinesight.specs.box_labels import COCO_NAMES
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import load_transformers
from kinesight_worker.teachers.modules import load_torchvision, normaliser, picture_blueprint

_CANDIDATES = 100


def detector_blueprint(module: nn.Module) -> Blueprint:
    return picture_blueprint(module, "boxes", "labels", "confidences")


class TransformersModule(nn.Module):
    def __init__(self, checkpoint: Checkpoint, frame_side: int) -> None:
        super().__init__()
        self.model = load_transformers(transformers.AutoModelForObjectDetection, checkpoint)
        self.normalise = normaliser(checkpoint)
        self.coco_ids = nn.Buffer(torch.tensor(_coco_ids(checkpoint, self.model.config.num_labels)))
        # Tracing fixes the size in most architectures, so they get a square of the same area.
        any_size = self.model.config.model_type == "detr"
        self.side = None if any_size else 32 * round(frame_side * (4 / 3) ** 0.5 / 32)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pixels = self.normalise(pictures[:, None])
        if self.side:
            pixels = nn.functional.interpolate(pixels, (self.side, self.side), mode="bilinear")
        outputs = self.model(pixel_values=pixels)
        logits = outputs.logits
        has_no_object_class = logits.shape[-1] > self.model.config.num_labels
        scores = logits.softmax(-1)[..., :-1] if has_no_object_class else logits.sigmoid()
        confidences, labels = scores.max(-1)
        centres, sizes = outputs.pred_boxes[..., :2], outputs.pred_boxes[..., 2:]
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
        return boxes, self.coco_ids[labels], confidences


def _coco_ids(checkpoint: Checkpoint, classes: int) -> list[int]:
    used = [number for number, name in enumerate(COCO_NAMES) if name]
    if classes not in (len(used), len(COCO_NAMES)):
        raise UsageError(
            f"The detector {checkpoint.repository} has {classes} classes, and ODF needs COCO's 80."
        )
    return used if classes == len(used) else list(range(classes))


class TorchvisionModule(nn.Module):
    def __init__(self, architecture: str) -> None:
        super().__init__()
        self.model = load_torchvision(architecture, "COCO_V1")

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        height, width = pictures.shape[1:3]
        # The pictures have their size already, and would be enlarged to 800 pixels.
        self.model.transform.min_size = (min(height, width),)
        self.model.transform.max_size = max(height, width)
        found = self.model(list(pictures.permute(0, 3, 1, 2) / 255))
        boxes, labels, confidences = (
            torch.stack([_padded(each[name]) for each in found])
            for name in ("boxes", "labels", "scores")
        )
        return boxes / boxes.new_tensor([width, height] * 2), labels, confidences


def _padded(rows: Tensor) -> Tensor:
    """A confidence of -1 is below every threshold."""
    return torch.cat([rows, rows.new_full((_CANDIDATES, *rows.shape[1:]), -1)])[:_CANDIDATES]
