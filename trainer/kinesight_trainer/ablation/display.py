"""An ablation as text, and as a plot."""

from typing import Any, BinaryIO

from kinesight_trainer.ablation.tables import Ablation, Table

_COLUMNS = 3
# A panel's title and axis take the room of this many rows.
_PANEL_EXTRA_ROWS = 3
_ROW_INCHES = 0.27


def as_text(ablation: Ablation) -> str:
    width = max(len(name) for table in ablation.tables.values() for name in table) + 2
    lines = [_caption(ablation)]
    for title, table in ablation.tables.items():
        lines += ["", title]
        lines += [
            f"  {name:{width}}{100 * each.mean:5.1f} +- {100 * each.standard_deviation:.1f}"
            for name, each in table.items()
        ]
    return "\n".join(lines)


def draw(ablation: Ablation, file: BinaryIO, picture_format: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns: list[dict[str, Table]] = [{} for _ in range(min(_COLUMNS, len(ablation.tables)))]
    for title, table in ablation.tables.items():
        min(columns, key=_height)[title] = table
    height = max(map(_height, columns))
    # Teachers' names come from users, and are not formulas.
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure((5.2 * len(columns), _ROW_INCHES * height + 0.6), layout="constrained")
        figure.suptitle(_caption(ablation), fontsize=11)
        for part, column in zip(
            figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True
        ):
            rows = [*map(len, column.values()), height - _height(column) + 0.01]
            grid = part.add_gridspec(len(rows), height_ratios=rows)
            for at, (title, table) in enumerate(column.items()):
                _draw_table(part.add_subplot(grid[at]), title, table)
        figure.savefig(file, format=picture_format, dpi=110)


def _draw_table(axes: Any, title: str, table: Table) -> None:
    means = [100 * each.mean for each in table.values()]
    spreads = [100 * each.standard_deviation for each in table.values()]
    axes.barh(list(table), means, 0.7, xerr=spreads, color="#7da7d9", ecolor="#333333", capsize=2)
    for row, mean in enumerate(means):
        axes.text(1.02, row, f"{mean:.1f}", va="center", transform=axes.get_yaxis_transform())
    axes.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5), axisbelow=True)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.grid(axis="x", color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)


def _height(column: dict[str, Table]) -> int:
    return sum(len(table) + _PANEL_EXTRA_ROWS for table in column.values())


def _caption(ablation: Ablation) -> str:
    return (
        f"{ablation.measure} in %, with its standard deviation over {ablation.folds} folds by "
        f"group: {ablation.clips} clips of {ablation.classes} classes."
        + (
            ""
            if ablation.measure == "mAP"
            else f" One answer for all scores {100 / ablation.classes:.1f}."
        )
    )
