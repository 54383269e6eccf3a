"""The camera's own motion: a homography fitted to the flow at well-textured points."""

import math

import numpy as np

from kinesight_worker.trajectories.compiled import Real, kernel
from kinesight_worker.trajectories.corners import CORNER_QUALITY, corner_strengths
from kinesight_worker.trajectories.scales import FLOW_STRIDE

FEWEST_MATCHES = 50
FEWEST_INLIERS = 25
INLIER_PIXELS = 1.0
_GRID_POINTS = 800
_REFITS = 2
# Fixed draws make RANSAC a pure function of its matches.
_DRAWS = np.random.default_rng(0).random((48, 3))


def fit_camera(
    grey: np.ndarray, flow: np.ndarray, person_boxes: np.ndarray | None = None
) -> np.ndarray:
    """The 3 x 3 homography between full-size pixels; the identity if too few points agree.

    `grey` (h, w) and `flow` (2, h, w) have the flow's size. Boxes are xyxy fractions.
    """
    height, width = grey.shape
    cell = max(5, round(math.sqrt(grey.size / _GRID_POINTS)))
    boxes = np.array([] if person_boxes is None else person_boxes, np.float64).reshape(-1, 4)
    return _fit(_matches(corner_strengths(grey, 0, width, height, cell), cell, flow, boxes), _DRAWS)


@kernel
def camera_shift(camera: np.ndarray, x: Real, y: Real) -> tuple[Real, Real]:
    depth = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2]
    inverse = np.float32(1) / max(depth, np.float32(0.1))  # A poor fit must not divide by zero.
    return (
        (camera[0, 0] * x + camera[0, 1] * y + camera[0, 2]) * inverse - x,
        (camera[1, 0] * x + camera[1, 1] * y + camera[1, 2]) * inverse - y,
    )


@kernel
def without_camera(flow: np.ndarray, camera: np.ndarray) -> np.ndarray:
    rest = np.empty_like(flow)
    for y in range(flow.shape[1]):
        for x in range(flow.shape[2]):
            dx, dy = camera_shift(camera, np.float32(x * FLOW_STRIDE), np.float32(y * FLOW_STRIDE))
            rest[0, y, x] = flow[0, y, x] - dx
            rest[1, y, x] = flow[1, y, x] - dy
    return rest


@kernel
def _matches(strengths: np.ndarray, cell: int, flow: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(4, N): x, y and the flow there, for the corners that lie outside the boxes."""
    matches = np.empty((4, strengths.size), np.float32)
    strongest = 0.0
    for strength in strengths.flat:
        strongest = max(strongest, strength)
    count = 0
    for row in range(strengths.shape[0]):
        for column in range(strengths.shape[1]):
            x, y = column * cell + cell // 2, row * cell + cell // 2
            across, down = (x + 0.5) / flow.shape[2], (y + 0.5) / flow.shape[1]
            usable = strengths[row, column] > CORNER_QUALITY * strongest
            for box in boxes:
                if box[0] <= across <= box[2] and box[1] <= down <= box[3]:
                    usable = False
            if usable:
                matches[0, count], matches[1, count] = x * FLOW_STRIDE, y * FLOW_STRIDE
                matches[2, count], matches[3, count] = flow[0, y, x], flow[1, y, x]
                count += 1
    return matches[:, :count].copy()


@kernel
def _fit(matches: np.ndarray, draws: np.ndarray) -> np.ndarray:
    if matches.shape[1] <= FEWEST_MATCHES:
        return np.eye(3)
    camera = _best_affine(matches, draws)
    for _ in range(_REFITS):
        normal, inliers = _normal_equations(matches, camera)
        if inliers <= FEWEST_INLIERS:
            return np.eye(3)
        # Gauss-Jordan elimination: numba's own solver needs scipy, and numpy's is slow to call.
        for pivot in range(8):
            for line in range(8):
                factor = normal[line, pivot] / normal[pivot, pivot] if line != pivot else 0.0
                for column in range(9):
                    normal[line, column] -= factor * normal[pivot, column]
        for i in range(8):
            camera[i // 3, i % 3] += normal[i, 8] / normal[i, i]
    return camera


@kernel
def _best_affine(matches: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """RANSAC over triples of matches, scored by the squared error cut off at the inlier limit."""
    x, y, u, v = matches[0], matches[1], matches[2], matches[3]
    best = np.eye(3)
    lowest = float(len(x))
    for draw in draws:
        a, b, c = int(draw[0] * len(x)), int(draw[1] * len(x)), int(draw[2] * len(x))
        bx, by, cx, cy = x[b] - x[a], y[b] - y[a], x[c] - x[a], y[c] - y[a]
        area = bx * cy - by * cx
        if area == 0:
            continue
        bu, bv, cu, cv = u[b] - u[a], v[b] - v[a], u[c] - u[a], v[c] - v[a]
        ux, uy = (bu * cy - cu * by) / area, (cu * bx - bu * cx) / area
        vx, vy = (bv * cy - cv * by) / area, (cv * bx - bv * cx) / area
        u0, v0 = u[a] - ux * x[a] - uy * y[a], v[a] - vx * x[a] - vy * y[a]
        cost = np.float32(0)
        for i in range(len(x)):
            du, dv = u0 + ux * x[i] + uy * y[i] - u[i], v0 + vx * x[i] + vy * y[i] - v[i]
            cost += min(du * du + dv * dv, np.float32(INLIER_PIXELS**2))
        if cost < lowest:
            lowest = float(cost)
            best[0, 0], best[0, 1], best[0, 2] = 1 + ux, uy, u0
            best[1, 0], best[1, 1], best[1, 2] = vx, 1 + vy, v0
    return best


@kernel
def _normal_equations(matches: np.ndarray, camera: np.ndarray) -> tuple[np.ndarray, int]:
    """A Gauss-Newton step on the inliers: [J e]ᵀ[J e] of shape (9, 9), and their number."""
    terms = np.zeros((9, 2 * matches.shape[1]))
    used = 0
    for i in range(matches.shape[1]):
        x, y = matches[0, i], matches[1, i]
        dx, dy = camera_shift(camera, x, y)
        error_x, error_y = matches[2, i] - dx, matches[3, i] - dy
        if error_x * error_x + error_y * error_y <= INLIER_PIXELS**2:
            for first, moved, error in ((0, x + dx, error_x), (3, y + dy, error_y)):
                terms[first, used], terms[first + 1, used], terms[first + 2, used] = x, y, 1
                terms[6, used], terms[7, used], terms[8, used] = -x * moved, -y * moved, error
                used += 1
    normal = np.empty((9, 9))
    for a in range(9):
        for b in range(a + 1):
            total = 0.0
            for i in range(used):
                total += terms[a, i] * terms[b, i]
            normal[a, b] = normal[b, a] = total
        normal[a, a] *= 1 + 1e-6  # Damped, so that inliers along one line still have a solution.
    return normal, used // 2
