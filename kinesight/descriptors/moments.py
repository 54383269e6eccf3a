"""The multi-moment descriptor of a set of vectors."""

from collections.abc import Collection

import numpy as np

from kinesight.descriptors.blocks import normalised
from kinesight.specs.descriptor_options import MOMENTS, Moment

# A spread this small, relative to the values, is rounding error in float32 input.
_NO_SPREAD = 1e-6
# For steady moments: a variance under this share of the mean's squared length is mostly noise.
_NOISE_ENERGY = 0.1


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
    return _parts(vectors, None, weights, singular_vectors, noise=0)


def steady_moment_parts(
    vectors: np.ndarray, trust: np.ndarray | None = None, *, singular_vectors: int = 3
) -> dict[Moment, np.ndarray]:
    """As `moment_parts`, but two encodings of one video give nearly the same.

    The paper's higher moments ignore scale, so the faintest jitter counts as much as a real change.
    Here they fade where the spread is small, and each vector counts by its `trust` (N,).
    """
    parts = _parts(vectors, trust, None, singular_vectors, noise=_NOISE_ENERGY)
    # A singular vector's sign is a matter of chance when it leans neither way, so it fades then.
    cubes = parts["subspace"] ** 3
    leans = cubes.sum(axis=1) / (np.abs(cubes).sum(axis=1) + 1e-12)
    parts["subspace"] *= (leans * np.resize(parts["spectrum"], singular_vectors))[:, None]
    return parts


def _parts(
    vectors: np.ndarray,
    trust: np.ndarray | None,
    weights: np.ndarray | None,
    singular_vectors: int,
    *,
    noise: float,
) -> dict[Moment, np.ndarray]:
    vectors = np.asarray(vectors, np.float64)
    if not len(vectors):
        vectors, trust, weights = np.zeros((1, vectors.shape[1])), None, None
    shares = np.ones(len(vectors)) if trust is None else np.asarray(trust, np.float64) + 1e-30
    shares /= shares.sum()
    mean = shares @ vectors
    centred = vectors - mean
    variance, floor = shares @ np.square(centred), noise * (mean @ mean)
    varies = variance > np.square(_NO_SPREAD * mean)
    centred *= varies
    standard = centred / np.sqrt(np.where(varies, variance + floor, 1))
    squared = np.square(standard)
    scales = np.sqrt(shares) if weights is None else np.asarray(weights)
    subspace, energy = _subspace(centred * scales[:, None], singular_vectors)
    parts: dict[Moment, np.ndarray] = {
        "mean": normalised(mean),
        "subspace": subspace,
        "skewness": shares @ (squared * standard),
        "kurtosis": shares @ np.square(squared),
        "spectrum": energy / (energy.sum() + floor or 1),
    }
    return {name: part.astype(np.float32) for name, part in parts.items()}


def _subspace(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Singular vectors and squared singular values, from the smaller of the two Gram matrices."""
    size = rows.shape[1]
    few_rows = len(rows) < size
    energy, directions = np.linalg.eigh(rows @ rows.T if few_rows else rows.T @ rows)
    rank = int((energy > energy[-1] * _NO_SPREAD**2).sum())
    energy, directions = energy[::-1][:rank], directions.T[::-1][: min(rank, count)]
    if few_rows:
        directions = directions @ rows / np.sqrt(energy[: len(directions), None])
    # Rounded, so that rounding error does not choose between entries of equal size.
    largest = np.abs(directions).round(9).argmax(axis=1, keepdims=True)
    subspace = np.zeros((count, size))
    subspace[: len(directions)] = directions * np.sign(np.take_along_axis(directions, largest, 1))
    return subspace, np.pad(energy, (0, size - rank))
