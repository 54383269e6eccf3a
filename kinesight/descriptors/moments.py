"""The multi-moment descriptor of a set of vectors."""

from collections.abc import Collection

import numpy as np

from kinesight.descriptor_options import MOMENTS, Moment
from kinesight.descriptors.blocks import normalised

# A spread this small, relative to the values, is rounding error in float32 input.
_NO_SPREAD = 1e-6


def multi_moment(
    vectors: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    singular_vectors: int = 3,
    moments: Collection[Moment] = MOMENTS,
) -> np.ndarray:
    """(N, d) to (d (4 + singular_vectors),), or only the parts named in `moments`.

    In order: the unit mean; the leading singular vectors of the centred vectors times their
    `weights` (N,); skewness; kurtosis; the squared singular values over their sum. What does not
    exist is zero, and so is everything when N is 0.

    >>> multi_moment(np.eye(5, 556)).shape
    (3892,)
    """
    if not moments or set(moments) - set(MOMENTS):
        raise ValueError(f"moments must be some of {', '.join(MOMENTS)}, not {moments!r}")
    return joined_moments(
        moment_parts(vectors, weights, singular_vectors=singular_vectors), moments
    )


def joined_moments(parts: dict[Moment, np.ndarray], moments: Collection[Moment]) -> np.ndarray:
    return np.concatenate([parts[name].ravel() for name in MOMENTS if name in moments])


def moment_parts(
    vectors: np.ndarray, weights: np.ndarray | None = None, *, singular_vectors: int = 3
) -> dict[Moment, np.ndarray]:
    """The parts of `multi_moment` by name: `subspace` is (singular_vectors, d), the rest (d,)."""
    vectors = np.asarray(vectors, np.float64)
    if not len(vectors):
        vectors, weights = np.zeros((1, vectors.shape[1])), None
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    deviation = np.sqrt(np.square(centred).mean(axis=0))
    varies = deviation > _NO_SPREAD * np.abs(mean)
    centred *= varies
    standard = centred / np.where(varies, deviation, 1)
    squared = np.square(standard)
    weighted = centred if weights is None else centred * np.asarray(weights)[:, None]
    subspace, spectrum = _subspace(weighted, singular_vectors)
    parts: dict[Moment, np.ndarray] = {
        "mean": normalised(mean),
        "subspace": subspace,
        "skewness": (squared * standard).mean(axis=0),
        "kurtosis": np.square(squared).mean(axis=0),
        "spectrum": spectrum,
    }
    return {name: part.astype(np.float32) for name, part in parts.items()}


def _subspace(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The SVD, from the smaller of the two Gram matrices."""
    size = rows.shape[1]
    few_rows = len(rows) < size
    energy, directions = np.linalg.eigh(rows @ rows.T if few_rows else rows.T @ rows)
    rank = int((energy > energy[-1] * _NO_SPREAD**2).sum())
    energy, directions = energy[::-1][:rank], directions.T[::-1][: min(rank, count)]
    if few_rows:
        directions = directions @ rows / np.sqrt(energy[: len(directions), None])
    # Rounded, so that rounding error does not choose between entries of equal size.
    largest = np.abs(directions).round(9).argmax(axis=1, keepdims=True)
    subspace, spectrum = np.zeros((count, size)), np.zeros(size)
    subspace[: len(directions)] = directions * np.sign(np.take_along_axis(directions, largest, 1))
    spectrum[:rank] = energy / energy.sum()
    return subspace, spectrum
