"""Dense optical flow: Lucas-Kanade from coarse to fine, borrowing from neighbours in between.

Windows are compared about their mean brightness, so flicker and fades are not taken for motion.
Flows here are (2, h, w) in the pixels of the image that they belong to.
"""

import numpy as np
from numpy import float32, uint64

from kinesight_worker.trajectories.compiled import kernel
from kinesight_worker.trajectories.filters import double, gradients, halve, product, smooth

SMALLEST_SIDE = 12  # Of the coarsest image.
_COARSE_ITERATIONS = 3
_DAMPING = 0.25  # A squared gradient: windows with less texture keep the coarser flow.
_NEIGHBOUR_PIXELS = 5  # Just outside the window.


def dense_flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The flow between two float32 images, whose sides are `SMALLEST_SIDE` or more."""
    pyramid = [(before, after)]
    while min(before.shape) >= 2 * SMALLEST_SIDE:
        before, after = halve(before), halve(after)
        pyramid.append((before, after))
    flow = np.zeros((2, before.shape[0] // 2, before.shape[1] // 2), np.float32)
    for before, after in reversed(pyramid[1:]):
        flow = _borrow_better(before, after, _refine(before, after, flow, _COARSE_ITERATIONS))
    return _refine(*pyramid[0], flow, 1)


@kernel
def _refine(
    before: np.ndarray, after: np.ndarray, coarse: np.ndarray, iterations: int
) -> np.ndarray:
    """Improves the flow of the half-size images. It is solved in windows at every second pixel."""
    dx, dy = gradients(before)
    mean_x, mean_y = _window_mean(dx), _window_mean(dy)
    xx = _covariance(dx, mean_x, dx, mean_x)
    xy = _covariance(dx, mean_x, dy, mean_y)
    yy = _covariance(dy, mean_y, dy, mean_y)
    u, v = coarse[0].copy(), coarse[1].copy()
    flow = np.empty((2, *before.shape), np.float32)
    for iteration in range(iterations):
        if iteration:
            u, v = smooth(u), smooth(v)
        double(u, 2.0, flow[0])
        double(v, 2.0, flow[1])
        # What each pixel's gradient times its flow should be, linearised about the flow so far.
        target = _mismatch(before, after, flow, 0.0)
        for y in range(before.shape[0]):
            for x in range(before.shape[1]):
                target[y, x] += dx[y, x] * flow[0, y, x] + dy[y, x] * flow[1, y, x]
        mean = _window_mean(target)
        xt, yt = _covariance(dx, mean_x, target, mean), _covariance(dy, mean_y, target, mean)
        damping = float32(_DAMPING)
        for y in range(u.shape[0]):
            for x in range(u.shape[1]):
                a, b, c = xx[y, x] + damping, xy[y, x], yy[y, x] + damping
                p = xt[y, x] * float32(0.5) + damping * u[y, x]
                q = yt[y, x] * float32(0.5) + damping * v[y, x]
                inverse = float32(1) / (a * c - b * b)
                u[y, x], v[y, x] = (c * p - b * q) * inverse, (a * q - b * p) * inverse
    double(u, 2.0, flow[0])
    double(v, 2.0, flow[1])
    return flow


@kernel
def _borrow_better(before: np.ndarray, after: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Gives each pixel whichever fits best: its own flow, none, or that of one of four neighbours.

    Without this, a limb's motion bleeds into the background and fast motion is lost.
    """
    best, lowest = flow.copy(), _misfit(before, after, flow)
    other = np.zeros_like(flow)
    for right, down in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)):
        if right or down:
            _shift(flow, right * _NEIGHBOUR_PIXELS, down * _NEIGHBOUR_PIXELS, other)
        misfit = _misfit(before, after, other)
        for y in range(before.shape[0]):
            for x in range(before.shape[1]):
                own_x, own_y = best[0, y, x], best[1, y, x]
                new_x, new_y = other[0, y, x], other[1, y, x]
                better = misfit[y, x] < lowest[y, x]
                best[0, y, x] = new_x if better else own_x
                best[1, y, x] = new_y if better else own_y
                lowest[y, x] = min(misfit[y, x], lowest[y, x])
    return best


@kernel
def _shift(flow: np.ndarray, right: int, down: int, shifted: np.ndarray) -> None:
    _, height, width = flow.shape
    for component in range(2):
        for y in range(height):
            line = flow[component, min(max(y + down, 0), height - 1)]
            for x in range(width):
                shifted[component, y, x] = line[uint64(min(max(x + right, 0), width - 1))]


@kernel
def _misfit(before: np.ndarray, after: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The variance of the mismatch round each pixel."""
    mismatch = _mismatch(before, after, flow, 1.0)
    mean = smooth(mismatch)
    return _less_product(smooth(product(mismatch, mismatch)), mean, mean)


@kernel
def _mismatch(
    before: np.ndarray, after: np.ndarray, flow: np.ndarray, outside: float
) -> np.ndarray:
    """`before` less `after` at the flow's end, times `outside` where that is past the border."""
    height, width = before.shape
    pixels, mismatch = after.reshape(-1), np.empty_like(before)
    corners, shares = np.empty(width, np.uint32), np.empty((3, width), np.float32)
    for y in range(height):
        for x in range(width):
            end_x, end_y = float32(x) + flow[0, y, x], float32(y) + flow[1, y, x]
            near_x = min(max(end_x, float32(0)), float32(width - 1))
            near_y = min(max(end_y, float32(0)), float32(height - 1))
            left = np.int32(min(near_x, float32(width - 2)))
            top = np.int32(min(near_y, float32(height - 2)))
            corners[x] = top * width + left
            shares[0, x], shares[1, x] = near_x - float32(left), near_y - float32(top)
            inside = abs(near_x - end_x) + abs(near_y - end_y) < float32(0.5)
            shares[2, x] = float32(1) if inside else float32(outside)
        for x in range(width):
            i, j = uint64(corners[x]), uint64(corners[x]) + uint64(width)
            upper = pixels[i] + shares[0, x] * (pixels[i + uint64(1)] - pixels[i])
            lower = pixels[j] + shares[0, x] * (pixels[j + uint64(1)] - pixels[j])
            mismatch[y, x] = shares[2, x] * (before[y, x] - upper - shares[1, x] * (lower - upper))
    return mismatch


@kernel
def _window_mean(image: np.ndarray) -> np.ndarray:
    return smooth(halve(image))


@kernel
def _covariance(a: np.ndarray, mean_a: np.ndarray, b: np.ndarray, mean_b: np.ndarray) -> np.ndarray:
    return _less_product(_window_mean(product(a, b)), mean_a, mean_b)


@kernel
def _less_product(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    for y in range(total.shape[0]):
        for x in range(total.shape[1]):
            total[y, x] -= a[y, x] * b[y, x]
    return total
