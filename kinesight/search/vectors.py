"""Unit vectors for how a clip looks and how it moves. Their dot product is the similarity."""

from collections.abc import Callable, Sequence

import numpy as np

from kinesight.arrays import Arrays
from kinesight.specs.box_labels import ACTION_PHRASES

_DIRECTIONS = 8
_BANDS = 3
# In frame widths a second. Slower flow is mostly noise.
_SPEED_EDGES = (0.03, 0.1, 0.3)
_KINDS = 4
MOTION_WIDTH = _KINDS * _BANDS * len(_SPEED_EDGES) * _DIRECTIONS


def unit(vector: np.ndarray) -> np.ndarray:
    return (vector / (np.linalg.norm(vector) + 1e-12)).astype(np.float32)


def look_vector(encoding: Arrays) -> np.ndarray:
    return unit(encoding["frames"].mean(axis=0))


def phrase_vectors(encode: Callable[[Sequence[str]], np.ndarray]) -> Callable[[str], np.ndarray]:
    """Turns phrases into queries for X-CLIP's look vectors.

    Some clips fit every phrase rather well, so what all action phrases share is taken away.
    """
    shared = np.mean([unit(vector) for vector in encode(ACTION_PHRASES[::5])], axis=0)
    return lambda phrase: unit(unit(encode([phrase])[0]) - shared)


def motion_vector(steps: np.ndarray) -> np.ndarray:
    """Histograms of flow, its change and its edges, from (runs, length, height, width, 3) steps.

    The place in the frame and a left-right mirroring make no difference.
    """
    flow = steps[:, :, ::2, ::2, :2].astype(np.float32)
    mirrored = flow[:, :, :, ::-1] * np.array([-1, 1], np.float32)
    return unit(np.sqrt(_histograms(flow) + _histograms(mirrored)))


def _histograms(flow: np.ndarray) -> np.ndarray:
    """Each by direction, speed, and height within whatever is moving."""
    energy = np.square(flow).sum(axis=(3, 4))[..., None] + 1e-9
    rows = np.arange(flow.shape[2], dtype=np.float32)[:, None]
    total = energy.sum(axis=2, keepdims=True)
    offset = rows - (rows * energy).sum(axis=2, keepdims=True) / total
    spread = np.sqrt((offset**2 * energy).sum(axis=2, keepdims=True) / total)
    band = np.digitize(offset / (spread + 1e-6), (-0.5, 0.5))

    change, down, across = np.gradient(flow, axis=(1, 2, 3))
    histograms = []
    for field in (flow, change, down, across):
        speed = np.hypot(field[..., 0], field[..., 1])
        moving = speed >= _SPEED_EDGES[0]
        x, y = field[moving].T
        direction = np.round(np.arctan2(y, x) * _DIRECTIONS / (2 * np.pi)).astype(int)
        level = np.digitize(speed[moving], _SPEED_EDGES[1:])
        bins = np.broadcast_to(band, moving.shape)[moving] * len(_SPEED_EDGES) + level
        counts = np.bincount(
            bins * _DIRECTIONS + direction % _DIRECTIONS, speed[moving], MOTION_WIDTH // _KINDS
        )
        histograms.append(counts / (counts.sum() + 1e-9))
    return np.concatenate(histograms)
