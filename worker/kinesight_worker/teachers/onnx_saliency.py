"""Saliency from a user's own ONNX model."""

from functools import cached_property

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.errors import UsageError
from kinesight.inference.runtime import Graph
from kinesight.settings import Settings
from kinesight.specs.teachers import OnnxSaliency, model_digest
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch


class OnnxSaliencyTeacher:
    def __init__(self, spec: OnnxSaliency, settings: Settings) -> None:
        self._spec, self._settings = spec, settings

    def watch(self, chunk: Chunk) -> Watch:
        spec = self._spec
        return StillsWatch(chunk, spec.frames_per_second, spec.size_wh, self._look, self._settings)

    def _look(self, pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
        return [{"map": self._map(picture)[None].astype(np.float16)} for picture in pictures]

    def _map(self, picture: np.ndarray) -> np.ndarray:
        spec, graph = self._spec, self._graph
        pixels = ((picture / 255 - spec.mean) / spec.deviation).astype(np.float32)
        batch = (pixels if spec.channels_last else pixels.transpose(2, 0, 1))[None]
        try:
            saliency = graph(**{graph.inputs[0]: batch})[graph.outputs[0]].squeeze()
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = " ".join(str(error).split())
            raise UsageError(
                f"{spec.path} does not take one float32 input of shape {batch.shape}: {cause}"
            ) from error
        if saliency.ndim != 2 or not np.isfinite(saliency).all():
            raise UsageError(f"The first output of {spec.path} is not one map of finite numbers.")
        # Models give probabilities, logits or grey levels.
        small = cv2.resize(
            saliency.astype(np.float32), spec.map_size_wh, interpolation=cv2.INTER_AREA
        )
        return (small - small.min()) / (np.ptp(small) or 1)

    @cached_property
    def _graph(self) -> Graph:
        if model_digest(self._spec.path) != self._spec.sha256:
            raise UsageError(f"{self._spec.path} is not the file that the recipe was made with.")
        return Graph(self._spec.path, self._settings.threads)
