"""Finds subjects of one class in chosen patches of a frame, which it packs into few pictures.

The network's cost goes by pixels, and it needs a subject to be about 100 of them long. So each
patch is scaled to that, however near or far its subject is.
"""

import importlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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

# What the network is less sure of is no more than a hint, and so is a subject that is cut off.
HINT, _LEAST_CONFIDENCE = 0.6, 0.3
# On a smaller picture the network reports each subject several times.
_SMALLEST_WH, _USUAL_WIDTH, _MOST_HEIGHT = (384, 352), 544, 768
_GUTTER, _NETWORK_STRIDE = 8, 32
_MOST_SCALE, _MOST_PATCH_AREA = 3, 1280 * 720
# Two boxes are of one subject if they overlap by this much, or one covers this much of the other.
_SAME_OVERLAP, _SAME_COVER = 0.45, 0.8
# A box this near the edge of its patch shows only a part of its subject.
_CUT_PIXELS = 4
_loading = threading.Lock()


@dataclass(frozen=True)
class Patch:
    """A box in the frame's pixels, and the factor by which to enlarge it.

    It is shown after so many quarter `turns`, as the network knows upright subjects best.
    """

    box: np.ndarray
    scale: float
    turns: int = 0

    @property
    def size_wh(self) -> tuple[int, int]:
        width, height = np.maximum(2, np.rint(sides(self.box) * self.scale)).astype(int).tolist()
        return (height, width) if self.turns % 2 else (width, height)


class Detector:
    def __init__(self, model: Path, kind: str, settings: Settings) -> None:
        path = whole_model(model) / DETECTOR_FILE
        with _loading:
            self._graph = _graph(path if path.exists() else _prepared(model, settings), settings)
        self._label = COCO_NAMES.index(kind)

    def __call__(self, frame: Frame, patches: Sequence[Patch]) -> tuple[np.ndarray, np.ndarray]:
        """Boxes in the frame's pixels, and their confidences, the surest first."""
        picture_wh, found = frame.display.size_wh, list[list[float]]()
        for placed in _packed(_filling(_merged(patches, picture_wh))):
            found += self._look(frame, placed)
        rows = np.reshape(found, (-1, 5))
        return distinct(rows[:, :4], rows[:, 4])

    def _look(self, frame: Frame, placed: list[tuple[Patch, int, int]]) -> Iterator[list[float]]:
        picture_wh = frame.display.size_wh
        cells = as_boxes([(x, y, x + p.size_wh[0], y + p.size_wh[1]) for p, x, y in placed])
        needed_wh = np.maximum(cells[:, 2:].max(axis=0) + _GUTTER, _SMALLEST_WH)
        canvas_wh = _NETWORK_STRIDE * np.ceil(needed_wh / _NETWORK_STRIDE).astype(int)
        # Black, since the network takes grey for padding, and then stretches its boxes.
        canvas = np.zeros((*canvas_wh[::-1], 3), np.uint8)
        for (patch, _, _), (x0, y0, x1, y1) in zip(placed, cells.astype(int), strict=True):
            upright_wh = replace(patch, turns=0).size_wh
            part = frame.within(fractions(patch.box, picture_wh))
            picture = replace(part, gain=part.needed_gain()).rgb(upright_wh)
            canvas[y0:y1, x0:x1] = np.rot90(picture, patch.turns)
        seen = {name: rows[0] for name, rows in self._graph(pictures=canvas[None]).items()}
        wanted = (seen["labels"] == self._label) & (seen["confidences"] >= _LEAST_CONFIDENCE)
        boxes = seen["boxes"][wanted] * np.tile(canvas_wh, 2)
        for box, confidence in zip(boxes, seen["confidences"][wanted], strict=True):
            number = int(covered(box[None], cells).argmax())
            patch, cell = placed[number][0], cells[number]
            own = _turned_back(box - np.tile(cell[:2], 2), patch) / patch.scale
            own += np.tile(patch.box[:2], 2)
            is_frames_edge = touches_edge(patch.box, np.array([0, 0, *picture_wh]), 1)
            is_cut = touches_edge(own, patch.box, _CUT_PIXELS / patch.scale) & ~is_frames_edge
            if (np.abs(middles(box) - middles(cell)) < sides(cell) / 2).all():
                yield [*clipped(own, picture_wh), _LEAST_CONFIDENCE if is_cut.any() else confidence]


def distinct(boxes: np.ndarray, confidences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The surest box of each subject, the surest of all first."""
    is_same = (overlaps(boxes, boxes) > _SAME_OVERLAP) | (covered(boxes, boxes) > _SAME_COVER)
    kept: list[int] = []
    for number in np.argsort(-confidences, kind="stable").tolist():
        if not is_same[number, kept].any():
            kept.append(number)
    return boxes[kept], confidences[kept]


def _turned_back(box: np.ndarray, patch: Patch) -> np.ndarray:
    width, height = patch.size_wh
    for _ in range(patch.turns):
        box = np.array([height - box[3], box[0], height - box[1], box[2]])
        width, height = height, width
    return box


def _merged(patches: Sequence[Patch], picture_wh: tuple[int, int]) -> list[Patch]:
    """Joins patches wherever that saves pixels."""
    waiting = [_bounded(replace(patch, box=clipped(patch.box, picture_wh))) for patch in patches]
    done: list[Patch] = []
    while waiting:
        patch = waiting.pop()
        for number, other in enumerate(done):
            corners = np.minimum(patch.box, other.box)[:2], np.maximum(patch.box, other.box)[2:]
            both = Patch(np.concatenate(corners), max(patch.scale, other.scale), patch.turns)
            saves = np.prod(both.size_wh) <= np.prod(patch.size_wh) + np.prod(other.size_wh)
            if saves and patch.turns == other.turns:
                del done[number]
                waiting.append(both)
                break
        else:
            done.append(patch)
    return done


def _filling(patches: list[Patch]) -> list[Patch]:
    """A lone patch may as well fill the smallest picture."""
    if len(patches) > 1:
        return patches
    room = (np.subtract(_SMALLEST_WH, _GUTTER + 1) / patches[0].size_wh).min()
    return [_bounded(replace(patches[0], scale=patches[0].scale * np.clip(room, 1, 2)))]


def _bounded(patch: Patch) -> Patch:
    most = (_MOST_PATCH_AREA / max(sides(patch.box).prod(), 1)) ** 0.5
    return replace(patch, scale=min(patch.scale, _MOST_SCALE, most))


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
