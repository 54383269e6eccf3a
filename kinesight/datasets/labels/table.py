"""Finds the table in a CSV file, whatever separates its cells or stands above it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
    columns: list[str]
    lines: list[tuple[int, list[str]]]

    def read(self, to_rows: Callable[[Record, str], list[Row]]) -> LabelSet:
        """Turns each line into rows. A ValueError from `to_rows` rejects that line alone."""
        found = LabelSet()
        for number, cells in self.lines:
            origin = f"{self.file}:{number}"
            try:
                found.rows += to_rows(self._record(cells), origin)
            except ValueError as error:
                found.reject(origin, str(error))
        return found

    def _record(self, cells: list[str]) -> Record:
        if any(cells[len(self.columns) :]):
            raise ValueError(
                f"The line has {len(cells)} cells and the header has {len(self.columns)}: "
                f'put quotes around a value that holds "{self.delimiter}".'
            )
        return dict(zip(self.columns, cells + [""] * len(self.columns), strict=False))


def find_table(file: Path, text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    headers = [
        (len(columns), -number, delimiter, columns)
        for delimiter in _DELIMITERS
        for number, cells in islice(split_lines(file, text, delimiter), _MAX_TITLE_ROWS)
        if is_header(columns := _column_names(cells)) and not any(map(is_video_name, cells))
    ]
    if not headers:
        return None
    # The widest wins, since a title such as "Video" also passes for a header.
    _, negated_number, delimiter, columns = max(headers, key=lambda header: header[:2])
    lines = [
        (number, cells)
        for number, cells in split_lines(file, text, delimiter)
        if number > -negated_number and not _repeats_header(cells, columns)
    ]
    return Table(file, delimiter, columns, lines)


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
    return not is_video_name(cells[0]) and _column_names(cells) == columns


def _column_names(cells: list[str]) -> list[str]:
    """Both `Start time (s)` and `startTime` become `start_time`."""
    words = [re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", c).lower()) for c in cells]
    units = {"s", "sec", "secs", "seconds", "in", "h", "hh", "mm", "ss"}
    return ["_".join(name[:1] + [word for word in name[1:] if word not in units]) for name in words]
