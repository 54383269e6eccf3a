"""Crops round the person, inside the backbone's graph so that serving needs nothing else."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from kinesight.specs.backbones import PersonCrop
from kinesight.specs.box_labels import PERSON
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.teachers.detector_modules import TransformersModule

_DETECTOR_SIDE = 240
_LEAST_CONFIDENCE = 0.5
_MARGIN = 1.2


class PersonCropper(nn.Module):
    """(clips, frames, height, width, 3) pictures to the same, each of its largest person."""

    def __init__(self, crop: PersonCrop) -> None:
        super().__init__()
        self.detector = TransformersModule(crop.detector, _DETECTOR_SIDE)
        self.size_wh = crop.size_wh
        across, down = ((torch.arange(side) + 0.5) / side * 2 - 1 for side in crop.size_wh)
        self.grid = nn.Buffer(torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1))

    def forward(self, pixels: Tensor) -> Tensor:
        frames, height, width = map(int, pixels.shape[1:4])
        pictures = pixels.flatten(0, 1)
        boxes, labels, confidences = self.detector(pictures)
        areas = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
        area, best = (areas * ((labels == PERSON) & (confidences > _LEAST_CONFIDENCE))).max(dim=1)
        box = boxes.gather(1, best[:, None, None].expand(-1, 1, 4))[:, 0]
        box = torch.where(area[:, None] > 0, box, box.new_tensor([0, 0, 1, 1]))
        # The crop at scale 1, in fractions of the picture.
        shape = box.new_tensor([self.size_wh[0] / width, self.size_wh[1] / height])
        scale = _MARGIN * ((box[:, 2:] - box[:, :2]) / shape).amax(dim=1, keepdim=True)
        size = shape * scale.clamp(max=max(width / self.size_wh[0], height / self.size_wh[1]))
        centre = box[:, :2] + box[:, 2:] - 1
        crops = nn.functional.grid_sample(
            pictures.permute(0, 3, 1, 2).float(),
            centre[:, None, None] + size[:, None, None] * self.grid,
            padding_mode="border",
            align_corners=False,
        )
        return crops.permute(0, 2, 3, 1).reshape(-1, frames, *self.size_wh[::-1], 3)


def with_person_crop(blueprint: Blueprint, crop: PersonCrop) -> Blueprint:
    return replace(blueprint, module=nn.Sequential(PersonCropper(crop), blueprint.module))
