"""The sheets of an Excel workbook, with each cell as the text that its author typed."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from kinesight.datasets.labels.table import Grid, content
from kinesight.datasets.labels.text import read_bytes
from kinesight.errors import DataError

_READ_ENDINGS = (".xlsx", ".xlsm")
WORKBOOK_ENDINGS = (*_READ_ENDINGS, ".xls", ".xlsb", ".ods", ".numbers")
_MAX_UNPACKED_BYTES = 250_000_000
# Real sheets pack to between a fifth and a thirtieth of their size.
_MAX_PACKING_RATIO = 200
_MAX_ROWS = 1 << 20
_MAX_CELLS = 10_000_000
_DAY_SECONDS = 86400


def read_sheets(file: Path) -> list[tuple[Grid, bool]]:
    """Each sheet that is not empty, and whether it is visible."""
    from openpyxl import load_workbook

    if file.suffix.lower() not in _READ_ENDINGS:
        raise DataError(f"{file} is a kind of spreadsheet that is not read: save it as .xlsx.")
    raw = read_bytes(file)
    try:
        with ZipFile(io.BytesIO(raw)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # These concern what saving the file again would lose.
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > min(_MAX_UNPACKED_BYTES, _MAX_PACKING_RATIO * len(raw)):
                raise DataError(
                    f"{file} unpacks to {unpacked / 1e6:,.0f} MB, over the limit of 250 MB or "
                    f"{_MAX_PACKING_RATIO} times its size: save the labels as CSV UTF-8."
                )
            book = load_workbook(io.BytesIO(raw), read_only=True, data_only=True, keep_links=False)
            parts = (name for name in archive.namelist() if name.startswith("xl/workbook"))
            is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in parts)
            grids = [(_grid(file, sheet, is_stale), sheet.sheet_state) for sheet in book.worksheets]
    except DataError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise DataError(
            f"{file} is damaged, has a password, or is no Excel workbook: save it again as .xlsx."
        ) from error
    return [(grid, state == "visible") for grid, state in grids if any(grid.lines())]


def _grid(file: Path, sheet: Any, is_stale: bool) -> Grid:
    place = f"{file}[{sheet.title}]"
    rows, spent = _cells(place, sheet), 0
    for column, top, _, bottom in _merged_ranges(place, sheet, is_stale):
        covered = range(top + 1, min(bottom, next(reversed(rows), 0)) + 1)
        _check_size(place, spent := spent + len(covered))
        for number in covered:
            if number in rows and column in rows.get(top, {}):
                rows[number][column] = rows[top][column]
    width = max(map(max, rows.values()), default=0)
    _check_size(place, width * len(rows))
    lines = [
        (number, cells)
        for number, row in rows.items()
        if (cells := content([row.get(column, "") for column in range(1, width + 1)]))
    ]
    return Grid(file, partial(iter, lines), sheet=sheet.title)


def _cells(place: str, sheet: Any) -> dict[int, dict[int, str]]:
    """The text of each filled cell, by row and column."""
    from openpyxl.styles.numbers import STRIP_RE
    from openpyxl.utils.datetime import to_excel

    rows: dict[int, dict[int, str]] = {}
    clocks: dict[tuple[int, int], tuple[float, bool]] = {}
    spent = 0
    sheet.reset_dimensions()  # Some programs state too small a size, which would hide rows.
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if number > _MAX_ROWS:
            raise DataError(f"{place} has over {_MAX_ROWS:,} rows, the limit for a sheet.")
        if not row:
            continue
        _check_size(place, spent := spent + len(row))
        for cell in (cell for cell in row if cell.value is not None):
            rows.setdefault(number, {})[cell.column] = _text(cell)
            if cell.data_type == "d":
                shown = STRIP_RE.sub("", cell.number_format).lower()
                if not re.search("[dy]", shown):
                    seconds = round(to_excel(cell.value, sheet.parent.epoch) * _DAY_SECONDS, 3)
                    clocks[number, cell.column] = seconds, "s" not in shown
    # Excel stores a typed 1:10 as hours and minutes, and shows it so. From 24:00, it adds ":00".
    short = [seconds for seconds, is_short in clocks.values() if is_short]
    is_typed = bool(short) and not any(seconds % 60 for seconds in short)
    for (number, column), (seconds, is_short) in clocks.items():
        as_typed = is_typed and (is_short or (seconds >= _DAY_SECONDS and not seconds % 60))
        clock = f"{seconds // 3600:.0f}:{seconds % 3600 // 60:02.0f}"
        rows[number][column] = clock if as_typed else f"{clock}:{seconds % 60:06.3f}"
    return rows


def _text(cell: Any) -> str:
    match cell.value:
        case bool():
            return str(cell.value).upper()
        case int() | float():
            # Excel keeps 15 digits, and a format of zeros is how it keeps a name such as 007.
            digits = len(cell.number_format) if not cell.number_format.strip("0") else 0
            return f"{cell.value:.15g}".zfill(digits)
        case datetime.datetime():
            return str(cell.value).removesuffix(" 00:00:00")
    return str(cell.value)


def _merged_ranges(place: str, sheet: Any, is_stale: bool) -> Iterator[tuple[int, int, int, int]]:
    """Also refuses formulas with no result. openpyxl reports neither when it streams a sheet."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                yield range_boundaries(element.get("ref"))
            elif tag == "row":
                element.clear()
            elif tag == "c" and len(element) and element[0].tag.endswith("}f"):
                # Programs that write formulas leave out the result, or put 0 for it.
                result = element.findtext("{*}v")
                if (not result and element.get("t") != "str") or (is_stale and result == "0"):
                    raise DataError(
                        f"{place} has a formula with no result in {element.get('r')}: "
                        "open the file in a spreadsheet, and save it."
                    )


def _check_size(place: str, cells: int) -> None:
    if cells > _MAX_CELLS:
        raise DataError(f"{place} spans over {_MAX_CELLS:,} cells, the limit for a sheet.")
