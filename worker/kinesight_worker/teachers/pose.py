"""Each person's keypoints, from a ViTPose model."""

from functools import partial

import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import Pose
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network
from kinesight_worker.teachers.crops import crop, run_on_crops, surroundings
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch

# The size that ViTPose is trained at.
_CROP_WH = (192, 256)


class PoseTeacher:
    def __init__(self, spec: Pose, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._network = Network(spec.key, self._blueprint, settings)

    def watch(self, chunk: Chunk) -> Watch:
        look = partial(self._look, chunk)
        return StillsWatch(chunk, self._spec.frames_per_second, chunk.size_wh, look, self._settings)

    def _look(self, chunk: Chunk, pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
        return [
            {"keypoints": self._keypoints(picture, chunk.people(tick)[: self._spec.max_people])}
            for picture, tick in zip(pictures, ticks, strict=True)
        ]

    def _keypoints(self, picture: np.ndarray, people: np.ndarray) -> np.ndarray:
        boxes = np.array([surroundings(box, picture, _CROP_WH) for box in people]).reshape(-1, 4)
        crops = [crop(picture, box, _CROP_WH) for box in boxes]
        heatmaps = run_on_crops(self._network, crops, _CROP_WH)["heatmaps"]
        return peaks(heatmaps, boxes).astype(np.float16)

    def _blueprint(self) -> Blueprint:
        from kinesight_worker.teachers.modules import KeypointHeatmaps

        examples = {"pictures": np.zeros((2, *_CROP_WH[::-1], 3), np.uint8)}
        return Blueprint(KeypointHeatmaps(self._spec.weights), examples, ("heatmaps",))


def peaks(heatmaps: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, joints, 3): x and y in the frame, and confidence, from the heatmaps of N boxes."""
    count, joints, height, width = heatmaps.shape
    flat = heatmaps.reshape(count, joints, height * width)
    y, x = np.divmod(flat.argmax(axis=2), width)
    inside = np.stack([x / (width - 1), y / (height - 1)], axis=2)
    places = boxes[:, None, :2] + inside * (boxes[:, None, 2:] - boxes[:, None, :2])
    return np.concatenate([places, flat.max(axis=2, keepdims=True).clip(0, 1)], axis=2)
