"""HOG, HOF and MBH of one frame, computed only where a surviving track passes.

`strips[y, x]` holds the 33 bins of the four blocks from block (x, y) rightwards, so a cell of a
patch is the sum of four strips. Offsets are unsigned because numba's handling of negative indices
otherwise keeps the loops from being vectorised.
"""

import numpy as np
from numpy import float32, uint64

from kinesight_worker.trajectories import row
from kinesight_worker.trajectories.compiled import Real, kernel
from kinesight_worker.trajectories.scales import BLOCK, FLOW_STRIDE, PATCH, Scales

BINS = 33
_HOG, _MBH_X, _MBH_Y, _HOF = 0, 8, 16, 24
_STILL_BIN, _STILL_PIXELS = 8, 0.4
_FLOOR = 0.05
_PATCH_BLOCKS = PATCH // BLOCK
_CELL_BLOCKS = _PATCH_BLOCKS // 2
_STEPS_PER_PERIOD = 5


class Histograms:
    """Describes tracks one frame at a time: `want` their points, `compute`, then `add_to` rows."""

    def __init__(self, scales: Scales) -> None:
        self._scales = scales
        self._strips = np.zeros((scales.height // BLOCK, scales.width // BLOCK, BINS), np.float32)
        self._wanted = np.zeros(self._strips.shape[:2], np.bool_)

    def want(self, points: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Returns each point's patch, as the (y, x) of its first block."""
        return _place_patches(
            points, levels, self._scales.table, self._scales.factors, self._wanted
        )

    def compute(self, greys: np.ndarray, flows: np.ndarray, flow_scale: float) -> None:
        table, factors = self._scales.table, self._scales.factors
        _fill_strips(self._strips, self._wanted, greys, flows, flow_scale, table, factors)
        self._wanted.fill(False)

    def add_to(self, rows: np.ndarray, patches: np.ndarray, steps: range) -> None:
        """Adds the patches' histograms to `rows`, as those of the given steps of each track."""
        _add_patches(rows, patches, self._strips, steps.start, steps.stop)


@kernel
def _place_patches(
    points: np.ndarray,
    levels: np.ndarray,
    table: np.ndarray,
    factors: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    patches = np.empty((len(levels), 2), np.int64)
    for i, level in enumerate(levels):
        per_pixel = 1 / (factors[level] * BLOCK)
        x = int(points[i, 0] * per_pixel + 0.5) - _CELL_BLOCKS
        y = int(points[i, 1] * per_pixel + 0.5) - _CELL_BLOCKS
        x = min(max(x, 0), table[level, 0] // BLOCK - _PATCH_BLOCKS)
        y = min(max(y, 0), table[level, 1] // BLOCK - _PATCH_BLOCKS) + table[level, 2] // BLOCK
        patches[i, 0], patches[i, 1] = y, x
        for down in range(_PATCH_BLOCKS):
            for across in range(_PATCH_BLOCKS):
                wanted[uint64(y + down), uint64(x + across)] = True
    return patches


@kernel
def _fill_strips(
    strips: np.ndarray,
    wanted: np.ndarray,
    greys: np.ndarray,
    flows: np.ndarray,
    flow_scale: float,
    table: np.ndarray,
    factors: np.ndarray,
) -> None:
    blocks = np.empty(strips.shape[1] * BINS, np.float32)
    work = np.empty((4, greys.shape[1] * BLOCK), np.float32)
    for level in range(len(table)):
        width, height, top = table[level, 0], table[level, 1], table[level, 2]
        for y in range(top // BLOCK, (top + height) // BLOCK):
            stop = 0
            while stop < width // BLOCK:
                start = stop
                while stop < width // BLOCK and wanted[y, stop]:
                    stop += 1
                if stop > start:
                    run = (y, start, stop)
                    gain = flow_scale / factors[level]
                    _fill_blocks(blocks, work, greys, flows, gain, run, (width, height, top))
                    _sum_across(strips[y].reshape(-1)[start * BINS :], blocks, stop - start)
                stop += 1


@kernel
def _fill_blocks(
    blocks: np.ndarray,
    work: np.ndarray,
    greys: np.ndarray,
    flows: np.ndarray,
    gain: float,
    run: tuple[int, int, int],
    place: tuple[int, int, int],
) -> None:
    """Histograms of a run of blocks. `gain` turns flow into this scale's pixels per step."""
    y, start, stop = run
    count, side = stop - start, BLOCK // FLOW_STRIDE
    for i in range(count * BINS):
        blocks[i] = 0
    _gradients(work, greys, BLOCK, run, place)
    _vote(blocks, work, count, BLOCK, _HOG, 1.0, -1.0, 1.0)

    # A flow sample stands for several pixels, and its neighbours are that much further away.
    area = float(FLOW_STRIDE**2)
    flow_place = (place[0] // FLOW_STRIDE, place[1] // FLOW_STRIDE, place[2] // FLOW_STRIDE)
    for component, first_bin in ((0, _MBH_X), (1, _MBH_Y)):
        _gradients(work, flows[component], side, run, flow_place)
        _vote(blocks, work, count, side, first_bin, gain / FLOW_STRIDE, -1.0, area)
    for component in range(2):
        for line in range(side):
            source = flows[component, y * side + line, start * side :]
            target = work[component, line * count * side :]
            for i in range(count * side):
                target[i] = source[i]
    _vote(blocks, work, count, side, _HOF, gain, _STILL_PIXELS, area)


@kernel
def _gradients(
    work: np.ndarray,
    image: np.ndarray,
    side: int,
    run: tuple[int, int, int],
    place: tuple[int, int, int],
) -> None:
    """Puts the [-1, 0, 1] gradients of a run of blocks, line after line, in `work[:2]`."""
    block_y, start, stop = run
    width, height, top = place
    left, right = start * side, stop * side
    inner_left, inner_right = max(left, 1), min(right, width - 1)
    for line in range(side):
        y = block_y * side + line
        reach = 1 if top < y < top + height - 1 else 0
        dx, dy = work[0, line * (right - left) :], work[1, line * (right - left) :]
        above, below = image[y - reach, left:], image[y + reach, left:]
        for i in range(right - left):
            dy[i] = float32(below[i]) - float32(above[i])
        dx[0] = dx[right - left - 1] = 0
        inner, here = dx[inner_left - left :], image[y, inner_left - 1 :]
        for i in range(inner_right - inner_left):
            inner[i] = float32(here[i + 2]) - float32(here[i])


@kernel
def _vote(
    blocks: np.ndarray,
    work: np.ndarray,
    count: int,
    side: int,
    first_bin: int,
    gain: float,
    still: float,
    area: float,
) -> None:
    """Splits each vector of `work[:2]` between two orientation bins of its block."""
    xs, ys, lower, upper = work[0], work[1], work[2].view(np.uint32), work[3].view(np.uint32)
    for i in range(count * side * side):
        x, y = xs[i], ys[i]
        length = np.sqrt(x * x + y * y) * float32(gain)
        angle = _eighths_of_turn(x, y)
        whole = np.int32(angle)
        share = angle - float32(whole)
        moving = length > float32(still)
        ys[i] = length * share * float32(area) if moving else float32(0)
        xs[i] = length * (float32(1) - share) * float32(area) if moving else float32(area)
        lower[i] = whole & 7 if moving else _STILL_BIN
        upper[i] = (whole + 1) & 7
    # Successive votes go to different blocks, so that none waits for the one before.
    for line in range(side):
        for offset in range(side):
            at, first = uint64(line * count * side + offset), uint64(first_bin)
            for _ in range(count):
                blocks[first + lower[at]] += xs[at]
                blocks[first + upper[at]] += ys[at]
                at += uint64(side)
                first += uint64(BINS)


@kernel
def _eighths_of_turn(x: float, y: float) -> Real:
    """atan2(y, x) in [0, 8], to a tenth of a degree."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + float32(1e-20))
    angle = ratio + ratio * (float32(1) - ratio) * (float32(0.3116) + float32(0.0844) * ratio)
    angle = float32(2) - angle if abs(y) > abs(x) else angle
    angle = float32(4) - angle if x < 0 else angle
    return float32(8) - angle if y < 0 else angle


@kernel
def _sum_across(strips: np.ndarray, blocks: np.ndarray, count: int) -> None:
    for i in range((count - _CELL_BLOCKS + 1) * BINS):
        strips[i] = blocks[i] + blocks[i + BINS] + blocks[i + 2 * BINS] + blocks[i + 3 * BINS]


@kernel
def _add_patches(
    rows: np.ndarray, patches: np.ndarray, strips: np.ndarray, first_step: int, stop_step: int
) -> None:
    flat, line = strips.reshape(-1), uint64(strips.shape[1] * BINS)
    cells = np.empty(4 * BINS, np.float32)
    for i in range(len(rows)):
        for cell in range(4):
            y, x = patches[i, 0] + cell % 2 * _CELL_BLOCKS, patches[i, 1] + cell // 2 * _CELL_BLOCKS
            first = uint64(y) * line + uint64(x * BINS)
            for b in range(BINS):
                at = first + uint64(b)
                near = flat[at] + flat[at + line]
                far = flat[at + line + line] + flat[at + line + line + line]
                cells[cell * BINS + b] = near + far + float32(_FLOOR)
        step = first_step
        while step < stop_step:
            period = step // _STEPS_PER_PERIOD
            steps = min(stop_step, (period + 1) * _STEPS_PER_PERIOD) - step
            weight = float32(steps / _STEPS_PER_PERIOD)
            _add_roots(rows, i, row.HOG + period * 32, cells, _HOG, 8, weight)
            _add_roots(rows, i, row.HOF + period * 36, cells, _HOF, 9, weight)
            _add_roots(rows, i, row.MBH_X + period * 32, cells, _MBH_X, 8, weight)
            _add_roots(rows, i, row.MBH_Y + period * 32, cells, _MBH_Y, 8, weight)
            step += steps


@kernel
def _add_roots(
    rows: np.ndarray, i: int, column: int, cells: np.ndarray, first: int, bins: int, weight: Real
) -> None:
    total = float32(0)
    for cell in range(4):
        for b in range(bins):
            total += cells[uint64(cell * BINS + first + b)]
    weight /= np.sqrt(total)
    for cell in range(4):
        for b in range(bins):
            root = np.sqrt(cells[uint64(cell * BINS + first + b)])
            rows[i, uint64(column + cell * bins + b)] += weight * root
