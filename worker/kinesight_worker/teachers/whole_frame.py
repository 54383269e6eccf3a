"""ODF without a detector: the ImageNet scores of the whole frame."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import WholeFrame
from kinesight_worker.teachers.crops import BoxDescriber
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch

_EVERYTHING = {"box": np.array([[0, 0, 1, 1]]), "label": np.zeros(1), "confidence": np.ones(1)}


class WholeFrameTeacher:
    def __init__(self, spec: WholeFrame, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._describe = BoxDescriber(spec, settings)

    def watch(self, chunk: Chunk) -> Watch:
        size_wh = (self._spec.crop_side, self._spec.crop_side)
        return StillsWatch(chunk, self._spec.frames_per_second, size_wh, self.look, self._settings)

    def look(self, pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
        return self._describe(pictures, [_EVERYTHING] * len(pictures))
