"""Line charts as SVG pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# A grey that reads on the light and on the dark page.
_STYLE = dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), "#78909c")


def line_chart(series: Mapping[str, Sequence[float]], x_title: str, xs: Sequence[float]) -> str:
    """A `data:` address. Without `xs`, the values are those of steps 1, 2, 3 and on."""
    style: Any = _STYLE | {"svg.fonttype": "none", "svg.hashsalt": "", "axes.edgecolor": "#78909c"}
    with rc_context(style):
        figure, svg = Figure((4, 2.8), layout="constrained"), io.BytesIO()
        axes = figure.subplots(subplot_kw={"xlabel": x_title})
        for name, values in series.items():
            axes.plot(xs or range(1, len(values) + 1), values, ".-", markersize=3, label=name)
        peaks = [max(values) for values in series.values()]
        if max(peaks) > 30 * min(peaks) > 0:
            axes.set_yscale("log")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
