"""Tells the formats apart, and joins what they hold into one set of rows."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kinesight.datasets.labels.columns import check_mapping, names_the_video
from kinesight.datasets.labels.folders import read_folders
from kinesight.datasets.labels.label_studio import read_label_studio
from kinesight.datasets.labels.lists import (
    HMDB_FILE,
    UCF_FILE,
    looks_like_list,
    read_hmdb,
    read_list,
)
from kinesight.datasets.labels.locate import (
    VideoFinder,
    has_timestamps,
    is_video_name,
    visible_entries,
)
from kinesight.datasets.labels.native import read_native
from kinesight.datasets.labels.published import read_charades, read_epic, read_kinetics
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Problem, Row
from kinesight.datasets.labels.table import Table, column_names, find_table, split_lines
from kinesight.datasets.labels.text import read_text
from kinesight.errors import DataError, NotFoundError, UsageError, VideoError
from kinesight.video import open_video
from kinesight.video.stacks import is_stack

_CYRILLIC = re.compile(r"[\u0400-\u04ff]+")
# The server stores no longer label or group.
_MAX_NAME_LENGTH = 300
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
    """Reads class folders, a label file or a folder of official splits.

    `columns` gives CSV headers a meaning, as in {"Debut": "start", "Heure": "ignore"}.
    `frame_rate` is that of frame numbers in the labels, and of video that states no rate.
    """
    for path in (data, videos, test, names):
        if path and not os.path.lexists(path):
            raise NotFoundError(f"{path} does not exist.")
    if videos and not videos.is_dir():
        raise UsageError(f"--videos takes a folder, and {videos} is a file.")
    if frame_rate is not None and not 0 < frame_rate < math.inf:
        raise UsageError(f"--frame-rate must be above 0, not {frame_rate:g}.")
    hints = Hints(videos, names, frame_rate, columns or {})
    if columns:
        files = [file for file in (data, test) if file and not _is_footage(file)]
        tables = [_table(file, read_text(file), hints, guess=True) for file in files]
        check_mapping(columns, data, list(filter(None, tables)))
    found = _read(data, hints, split)
    if test:
        if any(row.split == "test" for row in found.rows):
            raise UsageError(f"{data} already has test clips, so --test cannot be used with it.")
        held_out = _read(test, hints, None)
        found.rows = [replace(row, split=row.split or "train") for row in found.rows]
        held_out.rows = [replace(row, split="test") for row in held_out.rows]
        found.extend(held_out)
    _reject_long_names(found)
    _refuse_stray_letters(found)
    _settle_frame_rates(found, frame_rate)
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
    if _is_footage(file):
        return LabelSet([Row(file, origin=str(file))])
    text = read_text(file)
    if HMDB_FILE.fullmatch(file.name):
        return read_hmdb(file, text, finder)
    if file.suffix.lower() == ".json":
        return read_label_studio(file, text, hints)
    if table := _table(file, text, hints):
        is_mapped = any(meaning.lower() != "ignore" for meaning in hints.columns.values())
        readers = (read for needs, read in _PUBLISHED_TABLES if needs <= set(table.columns))
        return (read_native if is_mapped else next(readers, read_native))(table, hints)
    if looks_like_list(text):
        return read_list(file, text, hints)
    raise DataError(
        f'{file} is in no known format: a CSV needs the columns "path" and "label". '
        'If it calls them otherwise, use --column "HEADER=path" and --column "HEADER=label".'
    )


def _is_footage(path: Path) -> bool:
    return path.is_dir() or is_video_name(path.name) or is_stack(path)


def _table(file: Path, text: str, hints: Hints, *, guess: bool = False) -> Table | None:
    """With `guess`, any line may be the header, so that a message can list its cells."""

    def is_header(cells: list[str]) -> bool:
        is_published = any(needs <= set(column_names(cells)) for needs, _ in _PUBLISHED_TABLES)
        return is_published or names_the_video(cells, hints.columns)

    table = find_table(file, text, is_header) or _headless_table(file, text)
    return table or (find_table(file, text, bool) if guess else None)


def _headless_table(file: Path, text: str) -> Table | None:
    """Lines of a path and a label need no header. With more columns there is no telling."""
    for delimiter in ",;" if file.suffix.lower() == ".txt" else ",;\t":
        _, first = next(split_lines(file, text, delimiter), (0, []))
        if len(first) == 2 and is_video_name(first[0]):
            lines = list(split_lines(file, text, delimiter))
            return Table(file, delimiter, ["path", "label"], lines)
    return None


def _reject_long_names(found: LabelSet) -> None:
    rows, found.rows = found.rows, []
    for row in rows:
        longest = max((*row.labels, row.group or ""), key=len)
        if len(longest) <= _MAX_NAME_LENGTH:
            found.rows.append(row)
        else:
            message = f"has {len(longest)} characters, over the limit of {_MAX_NAME_LENGTH}."
            found.reject(row.origin, f'The label or group "{longest[:30]}..." {message}')


def _refuse_stray_letters(found: LabelSet) -> None:
    """A lone Cyrillic letter among Latin ones would make a misspelt class, or a second one."""
    origins = {label: row.origin for row in found.rows for label in row.labels}
    for label, origin in origins.items():
        if re.search("[a-zA-Z]", label) and 0 < max(map(len, _CYRILLIC.findall(label) or [""])) < 3:
            message = f'"{label}" mixes alphabets: correct it, or save the file as CSV UTF-8.'
            found.problems.append(Problem("fatal", "mixed_alphabets", origin, message))


def _settle_frame_rates(found: LabelSet, given: float | None) -> None:
    """Gives all rows of a video one rate. Without it, seconds could mean any of its frames."""
    stated = {row.path: row.frame_rate for row in found.rows if row.frame_rate}
    rates = {
        row.path: None if has_timestamps(row.path.name) else stated.get(row.path, given)
        for row in found.rows
    }
    found.rows = [replace(row, frame_rate=rates[row.path]) for row in found.rows]
    ranges = {row.path: row for row in reversed(found.rows) if row.start or row.end}
    for path, row in reversed(ranges.items()):
        if not row.frame_rate and not has_timestamps(path.name):
            with suppress(VideoError, ValueError), open_video(path) as video:
                if video.assumed_frame_rate:
                    message = (
                        f"The range is in seconds, and {path} states no frame rate: "
                        'give it with --frame-rate, or in a column called "frame_rate".'
                    )
                    return found.need_frame_rate(row.origin, message)


def _join_labels_of_one_clip(found: LabelSet) -> None:
    """Lines that differ only in their label describe one clip with several labels."""
    rows: list[Row] = []
    places: dict[Row, int] = {}
    joined = []
    for row in found.rows:
        place = places.setdefault(replace(row, labels=(), origin="", tracks=()), len(rows))
        first = rows[place] if place < len(rows) else None
        if first and _adds_a_label(first, row):
            rows[place] = replace(
                first,
                labels=tuple(dict.fromkeys(first.labels + row.labels)),
                tracks=first.tracks + row.tracks,
            )
            joined.append((first, row))
        else:
            rows.append(row)
    found.rows = rows
    if found.task == "single" and any(len(row.labels) > 1 for row in rows):
        found.task = "multi"
        for first, row in joined[:1]:
            message = (
                f'{row.path} is "{row.labels[0]}" here and "{first.labels[0]}" at {first.origin}, '
                f"so {SEVERAL_LABELS}: remove a line if that is wrong."
            )
            found.warn("several_labels", row.origin, message)


def _adds_a_label(first: Row, row: Row) -> bool:
    known = {label.casefold() for label in first.labels}
    return bool(known) and any(label.casefold() not in known for label in row.labels)
