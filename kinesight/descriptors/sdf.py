"""SDF, saliency detection features: one vector per saliency map."""

import numpy as np

from kinesight.descriptors.blocks import normalised, rbf_map

_ORIENTATIONS, _PLACES, _GIST_SIDE = 12, 5, 16
_MAPS_AT_ONCE = 256


def sdf_vectors(maps: np.ndarray) -> np.ndarray:
    """(N, height, width) to (N, 556): 300 values of gradients, then the map at 16 by 16."""
    batches = np.split(maps, range(_MAPS_AT_ONCE, len(maps), _MAPS_AT_ONCE))
    floats = (batch.astype(np.float32) for batch in batches)
    return np.vstack([np.hstack([_gradients(batch), _gist(batch)]) for batch in floats])


def _gradients(maps: np.ndarray) -> np.ndarray:
    """Magnitudes, summed with the Kronecker product of orientation, x and y as their weights."""
    count, height, width = maps.shape
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)), mode="edge")
    dx = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    dy = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    turns = np.arctan2(dy, dx) / (2 * np.pi)
    oriented = rbf_map(turns, _ORIENTATIONS, 1 / _ORIENTATIONS, circular=True)
    oriented *= np.hypot(dx, dy)[..., None]
    x, y = (rbf_map(np.linspace(0, 1, n), _PLACES, 1 / (_PLACES - 1)) for n in (width, height))
    summed = np.einsum("nhwo,wx,hy->noxy", oriented, x, y, optimize=True)
    return normalised(summed.reshape(count, _ORIENTATIONS * _PLACES**2))


def _gist(maps: np.ndarray) -> np.ndarray:
    count, height, width = maps.shape
    shrunk = _area_weights(height) @ maps @ _area_weights(width).T
    return normalised(shrunk.reshape(count, _GIST_SIDE**2), order=1)


def _area_weights(size: int) -> np.ndarray:
    """(16, size): how much of each pixel lies in each of 16 equal parts."""
    edges = np.linspace(0, size, _GIST_SIDE + 1, dtype=np.float32)[:, None]
    return np.diff(np.clip(edges - np.arange(size, dtype=np.float32), 0, 1), axis=0)
