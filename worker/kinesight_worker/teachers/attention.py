"""Spatial saliency: the class token's attention in a vision transformer's last layer."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import Attention
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch, size_with_area

# DINOv2's patch size.
_PATCH = 14


class AttentionTeacher:
    def __init__(self, spec: Attention, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._network = Network(spec.key, self.blueprint, settings)

    def watch(self, chunk: Chunk) -> Watch:
        size_wh = size_with_area(chunk.size_wh, self._spec.frame_side, _PATCH)
        return StillsWatch(chunk, self._spec.frames_per_second, size_wh, self.look, self._settings)

    def look(self, pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
        maps = self._network(pictures=pictures)["maps"]
        return [{"map": attention[None].astype(np.float16)} for attention in maps]

    def blueprint(self) -> Blueprint:
        from kinesight_worker.teachers.modules import ClassAttention, picture_blueprint

        return picture_blueprint(ClassAttention(self._spec.weights), "maps")
