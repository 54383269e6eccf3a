"""Building blocks: power normalisation, the count sketch and RBF maps."""

import numpy as np

EPSILON = 1e-12
SIGME_ETA = 50.0


def normalised(vectors: np.ndarray, order: int = 2) -> np.ndarray:
    """Unit length along the last axis. Zeros stay zeros."""
    return vectors / (np.linalg.norm(vectors, ord=order, axis=-1, keepdims=True) + EPSILON)


def sigme(vectors: np.ndarray, eta: float = SIGME_ETA) -> np.ndarray:
    """SigmE along the last axis: `2 / (1 + exp(-eta v / |v|)) - 1`.

    >>> sigme(np.array([3.0, -4.0]), eta=1).round(2)
    array([ 0.29, -0.38], dtype=float32)
    """
    return np.tanh(eta / 2 * normalised(np.asarray(vectors, np.float32)))


def draw_sketch(size: int, sketch_size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `size` input coordinates, its output coordinate and its sign."""
    random = np.random.default_rng(seed)
    buckets = random.integers(sketch_size, size=size)
    return buckets, random.choice(np.array([-1, 1], np.float32), size)


def count_sketch(vectors: np.ndarray, sketch_size: int = 512, seed: int = 0) -> np.ndarray:
    """(..., d) to (..., sketch_size). One seed preserves inner products in expectation.

    >>> count_sketch(np.ones((3, 8498))).shape
    (3, 512)
    """
    vectors = np.asarray(vectors)
    return apply_sketch(vectors, *draw_sketch(vectors.shape[-1], sketch_size, seed), sketch_size)


def apply_sketch(
    vectors: np.ndarray, buckets: np.ndarray, signs: np.ndarray, sketch_size: int
) -> np.ndarray:
    """The count sketch that `draw_sketch` drew."""
    rows = vectors.reshape(-1, vectors.shape[-1])
    sketched = [np.bincount(buckets, signs * row, sketch_size) for row in rows]
    return np.array(sketched, np.float32).reshape(*vectors.shape[:-1], sketch_size)


def rbf_map(values: np.ndarray, pivots: int, sigma: float, *, circular: bool = False) -> np.ndarray:
    """(...) in [0, 1] to (..., pivots): `exp(-(value - pivot)² / sigma²)`.

    With `circular`, values are fractions of a turn and distances wrap round.
    """
    places = np.linspace(0, 1, pivots, endpoint=not circular, dtype=np.float32)
    distance = np.asarray(values, np.float32)[..., None] - places
    if circular:
        distance -= np.rint(distance)
    return np.exp(-np.square(distance / sigma))
