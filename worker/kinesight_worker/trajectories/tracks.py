"""Seeding, moving and judging tracks.

`points` is (16, N, 2) and `shifts`, the compensated steps, is (15, N, 2), both in full-size
pixels. `levels` (N,) holds each track's scale, or LOST once it has left the frame.
"""

import numpy as np

from kinesight_worker.trajectories import row
from kinesight_worker.trajectories.camera import camera_shift
from kinesight_worker.trajectories.compiled import kernel
from kinesight_worker.trajectories.corners import CORNER_QUALITY, corner_strengths
from kinesight_worker.trajectories.row import TRACK_STEPS
from kinesight_worker.trajectories.scales import FLOW_STRIDE

LOST = -1
SEED_CELL = 5

# The limits of a plausible track, in full-size pixels.
LEAST_SPREAD = 3**0.5
MOST_SPREAD = 50.0
JUMP_PIXELS, JUMP_SHARE = 20.0, 0.7
LEAST_OWN_STEP = 1.0


@kernel
def mark_taken(
    taken: np.ndarray, points: np.ndarray, levels: np.ndarray, factors: np.ndarray
) -> None:
    """Marks the cells of `taken` (scales, rows, columns) that hold one of `points` (N, 2)."""
    for i in range(len(levels)):
        if levels[i] != LOST:
            per_pixel = 1 / (factors[levels[i]] * SEED_CELL)
            taken[levels[i], int(points[i, 1] * per_pixel), int(points[i, 0] * per_pixel)] = True


@kernel
def seed(
    greys: np.ndarray, taken: np.ndarray, table: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points (N, 2) and levels of new tracks: one in each free cell with a corner."""
    points = np.empty((2 * taken[0].size, 2), np.float32)  # Each scale has half the last's cells.
    levels = np.empty(len(points), np.int8)
    count = 0
    for level in range(len(table)):
        width, height, top = table[level, 0], table[level, 1], table[level, 2]
        strengths = corner_strengths(greys, top, width, height, SEED_CELL)
        strongest = 0.0
        for strength in strengths.flat:
            strongest = max(strongest, strength)
        for y in range(strengths.shape[0]):
            for x in range(strengths.shape[1]):
                if strengths[y, x] > CORNER_QUALITY * strongest and not taken[level, y, x]:
                    points[count, 0] = (x * SEED_CELL + SEED_CELL // 2) * factors[level]
                    points[count, 1] = (y * SEED_CELL + SEED_CELL // 2) * factors[level]
                    levels[count] = level
                    count += 1
    return points[:count], levels[:count]


@kernel
def move(
    points: np.ndarray,
    shifts: np.ndarray,
    levels: np.ndarray,
    age: int,
    steps: int,
    flows: np.ndarray,
    flow_scale: float,
    camera: np.ndarray,
    table: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Takes tracks of `age` steps to the next frame, in `steps` equal steps."""
    share = np.float32(1 / steps)
    for i in range(len(levels)):
        level = levels[i]
        if level == LOST:
            continue
        x, y = points[age, i, 0], points[age, i, 1]
        per_pixel = np.float32(1 / FLOW_STRIDE) / factors[level]
        column = min(int(x * per_pixel + 0.25), table[level, 0] // FLOW_STRIDE - 1)
        line = min(int(y * per_pixel + 0.25), table[level, 1] // FLOW_STRIDE - 1)
        line += table[level, 2] // FLOW_STRIDE
        own_x, own_y = flows[0, line, column], flows[1, line, column]
        camera_x, camera_y = camera_shift(camera, x, y)
        for step in range(age, min(age + steps, TRACK_STEPS)):
            x += (own_x + camera_x) * share
            y += (own_y + camera_y) * share
            points[step + 1, i, 0], points[step + 1, i, 1] = x, y
            shifts[step, i, 0], shifts[step, i, 1] = own_x * flow_scale, own_y * flow_scale
        if not (0 < x < table[0, 0] and 0 < y < table[0, 1]):
            levels[i] = LOST


@kernel
def survivors(points: np.ndarray, shifts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Indices of the finished tracks that are not static, wild, jumping or the camera's doing."""
    kept = np.empty(len(levels), np.int64)
    count = 0
    for i in range(len(levels)):
        if levels[i] == LOST:
            continue
        own = np.float32(0)
        for step in range(TRACK_STEPS):
            own = max(own, shifts[step, i, 0] ** 2 + shifts[step, i, 1] ** 2)
        if own <= LEAST_OWN_STEP**2:
            continue
        spread = max(_mean_and_spread(points, i, 0)[1], _mean_and_spread(points, i, 1)[1])
        length, longest = _length_and_longest_step(points, i)
        jumps = longest > JUMP_PIXELS and longest > JUMP_SHARE * length
        if LEAST_SPREAD <= spread <= MOST_SPREAD and not jumps:
            kept[count] = i
            count += 1
    return kept[:count]


@kernel
def start_rows(points: np.ndarray, shifts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Rows for the chosen tracks, with the columns that follow from their shape filled in."""
    rows = np.zeros((len(chosen), row.ROW_LENGTH), np.float32)
    for r, i in enumerate(chosen):
        rows[r, row.MEAN_X], rows[r, row.SPREAD_X] = _mean_and_spread(points, i, 0)
        rows[r, row.MEAN_Y], rows[r, row.SPREAD_Y] = _mean_and_spread(points, i, 1)
        rows[r, row.PATH_LENGTH] = _length_and_longest_step(points, i)[0]
        own_length = np.float32(0)
        for step in range(TRACK_STEPS):
            own_length += np.sqrt(shifts[step, i, 0] ** 2 + shifts[step, i, 1] ** 2)
        for step in range(TRACK_STEPS):
            rows[r, row.STEPS + 2 * step] = shifts[step, i, 0] / own_length
            rows[r, row.STEPS + 2 * step + 1] = shifts[step, i, 1] / own_length
    return rows


@kernel
def _mean_and_spread(points: np.ndarray, i: int, axis: int) -> tuple[float, float]:
    total = squares = 0.0
    for step in range(TRACK_STEPS + 1):
        value = np.float64(points[step, i, axis])
        total += value
        squares += value * value
    mean = total / (TRACK_STEPS + 1)
    return mean, np.sqrt(max(squares / (TRACK_STEPS + 1) - mean * mean, 0.0))


@kernel
def _length_and_longest_step(points: np.ndarray, i: int) -> tuple[float, float]:
    length = longest = 0.0
    for step in range(TRACK_STEPS):
        dx = points[step + 1, i, 0] - points[step, i, 0]
        dy = points[step + 1, i, 1] - points[step, i, 1]
        distance = np.sqrt(dx * dx + dy * dy)
        length += distance
        longest = max(longest, distance)
    return length, longest
