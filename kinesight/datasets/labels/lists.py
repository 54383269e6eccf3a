"""Lists with a clip on each line: UCF101, HMDB-51 and MMAction2."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from kinesight.clips import Split
from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.text import read_text, tidy
from kinesight.errors import VideoError
from kinesight.video.folders import frame_paths
from kinesight.video.reader import PICTURES_FRAME_RATE

HMDB_FILE = re.compile(r"(?P<label>.+)_test_split(?P<number>\d+)\.txt")
UCF_FILE = re.compile(r"(?:.*_)?(?P<side>train|test)list(?P<number>\d+)\.txt")

_HMDB_FLAGS: dict[str, Split | None] = {"0": None, "1": "train", "2": "test"}
_HMDB_TAGS = r"_[a-z]_[a-z]{2}_np\d+_[a-z]{2}_[a-z]{3}_\d+\.\w+$"
_NAME_FILES = ["*label_map*.txt", "*classInd.txt", "classes.txt", "class_names.txt", "labels.txt"]


def read_hmdb(file: Path, text: str, finder: VideoFinder) -> LabelSet:
    label = HMDB_FILE.sub(r"\g<label>", file.name)

    def to_row(name: str, numbers: list[str], origin: str) -> Row | None:
        if len(numbers) != 1 or numbers[0] not in _HMDB_FLAGS:
            raise ValueError("The line does not end in 0 (unused), 1 (train) or 2 (test).")
        if (split := _HMDB_FLAGS[numbers[0]]) is None:
            return None
        source = re.sub(f"_{re.escape(label)}{_HMDB_TAGS}", "", name)
        return Row(finder.search(f"{label}/{name}"), (tidy(label),), split, source, origin=origin)

    return _read_lines(file, text, to_row)


def read_list(file: Path, text: str, hints: Hints) -> LabelSet:
    """`path [number ...]`. With no names for the numbers, a clip's folder names its class."""
    finder = hints.finder or VideoFinder(file.parent, hints.videos)
    names_file = hints.names or _names_file_beside(file)
    names = read_names(names_file) if names_file else _infer_names(text, hints.inferred_names)
    ucf = UCF_FILE.fullmatch(file.name)
    split: Split | None = None if not ucf else "train" if ucf["side"] == "train" else "test"
    count_frames = cache(_count_frames)

    def to_row(name: str, numbers: list[str], origin: str) -> Row:
        path = finder.search(name)
        frames = None
        if len(numbers) > 1 and _may_be_folder(path):
            frames, numbers = _split_frame_numbers(path, numbers, count_frames)
        if names_file and (unnamed := [number for number in numbers if number not in names]):
            raise ValueError(f"{names_file} has no name for the class {unnamed[0]}.")
        labels = [names.get(number, number) for number in numbers] or filter(None, [_folder(name)])
        source = re.search(r"v_(\w+_g\d+)_c\d+", name)
        row = Row(path, tuple(labels), split, source[1] if source else None, origin=origin)
        if frames is None:
            return row
        rate = hints.frame_rate or PICTURES_FRAME_RATE
        return replace(row, start=frames.start / rate, end=frames.stop / rate, frame_rate=rate)

    found = _read_lines(file, text, to_row)
    if not names_file and any(label.isdecimal() for row in found.rows for label in row.labels):
        message = "The classes are named by their numbers: give their names with --names FILE."
        found.warn("unnamed_classes", str(file), message)
    return found


def looks_like_list(text: str) -> bool:
    entries = _entries(text[:10_000])[:5]
    return any(is_video_name(name) or numbers for _, name, numbers in entries)


def _may_be_folder(path: Path) -> bool:
    # Unlike Path's methods, these survive a name that is too long.
    return os.path.isdir(path) or not (os.path.exists(path) or is_video_name(path.name))  # noqa: PTH110, PTH112


def _count_frames(folder: Path) -> int:
    try:
        return len(frame_paths(folder, str(folder)))
    except (OSError, ValueError, VideoError):
        return 0  # Checking the video reports why.


def _split_frame_numbers(
    folder: Path, numbers: list[str], count_frames: Callable[[Path], int]
) -> tuple[range | None, list[str]]:
    """Tells `frames class class` from `offset length class`, by the frames that are there."""
    if len(numbers) == 2 or not (count := count_frames(folder)):
        return None, numbers[-1:]
    first, second = map(int, numbers[:2])
    if first in (count, count - 1):  # MMAction2 may count the pictures of flow, one fewer.
        return None, numbers[1:]
    if first + second > count + 1:
        raise ValueError(
            f"{folder} has {count} frames, which fits neither {first} frames in all "
            f"nor {second} frames from the offset {first}."
        )
    return range(first, first + second), numbers[2:]


def _read_lines(
    file: Path, text: str, to_row: Callable[[str, list[str], str], Row | None]
) -> LabelSet:
    found = LabelSet()
    for line, name, numbers in _entries(text):
        try:
            if row := to_row(name, numbers, f"{file}:{line}"):
                found.rows.append(row)
        except ValueError as error:
            found.reject(f"{file}:{line}", str(error))
    return found


def _entries(text: str) -> list[tuple[int, str, list[str]]]:
    """Each line's number, its path, which may hold spaces, and the numbers after the path."""
    entries = []
    for line, content in enumerate(text.splitlines(), start=1):
        name, numbers = content.strip(), list[str]()
        while len(parts := name.rsplit(maxsplit=1)) == 2 and parts[1].isdecimal():
            name, numbers = parts[0], [str(int(parts[1])), *numbers]
        if name and (is_video_name(name) or not name.startswith("#")):
            entries.append((line, name, numbers))
    return entries


def _names_file_beside(file: Path) -> Path | None:
    # UCF101's ids start at 1, so its names must not be applied to a list that counts from 0.
    patterns = [p for p in _NAME_FILES if ("classInd" in p) == bool(UCF_FILE.fullmatch(file.name))]
    found = {path for pattern in patterns for path in file.parent.glob(pattern)} - {file}
    return found.pop() if len(found) == 1 else None


def read_names(file: Path) -> dict[str, str]:
    """Either `number name` on every line, or one name a line, counted from 0."""
    lines = [tidy(line) for line in read_text(file).splitlines() if line.strip()]
    numbered = [found for line in lines if (found := re.fullmatch(r"(\d+) (.+)", line))]
    if len(numbered) == len(lines):
        return {str(int(found[1])): found[2] for found in numbered}
    return {str(number): name for number, name in enumerate(lines)}


def _infer_names(text: str, known: dict[str, str]) -> dict[str, str]:
    """Adds to `known` the folders' names, if they match the numbers one to one."""
    pairs = {(numbers[-1], _folder(name)) for _, name, numbers in _entries(text) if numbers}
    names = dict(pairs)
    one_to_one = len(pairs) == len(names) == len(set(names.values()) - {""})
    for number, folder in names.items():
        known.setdefault(number, folder if one_to_one else number)
    return known


def _folder(name: str) -> str:
    return tidy(PurePosixPath(name.replace("\\", "/")).parent.name)
