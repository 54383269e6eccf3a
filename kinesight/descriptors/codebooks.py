"""Encoding a clip's trajectories with codebooks that were fitted on training clips."""

import numpy as np

from kinesight.descriptors.blocks import normalised


def project(rows: np.ndarray, mean: np.ndarray, components: np.ndarray) -> np.ndarray:
    """PCA: (N, d) to (N, k), for a `mean` (d,) and `components` (k, d)."""
    return (np.asarray(rows, np.float32) - mean) @ components.T


def fisher_vectors(
    rows: np.ndarray,
    priors: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """FV1 and FV2 of `rows` (N, d), each (K d,) and of unit length, or zeros when N is 0.

    The diagonal mixture has `priors` (K,), and `means` and standard `deviations` (K, d).
    """
    rows, priors, means, deviations = (
        np.asarray(array, np.float32) for array in (rows, priors, means, deviations)
    )
    squares, precisions = np.square(rows), deviations**-2
    constants = np.log(priors) - (np.log(deviations) + np.square(means) * precisions / 2).sum(1)
    log_joint = rows @ (means * precisions).T - squares @ precisions.T / 2 + constants
    log_odds = log_joint - log_joint.max(axis=1, keepdims=True)
    # Posteriors too small to matter would be subnormal numbers, which multiply very slowly.
    posteriors = np.exp(np.maximum(log_odds, -40))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    if weights is not None:
        posteriors *= weights[:, None]
    mass, sums = posteriors.sum(axis=0)[:, None], posteriors.T @ rows
    first = (sums - mass * means) / deviations
    second = (posteriors.T @ squares - 2 * means * sums + mass * means**2) * precisions - mass
    scale = np.sqrt(priors)[:, None]
    return normalised((first / scale).ravel()), normalised((second / scale).ravel())


def bag_of_words(
    rows: np.ndarray, centres: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """(K,): the share of `rows` (N, d) nearest to each of the `centres` (K, d)."""
    closeness = np.asarray(rows, np.float32) @ centres.T - np.square(centres).sum(axis=1) / 2
    histogram = np.bincount(closeness.argmax(axis=1), weights, len(centres))
    return normalised(histogram.astype(np.float32), order=1)
