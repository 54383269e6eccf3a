"""Finds the table in a CSV file, whatever separates its cells or stands above it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from kinesight.datasets.labels.locate import is_video_name
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.spreadsheets import as_typed
from kinesight.errors import DataError

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50

Record = dict[str, str]


@dataclass(frozen=True)
class Table:
    file: Path
    delimiter: str
    headers: list[str]
    lines: list[tuple[int, list[str]]]
    above: list[tuple[int, list[str]]] = field(default_factory=list)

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
                found.warn_once("unread_line", f"{self.file}:{number}", message)
        for number, cells in self.lines:
            origin = f"{self.file}:{number}"
            try:
                found.rows += to_rows(self._padded(cells), origin)
            except ValueError as error:
                found.reject(origin, str(error))
        return found

    def _padded(self, cells: list[str]) -> list[str]:
        if any(cells[len(self.columns) :]):
            raise ValueError(
                f"The line has {len(cells)} cells and the header has {len(self.columns)}: "
                f'put quotes around a value that holds "{self.delimiter}".'
            )
        return (cells + [""] * len(self.columns))[: len(self.columns)]


def find_table(file: Path, text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    candidates = [
        (len(cells), -number, delimiter, cells)
        for delimiter in _DELIMITERS
        for number, cells in islice(split_lines(file, text, delimiter), _MAX_TITLE_ROWS)
        if is_header(cells) and not any(map(is_video_name, cells))
    ]
    if not candidates:
        return None
    # The widest wins, since a title such as "Video" also passes for a header.
    _, negated_number, delimiter, headers = max(candidates, key=lambda header: header[:2])
    table = Table(file, delimiter, headers, [])
    for number, cells in split_lines(file, text, delimiter):
        if not _repeats_header(cells, table.columns):
            (table.lines if number > -negated_number else table.above).append((number, cells))
    return table


def split_lines(file: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each line that is neither blank nor a comment."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for raw in reader:
            cells = [as_typed(cell.strip().strip("\ufeff")) for cell in raw]
            if any(cells) and not _is_comment(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file}:{number} cannot be read as CSV: {error}.") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:]) and not is_video_name(cells[0])


def _repeats_header(cells: list[str], columns: list[str]) -> bool:
    return not is_video_name(cells[0]) and column_names(cells) == columns


def column_names(cells: list[str]) -> list[str]:
    """Both `Start time` and `startTime` become `start_time`."""
    spaced = (re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower() for cell in cells)
    return ["_".join(re.findall(r"[^\W_]+", cell)) for cell in spaced]
