"""Small image filters for use inside kernels. Borders repeat; sides are 2 or more."""

import numpy as np
from numpy import float32

from kinesight_worker.trajectories.compiled import kernel


@kernel
def halve(image: np.ndarray) -> np.ndarray:
    """(h // 2, w // 2) float32, through the filter [1, 3, 3, 1]."""
    height, width = image.shape
    half = np.empty((height // 2, width // 2), np.float32)
    padded = np.empty(width + 2, np.float32)
    for y in range(height // 2):
        a, b = image[max(2 * y - 1, 0)], image[2 * y]
        c, d = image[2 * y + 1], image[min(2 * y + 2, height - 1)]
        for x in range(width):
            inner = float32(b[x]) + float32(c[x])
            padded[x + 1] = float32(a[x]) + float32(d[x]) + float32(3) * inner
        padded[0], padded[width + 1] = padded[1], padded[width]
        for x in range(width // 2):
            inner = padded[2 * x + 1] + padded[2 * x + 2]
            half[y, x] = (padded[2 * x] + padded[2 * x + 3] + float32(3) * inner) / float32(64)
    return half


@kernel
def smooth(image: np.ndarray) -> np.ndarray:
    """Through the filter [1, 2, 1]."""
    height, width = image.shape
    smoothed = np.empty_like(image)
    padded = np.empty(width + 2, np.float32)
    for y in range(height):
        above, here, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        for x in range(width):
            padded[x + 1] = above[x] + here[x] + here[x] + below[x]
        padded[0], padded[width + 1] = padded[1], padded[width]
        for x in range(width):
            smoothed[y, x] = (padded[x] + float32(2) * padded[x + 1] + padded[x + 2]) / float32(16)
    return smoothed


@kernel
def double(half: np.ndarray, gain: float, image: np.ndarray) -> None:
    """Fills `image` with `half` times `gain`, enlarged bilinearly."""
    height, width = half.shape
    padded = np.empty(width + 2, np.float32)
    for y in range(image.shape[0]):
        near = half[min(y // 2, height - 1)]
        far = half[min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1)]
        for x in range(width):
            padded[x + 1] = (float32(3) * near[x] + far[x]) * float32(gain / 16)
        padded[0], padded[width + 1] = padded[1], padded[width]
        line = image[y]
        for x in range(width):
            line[2 * x] = float32(3) * padded[x + 1] + padded[x]
            line[2 * x + 1] = float32(3) * padded[x + 1] + padded[x + 2]
        line[-1] = float32(4) * padded[width]


@kernel
def gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = image.shape
    dx, dy = np.empty_like(image), np.empty_like(image)
    for y in range(height):
        above, here, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        per_line = float32(0.5 if 0 < y < height - 1 else 1)
        for x in range(width):
            dy[y, x] = (below[x] - above[x]) * per_line
        for x in range(width - 2):
            dx[y, x + 1] = (here[x + 2] - here[x]) * float32(0.5)
        dx[y, 0], dx[y, width - 1] = here[1] - here[0], here[width - 1] - here[width - 2]
    return dx, dy


@kernel
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a * b`, which numba would not vectorise."""
    result = np.empty_like(a)
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            result[y, x] = a[y, x] * b[y, x]
    return result
