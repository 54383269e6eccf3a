"""Kinesight's own CSV: path, label and, optionally, split, group, start, end and boxes."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

from kinesight.clips import Example
from kinesight.datasets.labels.box_columns import (
    CORNERS,
    BoxLine,
    box_rows,
    parse_number,
    with_subjects_as_groups,
)
from kinesight.datasets.labels.columns import CLOSES, OPENS, Layout, choose_columns
from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Row
from kinesight.datasets.labels.table import Table
from kinesight.datasets.labels.text import NOT_AVAILABLE, listed, parse_split, tidy
from kinesight.datasets.spreadsheets import spreadsheet_safe
from kinesight.errors import DataError
from kinesight.video import AtRate

# Rows of units or totals, and the fence around a pasted table.
_DECORATION = re.compile(r"|(grand )?totals?:?|sum|```.*", re.IGNORECASE)
_FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)")
_LIST = re.compile(r"""\[(\s*(['"]).*\2\s*)?\]""")
# Under such a header, commas separate labels too.
_PLURALS = ("labels", "classes", "actions", "tags", "behaviors", "behaviours")


def read_native(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    layout = choose_columns(table, hints.columns)
    for column, *_ in layout.read.values():
        if column.unit.is_frames and not hints.frame_rate and "frame_rate" not in layout.read:
            raise DataError(
                f'{table.place} counts frames in the column "{column.header}": give their rate '
                "with --frame-rate, or give the ranges in seconds."
            )
    reader = _Reader(layout, finder, hints.frame_rate)
    found = table.read_cells(reader.rows)
    found.problems += reader.notes.problems
    if reader.box_lines:
        headers = {meaning: column.header for meaning, column in layout.box.items()}
        has_ranges = "time" not in layout.read or bool({"start", "status"} & layout.read.keys())
        found.extend(
            box_rows(table.place, reader.box_lines, headers, finder, has_ranges=has_ranges)
        )
        if layout.subjects_may_be_groups:
            with_subjects_as_groups(found, table.place)
    for row in reader.open_events.values():
        found.reject(row.origin, "The action starts here and never stops.")
    if layout.unread:
        names = listed(layout.unread)
        message = f'Not read: {names}. If one matters, map it with --column "HEADER=MEANING".'
        found.warn("unread_column", table.place, message)
    classes = {label: row for row in found.rows for label in row.labels}
    for label, row in classes.items():
        parts = re.split(r" ?[,+&/] ?| and ", label)
        if len(parts) > 1 and any(part in classes for part in parts):
            message = f'"{label}" is read as one class: separate several labels with ";".'
            found.warn("joined_labels", row.origin, message)
    return found


class _Reader:
    def __init__(self, layout: Layout, finder: VideoFinder, frame_rate: float | None) -> None:
        self._layout, self._finder, self._frame_rate = layout, finder, frame_rate
        self.notes = LabelSet()
        self.open_events: dict[Row, Row] = {}
        self.box_lines: list[BoxLine] = []

    def rows(self, cells: list[str], origin: str) -> list[Row]:
        columns = self._layout.read
        cell = {meaning: cells[column.index] for meaning, (column, *_) in columns.items()}
        path, label = cell.pop("path"), cell.pop("label", "")
        cell = {
            meaning: text for meaning, text in cell.items() if text.lower() not in NOT_AVAILABLE
        }
        if not label and _DECORATION.fullmatch(path):
            return []
        if not path:
            raise ValueError("The line names no video.")
        if "\n" in path + label:
            raise ValueError("A cell has a line break, or a quote that opens and does not close.")
        for column in chain.from_iterable(columns.values()):
            if _FAILED_FORMULA.fullmatch(text := cells[column.index]):
                raise ValueError(f'"{column.header}" holds {text}, the result of a failed formula.')
        names = [
            name
            for column in columns.get("label", [])
            for name in _split_labels(cells[column.index], plural=column.name.endswith(_PLURALS))
        ]
        labels = tuple(dict.fromkeys(filter(None, names)))
        if len(labels) > 1:
            message = f"Lines like this one have several labels, so {SEVERAL_LABELS}."
            self.notes.warn_once("several_labels", origin, message)
        group, subject = cell.get("group", ""), cell.get("subject", "")
        rate = _frame_rate(cell.get("frame_rate", ""))
        row = Row(
            self._finder.exact(_unquoted(path) or path),
            labels,
            parse_split(cell.get("split", "")),
            _unquoted(group) or tidy(group) or None,
            origin=origin,
            frame_rate=rate,
            subject=_unquoted(subject) or tidy(subject) or None,
        )

        def seconds(meaning: str) -> float | None:
            if meaning not in cell:
                return None
            unit, mark = columns[meaning][0].unit, self._layout.decimal_mark
            return unit.seconds(cell[meaning], mark, rate or self._frame_rate)

        edges = [cell.get(meaning, "") for meaning in self._layout.box]
        numbers = tuple(map(parse_number, edges)) if any(edges) else ()
        if "status" in columns:
            rows, at = self._event(row, cell.get("status", ""), seconds("time")), None
        else:
            rows, at = [self._range(row, seconds)], seconds("time")
        if numbers:
            self.box_lines += [BoxLine(each, numbers, at) for each in rows]
            return []
        if at is not None and "start" not in columns:
            return []  # A tracker has lost the subject for this moment.
        if rows and row.subject:
            raise ValueError("The line names a subject and has no box.")
        return rows

    def _range(self, row: Row, seconds: Callable[[str], float | None]) -> Row:
        start, end = seconds("start"), seconds("end")
        duration = seconds("duration") if end is None else None
        if start is None and end is not None and "start" in self._layout.read:
            raise ValueError("The line has an end and no start: write 0 for the video's start.")
        if start is not None and duration is not None:
            end = round(start + duration, 6)
        if start and end is None:
            message = (
                "Lines like this one have a start and no end, so they last to the video's end."
            )
            self.notes.warn_once("open_range", row.origin, message)
        return replace(row, start=start, end=end)

    def _event(self, row: Row, status: str, seconds: float | None) -> list[Row]:
        """Pairs each line that stops an action with the line that started it."""
        action = replace(row, origin="")
        if seconds is None or status.lower() not in OPENS | CLOSES:
            raise ValueError("The line is not a START or a STOP with a time, so it is no range.")
        started = self.open_events.pop(action, None)
        if status.lower() in OPENS:
            self.open_events[action] = replace(row, start=seconds)
            if started:
                self.notes.reject(
                    started.origin, "The action starts here, and again before it stops."
                )
            return []
        if not started:
            raise ValueError("The action stops here and has not started.")
        return [replace(started, end=seconds)]


def write_labels(file: Path, clips: Iterable[tuple[Path | AtRate, Example]]) -> None:
    """Writes a label file that spreadsheets show as text and that reads back unchanged."""
    folder, clips = file.parent.resolve(), list(clips)
    header = ["path", "label", "split", "group", "start", "end"]
    has_rates = any(isinstance(source, AtRate) for source, _ in clips)
    header += ["frame_rate"] * has_rates
    if any(example.clip.boxes for _, example in clips):
        header += ["subject", "time", *CORNERS]
    # The byte-order mark tells Excel that this is UTF-8.
    with file.open("w", newline="", encoding="utf-8-sig") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        for source, example in clips:
            path, clip = Path(source), example.clip
            relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
            start = 0.0 if clip.start is None and clip.end is not None else clip.start
            rate = source.frame_rate if isinstance(source, AtRate) else None
            subject = _as_cell(clip.subject or "")
            for label, box in product(example.labels or ("",), clip.boxes or [[None] * 5]):
                texts = map(_as_cell, [relative, label, example.split or "", example.group or ""])
                cells = [*texts, start, clip.end, *[rate] * has_rates, subject, *box]
                writer.writerow(cells[: len(header)])


def _as_cell(text: str) -> str:
    """Text that reading would tidy, split or skip is written as a JSON string."""
    is_plain = (
        text.isprintable()
        and text == tidy(text)
        and text.lower() not in NOT_AVAILABLE
        and not _DECORATION.fullmatch(text)
        and not re.search(r'^["\[]|[;|\\]', text)
        and (is_video_name(text) or not text.startswith("#"))
    )
    if is_plain or not text:
        return spreadsheet_safe(text)
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _unquoted(cell: str) -> str | None:
    """The text of a cell that holds a JSON string."""
    if cell.startswith('"'):
        with suppress(ValueError):
            return json.loads(cell)
    return None


def _split_labels(cell: str, *, plural: bool) -> list[str]:
    if label := _unquoted(cell):
        return [label]
    if _LIST.fullmatch(cell):  # as pandas writes a list
        return [tidy(label) for _, label in re.findall(r"""(['"])(.*?)\1""", cell)]
    return [tidy(label) for label in re.split("[;|,]" if plural else "[;|]", cell)]


def _frame_rate(cell: str) -> float | None:
    number = re.fullmatch(r"(\d{1,6}([.,]\d+)?)( ?fps)?", cell)
    return float(number[1].replace(",", ".")) or None if number else None
