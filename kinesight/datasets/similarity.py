"""How alike two thumbnails are, and which pairs among many are worth comparing."""

from collections.abc import Iterator

import cv2
import numpy as np

_LAYOUT_WH = (24, 18)
_COLOUR_BINS = [8, 32, 32]
# A picture fills few of the 8192 bins, so folding them into fewer rarely mixes two.
_FOLDED_BINS = 509
_LAYOUT_WEIGHT = 0.3
_BLACK = 12
_NEIGHBOURS = 5
_BLOCK = 1500
_ORDERINGS = 4


def describe(jpeg: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A vector whose dot product with another is their similarity, up to 1, and a tiny grey copy.

    Colours survive a moving camera. Layout tells apart cameras that see no colour.
    """
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    colours = cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb)
    inside_borders = (colours[..., 0] > _BLACK).astype(np.uint8)
    counts = cv2.calcHist([colours], [0, 1, 2], inside_borders, _COLOUR_BINS, [0, 256] * 3).ravel()
    folded = np.bincount(np.arange(counts.size) % _FOLDED_BINS, counts)
    grey = cv2.resize(colours[..., 0], _LAYOUT_WH, interpolation=cv2.INTER_AREA)
    layout = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).ravel()
    parts = [(np.sqrt(folded), 1 - _LAYOUT_WEIGHT), (layout - layout.mean(), _LAYOUT_WEIGHT)]
    vector = [part * np.sqrt(weight) / (np.linalg.norm(part) + 1e-9) for part, weight in parts]
    return np.concatenate(vector, dtype=np.float32), grey.ravel()


def similar_pairs(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(P, 2) row numbers and their (P,) similarity, most alike first. Time grows as N log N.

    Each row is paired with its best matches among earlier rows. Unlike plain nearest neighbours,
    that also links the tight clumps within one scene.
    """
    pairs, similarity = [np.empty((0, 2), int)], [np.empty(0, np.float32)]
    random = np.random.default_rng(0)
    for _ in range(_ORDERINGS if len(vectors) > _BLOCK else 1):
        for rows in _blocks(vectors, np.arange(len(vectors)), random):
            block = vectors[rows]
            alike = np.tril(block @ block.T, -1)
            count = min(_NEIGHBOURS, len(rows))
            best = np.argpartition(-alike, count - 1, axis=1)[:, :count].ravel()
            own = np.repeat(np.arange(len(rows)), count)
            pairs.append(np.stack([rows[own], rows[best]], axis=1))
            similarity.append(alike[own, best])
    unique, first = np.unique(np.concatenate(pairs), axis=0, return_index=True)
    scores = np.concatenate(similarity)[first]
    order = np.argsort(-scores, kind="stable")
    return unique[order], scores[order]


def _blocks(
    vectors: np.ndarray, rows: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halves the rows along the line between two of them until each part is small."""
    if len(rows) <= _BLOCK:
        yield np.sort(rows)
        return
    one, other = vectors[random.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(vectors[rows] @ (one - other))], 2):
        yield from _blocks(vectors, half, random)
