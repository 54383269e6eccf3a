"""Finds the label files of a data set, and joins what they hold into one set of rows."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kinesight.datasets.boxes import MAX_BOXES
from kinesight.datasets.labels.columns import check_mapping
from kinesight.datasets.labels.cvat import is_cvat
from kinesight.datasets.labels.folders import read_folders
from kinesight.datasets.labels.formats import LABEL_ENDINGS, mappable_names, read_file
from kinesight.datasets.labels.lists import HMDB_FILE, UCF_FILE
from kinesight.datasets.labels.locate import (
    VideoFinder,
    has_timestamps,
    visible_entries,
    walk,
)
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Problem, Row
from kinesight.datasets.labels.text import listed
from kinesight.errors import DataError, NotFoundError, UsageError, VideoError
from kinesight.video import open_video

_CYRILLIC = re.compile(r"[\u0400-\u04ff]+")
# The server stores no longer label or group.
_MAX_NAME_LENGTH = 300


def read_labels(
    data: Path,
    *,
    videos: Path | None = None,
    test: Path | None = None,
    split: int | None = None,
    names: Path | None = None,
    frame_rate: float | None = None,
    columns: Mapping[str, str] | None = None,
    finder: VideoFinder | None = None,
) -> LabelSet:
    """Reads class folders, a label file, or a folder of label files or of official splits.

    `columns` gives headers or tiers a meaning, as in {"Debut": "start", "Heure": "ignore"}.
    `frame_rate` is that of frame numbers in the labels, and of video that states no rate.
    """
    for path in (data, videos, test, names):
        if path and not os.path.lexists(path):
            raise NotFoundError(f"{path} does not exist.")
    if videos and not videos.is_dir():
        raise UsageError(f"--videos takes a folder, and {videos} is a file.")
    if frame_rate is not None and not 0 < frame_rate < math.inf:
        raise UsageError(f"--frame-rate must be above 0, not {frame_rate:g}.")
    hints = Hints(videos, names, frame_rate, columns or {}, finder=finder)
    if columns:
        files = [file for path in (data, test) if path for file in _contents(path)[0]]
        check_mapping(columns, data, [name for f in files for name in mappable_names(f, hints)])
    found = _read(data, hints, split)
    if test:
        if any(row.split == "test" for row in found.rows):
            raise UsageError(f"{data} already has test clips, so --test cannot be used with it.")
        held_out = _read(test, hints, None)
        found.rows = [replace(row, split=row.split or "train") for row in found.rows]
        held_out.rows = [replace(row, split="test") for row in held_out.rows]
        found.extend(held_out)
    _reject_oversized(found)
    _refuse_stray_letters(found)
    _settle_frame_rates(found, frame_rate)
    _join_labels_of_one_clip(found)
    return found


def _read(data: Path, hints: Hints, split: int | None) -> LabelSet:
    files = _official_files(data, split)
    files, loose = (files, LabelSet()) if files else _contents(data)
    found = LabelSet()
    finders: dict[Path, VideoFinder] = {}
    for file in files:
        # Videos that lie among the label files may be in any of the folders.
        root = hints.videos or (data if loose.rows else file.parent)
        finder = finders.setdefault(root, hints.finder or VideoFinder(root, hints.videos))
        found.extend(read_file(file, hints, finder))
    for path, links in (each for finder in finders.values() for each in finder.namesakes().items()):
        message = f"{listed(links)} are all read as {path}: check that they are one video."
        found.warn("same_video", str(data), message)
    if files and loose.rows:
        linked = {path.resolve() for path in {r.path for r in found.rows} if os.path.lexists(path)}
        loose.rows = [replace(r, labels=()) for r in loose.rows if r.path.resolve() not in linked]
    found.extend(loose)
    if not found.rows and all(problem.severity == "warning" for problem in found.problems):
        reasons = [problem.message for problem in found.problems if files]
        verb = "holds" if data.is_dir() else "lists"
        raise DataError(" ".join([f"{data} {verb} no videos.", *reasons[:3]]))
    return found


def _contents(data: Path) -> tuple[list[Path], LabelSet]:
    """The label files to read, and the clips that lie in a folder."""
    if not data.is_dir():
        return [data], LabelSet()
    paths = [path for path in walk(data) if not path.name.startswith("~$")]  # Excel's locks
    clips = read_folders(data, paths)
    if len({row.labels for row in clips.rows} - {()}) > 1:
        return [], clips
    # ELAN and CVAT have a file for each video. Any other file among videos may be about anything.
    endings = (".eaf", ".xml") if clips.rows else LABEL_ENDINGS
    files = {path for path in paths if path.suffix.lower() in endings and not path.is_dir()}
    files = {path for path in files if path.suffix.lower() != ".xml" or is_cvat(path)}
    return sorted(files), read_folders(
        data, [p for p in paths if p not in files]
    ) if files else clips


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


def _reject_oversized(found: LabelSet) -> None:
    rows, found.rows = found.rows, []
    for row in rows:
        if len(row.boxes) > MAX_BOXES:
            message = f"The range has {len(row.boxes):,} boxes, over the limit of {MAX_BOXES:,}."
            found.reject(row.origin, message)
            continue
        longest = max((*row.labels, row.group or "", row.subject or ""), key=len)
        if len(longest) <= _MAX_NAME_LENGTH:
            found.rows.append(row)
        else:
            message = f"has {len(longest)} characters, over the limit of {_MAX_NAME_LENGTH}."
            found.reject(row.origin, f'The name "{longest[:30]}..." {message}')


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
        place = places.setdefault(replace(row, labels=(), origin=""), len(rows))
        first = rows[place] if place < len(rows) else None
        if first and _adds_a_label(first, row):
            rows[place] = replace(first, labels=tuple(dict.fromkeys(first.labels + row.labels)))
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
