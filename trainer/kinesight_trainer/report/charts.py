"""Charts as SVG pictures, each at a `data:` address."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

# A grey that reads on the light and on the dark page.
_GREY = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
# Users' labels stay text, which the browser draws in its own fonts.
_STYLE: Any = dict.fromkeys(_GREY, "#78909c") | {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "text.parse_math": False,
}


def line_chart(series: Mapping[str, Sequence[float]], x_title: str, xs: Sequence[float]) -> str:
    """Without `xs`, the values are those of steps 1, 2, 3 and on."""

    def draw(axes: Axes) -> None:
        for name, values in series.items():
            axes.plot(xs or range(1, len(values) + 1), values, ".-", markersize=3, label=name)
        peaks = [max(values) for values in series.values()]
        if max(peaks) > 30 * min(peaks) > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlabel(x_title)
        axes.legend(frameon=False)

    return _picture(draw, (4, 2.8))


def trade_off_chart(lines: Mapping[str, Sequence[tuple[float, float, float]]]) -> str:
    """Each line has a threshold, its false alarms an hour and its recall at each point."""

    def draw(axes: Axes) -> None:
        for name, points in lines.items():
            _, alarms, recalls = zip(*points, strict=True)
            shown = "".join(each for each in name[:24] if each.isprintable())
            axes.plot(alarms, recalls, ".-", label=shown, linewidth=3 if name == "all" else 1)
        axes.set(xlabel="false alarms an hour", ylabel="recall", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, fontsize="small", loc="lower right")

    return _picture(draw, (5, 4))


def _picture(draw: Callable[[Axes], None], inches: tuple[float, float]) -> str:
    # A label in a script that matplotlib's font lacks is only measured wrongly.
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure, svg = Figure(inches, layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
