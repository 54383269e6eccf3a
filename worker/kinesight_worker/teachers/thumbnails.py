"""Small pictures for lists and reports."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.settings import Settings
from kinesight.specs.teachers import Thumbnails
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.teachers.stills import StillsWatch, size_with_area


class ThumbnailTeacher:
    def __init__(self, spec: Thumbnails, settings: Settings) -> None:
        self._spec, self._settings = spec, settings

    def watch(self, chunk: Chunk) -> Watch:
        size_wh = size_with_area(chunk.size_wh, self._spec.frame_side)
        return _Watch(chunk, self._spec.frames_per_second, size_wh, _as_rows, self._settings)


def _as_rows(pictures: np.ndarray, ticks: list[int]) -> list[Arrays]:
    return [{"picture": picture[None]} for picture in pictures]


class _Watch(StillsWatch):
    def finish(self) -> Arrays:
        seen = super().finish()
        quality = [cv2.IMWRITE_JPEG_QUALITY, 80]
        jpegs = [cv2.imencode(".jpg", rgb[..., ::-1], quality)[1] for rgb in seen.pop("picture")]
        lengths = np.array([len(jpeg) for jpeg in jpegs], np.int32)
        padded = [np.pad(jpeg, (0, lengths.max() - len(jpeg))) for jpeg in jpegs]
        return seen | {"jpeg": np.stack(padded), "length": lengths}
