"""Tells the formats apart, and joins what they hold into one set of rows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kinesight.datasets.labels.folders import read_folders
from kinesight.datasets.labels.label_studio import read_label_studio
from kinesight.datasets.labels.lists import (
    HMDB_FILE,
    UCF_FILE,
    looks_like_list,
    read_hmdb,
    read_list,
)
from kinesight.datasets.labels.locate import VideoFinder, is_video_name, visible_entries
from kinesight.datasets.labels.native import is_native_header, read_native
from kinesight.datasets.labels.published import read_charades, read_epic, read_kinetics
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.table import Table, find_table, split_lines
from kinesight.datasets.labels.text import read_text
from kinesight.errors import DataError, NotFoundError, UsageError

_PUBLISHED_TABLES = [
    ({"youtube_id", "time_start", "time_end"}, read_kinetics),
    ({"id", "subject", "actions"}, read_charades),
    ({"video_id", "participant_id", "start_timestamp", "stop_timestamp"}, read_epic),
]


def read_labels(
    data: Path,
    *,
    videos: Path | None = None,
    test: Path | None = None,
    split: int | None = None,
    names: Path | None = None,
    frame_rate: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> LabelSet:
    """Reads class folders, a label file or a folder of official splits. Opens no video."""
    for path in (data, videos, test, names):
        if path and not os.path.lexists(path):
            raise NotFoundError(f"{path} does not exist.")
    if videos and not videos.is_dir():
        raise UsageError(f"--videos takes a folder, and {videos} is a file.")
    hints = Hints(videos, names, frame_rate)
    found = _read(data, hints, split)
    if test:
        if any(row.split == "test" for row in found.rows):
            raise UsageError(f"{data} already has test clips, so --test cannot be used with it.")
        held_out = _read(test, hints, None)
        found.rows = [replace(row, split=row.split or "train") for row in found.rows]
        held_out.rows = [replace(row, split="test") for row in held_out.rows]
        found.extend(held_out)
    _join_labels_of_one_clip(found)
    return found


def _read(data: Path, hints: Hints, split: int | None) -> LabelSet:
    found = LabelSet()
    if official := _official_files(data, split):
        finder = VideoFinder(official[0], hints.videos)
        for file in official:
            found.extend(_read_file(file, hints, finder))
    elif data.is_dir():
        found = read_folders(data)
    else:
        found = _read_file(data, hints, VideoFinder(data, hints.videos))
    if not found.rows and all(problem.severity == "warning" for problem in found.problems):
        raise DataError(f"{data} {'holds' if data.is_dir() else 'lists'} no videos.")
    return found


def _official_files(data: Path, split: int | None) -> list[Path]:
    numbers = {
        file: int(match["number"])
        for file in (visible_entries(data) if data.is_dir() else [])
        if (match := HMDB_FILE.fullmatch(file.name) or UCF_FILE.fullmatch(file.name))
    }
    chosen = [file for file, number in numbers.items() if number == (split or 1)]
    if (numbers or split) and not chosen:
        raise UsageError(f"{data} is not a folder with the lists of official split {split or 1}.")
    return chosen


def _read_file(file: Path, hints: Hints, finder: VideoFinder) -> LabelSet:
    if is_video_name(file.name):
        return LabelSet([Row(file, origin=str(file))])
    text = read_text(file)
    if HMDB_FILE.fullmatch(file.name):
        return read_hmdb(file, text, finder)
    if file.suffix.lower() == ".json":
        return read_label_studio(file, text, hints)
    if table := find_table(file, text, _is_header) or _headless_table(file, text):
        readers = (read for needs, read in _PUBLISHED_TABLES if needs <= set(table.columns))
        return next(readers, read_native)(table, hints)
    if looks_like_list(text):
        return read_list(file, text, hints)
    raise DataError(f'{file} is in no known format: a CSV needs the columns "path" and "label".')


def _is_header(columns: list[str]) -> bool:
    return is_native_header(columns) or any(needs <= set(columns) for needs, _ in _PUBLISHED_TABLES)


def _headless_table(file: Path, text: str) -> Table | None:
    """Lines of a path and a label need no header. With more columns there is no telling."""
    for delimiter in ",;" if file.suffix.lower() == ".txt" else ",;\t":
        _, first = next(split_lines(file, text, delimiter), (0, []))
        if len(first) == 2 and is_video_name(first[0]):
            lines = list(split_lines(file, text, delimiter))
            return Table(file, delimiter, ["path", "label"], lines)
    return None


def _join_labels_of_one_clip(found: LabelSet) -> None:
    """Lines that differ only in their label describe one clip with several labels."""
    rows: list[Row] = []
    places: dict[Row, int] = {}
    joined = []
    for row in found.rows:
        place = places.setdefault(replace(row, labels=(), origin=""), len(rows))
        first = rows[place] if place < len(rows) else None
        if first and _adds_a_label(first, row):
            rows[place] = replace(first, labels=first.labels + row.labels)
            joined.append((first, row))
        else:
            rows.append(row)
    found.rows = rows
    if found.task == "single" and any(len(row.labels) > 1 for row in rows):
        found.task = "multi"
        for first, row in joined[:1]:
            message = (
                f'{row.path} is "{row.labels[0]}" here and "{first.labels[0]}" at {first.origin}, '
                "so the model will allow several labels a clip: remove a line if that is wrong."
            )
            found.warn("several_labels", row.origin, message)


def _adds_a_label(first: Row, row: Row) -> bool:
    known = {label.casefold() for label in first.labels}
    return bool(known) and len(row.labels) == 1 and row.labels[0].casefold() not in known
