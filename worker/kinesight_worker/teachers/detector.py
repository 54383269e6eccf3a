"""Objects, from a Hugging Face detector."""

from abc import ABC, abstractmethod

import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import Detector, DetectorSpec
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network
from kinesight_worker.teachers.crops import BoxDescriber
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch, size_with_area


class BoxTeacher(ABC):
    def __init__(self, spec: DetectorSpec, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._describe = BoxDescriber(spec, settings)

    def watch(self, chunk: Chunk) -> Watch:
        size_wh = size_with_area(chunk.size_wh, self._spec.frame_side)
        return StillsWatch(chunk, self._spec.frames_per_second, size_wh, self.look, self._settings)

    def look(self, pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
        outputs = self.detect(pictures)
        candidates = zip(outputs["boxes"], outputs["labels"], outputs["confidences"], strict=True)
        return self._describe(pictures, [best_boxes(self._spec, *each) for each in candidates])

    @abstractmethod
    def detect(self, pictures: np.ndarray) -> Arrays:
        """Each picture's candidate `boxes`, `labels` and `confidences`."""


class DetectorTeacher(BoxTeacher):
    def __init__(self, spec: Detector, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._checkpoint = spec.weights
        self._network = Network(spec.key, self.blueprint, settings)

    def detect(self, pictures: np.ndarray) -> Arrays:
        return self._network(pictures=pictures)

    def blueprint(self) -> Blueprint:
        from kinesight_worker.teachers.detector_modules import (
            TransformersModule,
            detector_blueprint,
        )

        return detector_blueprint(TransformersModule(self._checkpoint, self._spec.frame_side))


def best_boxes(
    spec: DetectorSpec, boxes: np.ndarray, labels: np.ndarray, confidences: np.ndarray
) -> Arrays:
    """Each class's best box comes first, so that a crowd does not push out the ball."""
    best = np.argsort(-confidences, kind="stable")
    best = best[confidences[best] >= spec.min_confidence]
    leads = np.isin(best, best[np.unique(labels[best], return_index=True)[1]])
    best = np.concatenate([best[leads], best[~leads]])[: spec.max_boxes]
    return {"box": boxes[best].clip(0, 1), "label": labels[best], "confidence": confidences[best]}
