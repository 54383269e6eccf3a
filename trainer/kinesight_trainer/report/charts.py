"""The geometry of line charts. Places are percentages, so text keeps its size on any screen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_MOST_POINTS = 200
_MOST_TICKS = 5


@dataclass(frozen=True)
class LineChart:
    """`lines` are SVG `points` in a square of 100. Ticks are pairs of a place and a text."""

    lines: dict[str, str]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def line_chart(series: Mapping[str, Sequence[float]], xs: Sequence[float] = ()) -> LineChart:
    """Without `xs`, the values are those of steps 1, 2, 3 and on."""
    curves = {}
    for name, values in series.items():
        points = np.column_stack([xs or np.arange(1, len(values) + 1), values])
        points = points[np.isfinite(points).all(axis=1)]
        curves[name] = points[:: max(1, math.ceil(len(points) / _MOST_POINTS))]
    every = np.concatenate([*curves.values()])
    if not len(every):
        return LineChart({}, [], [])
    x_ticks, y_ticks = _ticks(every[:, 0], least_step=1), _ticks(every[:, 1], least_step=1e-4)
    corner, far = np.array([x_ticks[0], y_ticks[-1]]), np.array([x_ticks[-1], y_ticks[0]])
    lines = {
        name: " ".join(f"{x:.1f},{y:.1f}" for x, y in 100 * (points - corner) / (far - corner))
        for name, points in curves.items()
    }
    return LineChart(lines, _placed(x_ticks), _placed(y_ticks[::-1]))


def _ticks(values: np.ndarray, least_step: float) -> np.ndarray:
    """Two or more round numbers that enclose the values."""
    rough = max(least_step, np.ptp(values) / (_MOST_TICKS - 1))
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(values.min() / step)
    return step * np.arange(first, max(first + 1, math.ceil(values.max() / step)) + 1)


def _placed(ticks: np.ndarray) -> list[tuple[float, str]]:
    places = np.linspace(0, 100, len(ticks)).round(1).tolist()
    return [(place, f"{tick:.12g}") for place, tick in zip(places, ticks, strict=True)]
