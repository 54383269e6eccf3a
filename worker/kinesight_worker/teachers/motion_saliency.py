"""Temporal saliency: the magnitude of flow, less the camera's own motion."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.teachers import MotionSaliency
from kinesight_worker.moments import Moment
from kinesight_worker.teachers.protocol import Chunk, Watch, one_row_each


class MotionSaliencyTeacher:
    def __init__(self, spec: MotionSaliency, settings: Settings) -> None:
        self._spec = spec

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(chunk, self._spec.map_size_wh)


class _Watch:
    def __init__(self, chunk: Chunk, size_wh: tuple[int, int]) -> None:
        self._chunk, self._size_wh = chunk, size_wh
        self._maps: dict[int, np.ndarray] = {}

    def add(self, moment: Moment) -> None:
        if moment.tick in self._chunk.ticks and moment.moved:
            magnitude = moment.motion(self._chunk.people(moment.tick)).compensated_magnitude()
            small = cv2.resize(magnitude, self._size_wh, interpolation=cv2.INTER_AREA)
            self._maps[moment.tick] = small * moment.flow_scale

    def finish(self) -> Arrays:
        maps = np.array(list(self._maps.values()), np.float16).reshape(-1, *self._size_wh[::-1])
        return one_row_each(list(self._maps), map=maps)
