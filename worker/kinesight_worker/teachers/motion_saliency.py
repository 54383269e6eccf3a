"""Temporal saliency: the magnitude of flow, less the camera's own motion."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import MotionSaliency
from kinesight_worker.teachers.protocol import Chunk, Watch, one_row_each
from kinesight_worker.time_steps import TimeStep


class MotionSaliencyTeacher:
    def __init__(self, spec: MotionSaliency, settings: Settings) -> None:
        self._spec = spec

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(chunk, self._spec.map_size_wh)


class _Watch:
    def __init__(self, chunk: Chunk, size_wh: tuple[int, int]) -> None:
        self._chunk, self._size_wh = chunk, size_wh
        self._maps: dict[int, np.ndarray] = {}

    def add(self, step: TimeStep) -> None:
        if step.tick in self._chunk.ticks and step.moved:
            magnitude = step.motion(self._chunk.people(step.tick)).compensated_magnitude()
            small = cv2.resize(magnitude, self._size_wh, interpolation=cv2.INTER_AREA)
            self._maps[step.tick] = small * step.flow_scale

    def finish(self) -> Arrays:
        maps = np.array(list(self._maps.values()), np.float16).reshape(-1, *self._size_wh[::-1])
        return one_row_each(list(self._maps), map=maps)
