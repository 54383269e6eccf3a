"""Finds subjects of one class in chosen patches of a frame, which it packs into few pictures.

The network's cost goes by pixels, and it needs a subject to be about 100 of them long. So each
patch is scaled to that, however near or far its subject is.
"""

import importlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from kinesight.errors import UsageError
from kinesight.inference.gpu import load_graph
from kinesight.inference.model_card import DETECTOR_FILE, whole_model
from kinesight.inference.runtime import Graph
from kinesight.settings import Settings
from kinesight.specs.box_labels import COCO_NAMES
from kinesight.subjects.boxes import (
    as_boxes,
    clipped,
    covered,
    fractions,
    middles,
    overlaps,
    sides,
    touches_edge,
)
from kinesight.video import Frame

_LEAST_CONFIDENCE = 0.6
# On a smaller picture the network reports each subject several times.
_SMALLEST_WH, _USUAL_WIDTH, _MOST_HEIGHT = (384, 352), 544, 768
_GUTTER, _NETWORK_STRIDE = 8, 32
_MOST_SCALE, _MOST_PATCH_AREA = 3, 1280 * 720
# Two boxes are of one subject if they overlap by this much, or one covers this much of the other.
_SAME_OVERLAP, _SAME_COVER = 0.45, 0.8
_loading = threading.Lock()


@dataclass(frozen=True)
class Patch:
    """A box in the frame's pixels, and the factor by which to enlarge it."""

    box: np.ndarray
    scale: float

    @property
    def size_wh(self) -> tuple[int, int]:
        width, height = np.maximum(2, np.rint(sides(self.box) * self.scale)).astype(int).tolist()
        return width, height


class Detector:
    def __init__(self, model: Path, kind: str, settings: Settings) -> None:
        path = whole_model(model) / DETECTOR_FILE
        with _loading:
            self._graph = _graph(path if path.exists() else _prepared(model, settings), settings)
        self._label = COCO_NAMES.index(kind)

    def __call__(self, frame: Frame, patches: Sequence[Patch]) -> tuple[np.ndarray, np.ndarray]:
        """Boxes in the frame's pixels, and their confidences, the surest first."""
        picture_wh, found = frame.display.size_wh, list[list[float]]()
        for placed in _packed(_merged(patches, picture_wh)):
            found += self._look(frame, placed)
        rows = np.array(sorted(found, key=lambda row: -row[4])).reshape(-1, 5)
        boxes, kept = rows[:, :4], list[int]()
        is_same = (overlaps(boxes, boxes) > _SAME_OVERLAP) | (covered(boxes, boxes) > _SAME_COVER)
        for number in range(len(boxes)):
            if not is_same[number, kept].any():
                kept.append(number)
        return boxes[kept], rows[kept, 4]

    def _look(self, frame: Frame, placed: list[tuple[Patch, int, int]]) -> Iterator[list[float]]:
        picture_wh = frame.display.size_wh
        cells = as_boxes([(x, y, x + p.size_wh[0], y + p.size_wh[1]) for p, x, y in placed])
        needed_wh = np.maximum(cells[:, 2:].max(axis=0) + _GUTTER, _SMALLEST_WH)
        canvas_wh = _NETWORK_STRIDE * np.ceil(needed_wh / _NETWORK_STRIDE).astype(int)
        # Black, since the network takes grey for padding, and then stretches its boxes.
        canvas = np.zeros((*canvas_wh[::-1], 3), np.uint8)
        for (patch, _, _), (x0, y0, x1, y1) in zip(placed, cells.astype(int), strict=True):
            canvas[y0:y1, x0:x1] = frame.within(fractions(patch.box, picture_wh)).rgb(patch.size_wh)
        seen = {name: rows[0] for name, rows in self._graph(pictures=canvas[None]).items()}
        wanted = (seen["labels"] == self._label) & (seen["confidences"] >= _LEAST_CONFIDENCE)
        boxes = seen["boxes"][wanted] * np.tile(canvas_wh, 2)
        for box, confidence in zip(boxes, seen["confidences"][wanted], strict=True):
            number = int(covered(box[None], cells).argmax())
            patch, cell = placed[number][0], cells[number]
            is_frames_edge = touches_edge(patch.box, np.array([0, 0, *picture_wh]), 1)
            is_cut = touches_edge(box, cell, 4) & ~is_frames_edge
            if not is_cut.any() and (np.abs(middles(box) - middles(cell)) < sides(cell) / 2).all():
                own = (box - np.tile(cell[:2], 2)) / patch.scale + np.tile(patch.box[:2], 2)
                yield [*clipped(own, picture_wh), confidence]


def _merged(patches: Sequence[Patch], picture_wh: tuple[int, int]) -> list[Patch]:
    """Joins patches wherever that saves pixels."""
    waiting = [_bounded(clipped(patch.box, picture_wh), patch.scale) for patch in patches]
    done: list[Patch] = []
    while waiting:
        patch = waiting.pop()
        for number, other in enumerate(done):
            corners = np.minimum(patch.box, other.box)[:2], np.maximum(patch.box, other.box)[2:]
            both = Patch(np.concatenate(corners), max(patch.scale, other.scale))
            if np.prod(both.size_wh) <= np.prod(patch.size_wh) + np.prod(other.size_wh):
                del done[number]
                waiting.append(both)
                break
        else:
            done.append(patch)
    return done


def _bounded(box: np.ndarray, scale: float) -> Patch:
    return Patch(
        box, min(scale, _MOST_SCALE, (_MOST_PATCH_AREA / max(sides(box).prod(), 1)) ** 0.5)
    )


def _packed(patches: list[Patch]) -> Iterator[list[tuple[Patch, int, int]]]:
    """Each picture's patches with their top left corners, set on shelves."""
    width = max(_USUAL_WIDTH, *(patch.size_wh[0] for patch in patches))
    placed: list[tuple[Patch, int, int]] = []
    x = y = bottom = 0
    for patch in sorted(patches, key=lambda patch: -patch.size_wh[1]):
        if x and x + patch.size_wh[0] + _GUTTER > width:
            x, y = 0, bottom + _GUTTER
            if y + patch.size_wh[1] > _MOST_HEIGHT:
                yield placed
                placed, y, bottom = [], 0, 0
        placed.append((patch, x, y))
        x, bottom = x + patch.size_wh[0] + _GUTTER, max(bottom, y + patch.size_wh[1])
    yield placed


@lru_cache(maxsize=1)
def _graph(path: Path, settings: Settings) -> Graph:
    """All cameras and requests share one copy."""
    return load_graph(path, settings)


def _prepared(model: Path, settings: Settings) -> Path:
    """For a model with no detector of its own, the worker's, where that is installed."""
    try:
        return importlib.import_module("kinesight_worker.subject_detector").detector_file(settings)
    except ImportError:
        raise UsageError(
            f"The model {model} has no detector to find subjects with. Train it again, follow "
            '"motion" instead, or pip install "kinesight[worker]".'
        ) from None
