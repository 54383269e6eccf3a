"""Kinesight's own CSV: path, label and, optionally, split, group, start and end."""

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kinesight.clips import Example
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.table import Record, Table
from kinesight.datasets.labels.text import decimal_mark, parse_seconds, parse_split, tidy
from kinesight.datasets.spreadsheets import spreadsheet_safe
from kinesight.errors import DataError

# Where a file has two names for one column, the earlier one here is read.
_SYNONYMS = {
    "path": "path file_path filepath video_path clip_path file filename file_name video_file "
    "video video_name clip clip_name recording video_id name",
    "label": "label labels class_name classname label_name class action action_name activity "
    "category behaviour behavior gesture event tag target annotation",
    "split": "split subset partition set",
    "group": "group group_id subject subject_id person participant participant_id session scene",
    "start": "start start_time starttime time_start start_timestamp begin begin_time onset from",
    "end": "end end_time endtime time_end end_timestamp stop stop_time finish offset to",
    "duration": "duration",
}
_OPTIONAL = ("split", "group", "start", "end", "duration")
# How R, pandas and databases write an empty cell.
_NOT_AVAILABLE = ("na", "nan", "null")
# Rows of units or totals, and the fence around a pasted table.
_DECORATION = re.compile(r"|(grand )?totals?:?|sum|```.*", re.IGNORECASE)


def is_native_header(columns: list[str]) -> bool:
    return any(name in columns for name in _SYNONYMS["path"].split())


def read_native(table: Table, hints: Hints) -> LabelSet:
    column = _choose_columns(table)
    finder = VideoFinder(table.file, hints.videos)
    times = [i for i, name in enumerate(table.columns) if name in (column["start"], column["end"])]
    mark = decimal_mark(cells[i] for _, cells in table.lines for i in times if i < len(cells))

    def to_rows(record: Record, origin: str) -> list[Row]:
        cell = {field: record[name] if name else "" for field, name in column.items()}
        cell |= {field: "" for field in _OPTIONAL if cell[field].lower() in _NOT_AVAILABLE}
        if not cell["label"] and _DECORATION.fullmatch(cell["path"]):
            return []
        if not cell["path"]:
            raise ValueError("The line names no video.")
        if "\n" in cell["path"] + cell["label"]:
            raise ValueError("A quote opens on this line and does not close on it.")
        start, end = parse_seconds(cell["start"], mark), parse_seconds(cell["end"], mark)
        if start is not None and not column["end"] and cell["duration"]:
            end = start + (parse_seconds(cell["duration"], mark) or 0)
        labels = (tidy(cell["label"]),) if cell["label"] else ()
        split, group = parse_split(cell["split"]), tidy(cell["group"]) or None
        return [Row(finder.exact(cell["path"]), labels, split, group, start, end, origin)]

    return table.read(to_rows)


def write_labels(file: Path, clips: Iterable[tuple[Path, Example]]) -> None:
    """Writes a label file that spreadsheets show as text and that reads back unchanged."""
    folder = file.parent.resolve()
    # The byte-order mark tells Excel that this is UTF-8.
    with file.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(["path", "label", "split", "group", "start", "end"])
        for path, example in clips:
            relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
            for label in example.labels or ("",):
                texts = [relative, label, example.split or "", example.group or ""]
                writer.writerow(
                    [*map(spreadsheet_safe, texts), example.clip.start, example.clip.end]
                )


def _choose_columns(table: Table) -> dict[str, str | None]:
    column = {
        field: next((name for name in names.split() if name in table.columns), None)
        for field, names in _SYNONYMS.items()
    }
    for name in filter(None, column.values()):
        if table.columns.count(name) > 1:
            raise DataError(f'{table.file} has two columns called "{name}": remove or rename one.')
    unread = [name for name in table.columns if name and name not in column.values()]
    if unread and not column["label"]:
        raise DataError(f'{table.file} has no column called "label", only {", ".join(unread)}.')
    for name in unread:
        # Ignoring such a column would quietly turn its ranges into whole videos.
        if not column["start"] and re.search(r"(^|_)(start|begin)(_|$)", name):
            raise DataError(
                f'{table.file} has the column "{name}", which is not read: '
                'give ranges in seconds, in columns called "start" and "end".'
            )
    return column
