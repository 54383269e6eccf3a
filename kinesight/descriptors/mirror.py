"""What a trajectory's descriptor would be in the mirrored video."""

import numpy as np


def _histogram_order(first: int, bins: list[int]) -> np.ndarray:
    """Three spans of time, each with two left cells and then two right ones."""
    columns = first + np.arange(3 * 4 * len(bins)).reshape(3, 4, len(bins))
    return columns[:, [2, 3, 0, 1]][..., bins].ravel()


X_REVERSED = [(4 - direction) % 8 for direction in range(8)]
# The flow's x component changes sign too, so of its gradient it is y that is reversed.
Y_REVERSED = [-direction % 8 for direction in range(8)]
_ORDER = np.concatenate(
    [
        np.arange(30),
        _histogram_order(30, X_REVERSED),
        _histogram_order(126, [*X_REVERSED, 8]),
        _histogram_order(234, Y_REVERSED),
        _histogram_order(330, X_REVERSED),
    ]
)


def mirrored_trajectories(descriptors: np.ndarray) -> np.ndarray:
    """(N, 426) with left and right exchanged."""
    mirrored = descriptors[:, _ORDER]
    mirrored[:, 0:30:2] *= -1
    return mirrored
