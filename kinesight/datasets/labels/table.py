"""Finds the table in a CSV file or a sheet, whatever separates its cells or stands above it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from kinesight.datasets.labels.locate import is_video_name
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.spreadsheets import as_typed
from kinesight.errors import DataError

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 200

Record = dict[str, str]
# A line's number and its cells.
Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    """A sheet, or one way to split a text into cells."""

    file: Path
    lines: Callable[[], Iterable[Line]]
    delimiter: str = ""
    sheet: str = ""


@dataclass(frozen=True)
class Table:
    file: Path
    delimiter: str
    headers: list[str]
    lines: list[Line]
    above: list[Line] = field(default_factory=list)
    sheet: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}[{self.sheet}]" if self.sheet else str(self.file)

    @cached_property
    def columns(self) -> list[str]:
        return column_names(self.headers)

    def read(self, to_rows: Callable[[Record, str], list[Row]]) -> LabelSet:
        """As `read_cells`, with the cells by their columns' names."""
        return self.read_cells(
            lambda cells, origin: to_rows(dict(zip(self.columns, cells, strict=True)), origin)
        )

    def read_cells(self, to_rows: Callable[[list[str], str], list[Row]]) -> LabelSet:
        """Turns each line into rows. A ValueError from `to_rows` rejects that line alone."""
        found = LabelSet()
        for number, cells in self.above:
            if any(map(is_video_name, cells)):
                message = "Lines above the header are not read, and this one names a video."
                found.warn_once("unread_line", f"{self.place}:{number}", message)
        for number, cells in self.lines:
            origin = f"{self.place}:{number}"
            try:
                found.rows += to_rows(self.padded(cells), origin)
            except ValueError as error:
                found.reject(origin, str(error))
        return found

    def padded(self, cells: list[str]) -> list[str]:
        if any(cells[len(self.columns) :]):
            raise ValueError(
                f"The line has {len(cells)} cells and the header has {len(self.columns)}: "
                f'put quotes around a value that holds "{self.delimiter}".'
            )
        return (cells + [""] * len(self.columns))[: len(self.columns)]


def text_grids(file: Path, text: str) -> list[Grid]:
    return [Grid(file, partial(split_lines, file, text, each), each) for each in _DELIMITERS]


def find_table(grids: list[Grid], is_header: Callable[[list[str]], bool]) -> Table | None:
    # The widest wins, since a title such as "Video" also passes for a header.
    candidates = [
        ((len(cells), sum(map(bool, cells)) > 1, -number), grid, cells)
        for grid in grids
        for number, cells in islice(grid.lines(), _MAX_TITLE_ROWS)
        if is_header(cells) and not any(map(is_video_name, cells))
    ]
    if not candidates:
        return None
    (*_, negated_number), grid, headers = max(candidates, key=lambda header: header[0])
    table = Table(grid.file, grid.delimiter, headers, [], sheet=grid.sheet)
    for number, cells in grid.lines():
        if not _repeats_header(cells, table.columns):
            (table.lines if number > -negated_number else table.above).append((number, cells))
    return table


def headless_table(grids: list[Grid]) -> Table | None:
    """Lines of a path and a label need no header. With more columns there is no telling."""
    for grid in grids:
        is_list = grid.delimiter == "\t" and grid.file.suffix.lower() == ".txt"
        _, first = next(iter(grid.lines()), (0, []))
        if len(first) == 2 and is_video_name(first[0]) and not is_list:
            lines = list(grid.lines())
            return Table(grid.file, grid.delimiter, ["path", "label"], lines, sheet=grid.sheet)
    return None


def split_lines(file: Path, text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for raw in reader:
            if cells := content(raw):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file}:{number} cannot be read as CSV: {error}.") from None


def content(raw: list[str]) -> list[str]:
    """A line's cells as they were typed, or none if it is blank or a comment."""
    cells = [cell and as_typed(cell.strip().strip("\ufeff")) for cell in raw]
    return cells if any(cells) and not _is_comment(cells) else []


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:]) and not is_video_name(cells[0])


def _repeats_header(cells: list[str], columns: list[str]) -> bool:
    return column_names(cells[:1]) == columns[:1] and column_names(cells) == columns


def column_names(cells: list[str]) -> list[str]:
    """Both `Start time` and `startTime` become `start_time`."""
    spaced = (re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower() for cell in cells)
    return ["_".join(re.findall(r"[^\W_]+", cell)) for cell in spaced]
