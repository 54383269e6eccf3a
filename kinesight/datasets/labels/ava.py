"""AVA's CSV: video, second, x0, y0, x1, y1, action and person, with a line for each action."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path

from kinesight.datasets.boxes import clipped
from kinesight.datasets.labels.box_columns import LARGEST_FRACTION, parse_number
from kinesight.datasets.labels.lists import read_names
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.table import Grid, column_names
from kinesight.datasets.labels.text import decimal_mark, listed, parse_seconds, read_text, tidy
from kinesight.datasets.labels.tracks import Sighting, track_rows
from kinesight.errors import NotFoundError, VideoError

# A keyframe stands for the second that it is the middle of.
_REACH_SECONDS = 0.5
# AVA labels the minutes 15 to 30 of a film, and downloads are often cut to them.
_FIRST_SECOND, _CUT_SECONDS = 900, 905
_NUMBER = re.compile(r"-?\d*[.,]?\d+(e-\d+)?", re.IGNORECASE)


def is_ava(grid: Grid) -> bool:
    """It has no header, or else the one of AVA's own description."""
    for _, cells in islice(grid.lines(), 20):
        if _is_header(cells):
            return True
        if not any(cells[2:]):
            continue
        # A damaged cell in the first line should cost only that line.
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[1:6])
        return len(cells) >= 7 and not any(cells[8:]) and numbers >= 4
    return False


def read_ava(grid: Grid, hints: Hints, finder: VideoFinder) -> LabelSet:
    found, names_file = LabelSet(), hints.names or _action_list_beside(grid.file)
    names = _action_names(names_file) if names_file else {}
    # A line with only a video and a second says that nobody is there.
    lines = [line for line in grid.lines() if any(line[1][2:]) and not _is_header(line[1])]
    mark, unnamed = decimal_mark(cells[2] for _, cells in lines), set()
    videos: dict[str, dict[str, dict[tuple, Sighting]]] = defaultdict(lambda: defaultdict(dict))
    for number, cells in lines:
        origin = f"{grid.file}:{number}"
        try:
            seconds, box, action, person = _parsed(cells, mark)
        except ValueError as error:
            found.reject(origin, str(error))
            continue
        if action.isdecimal() and action not in names:
            unnamed.add(action)
        # Without persons' numbers, nothing links a box to one in another second.
        seen = videos[cells[0]][person or f"at {seconds:g} s, {box[0]:.3f} {box[1]:.3f}"]
        start, end = seconds - _REACH_SECONDS, seconds + _REACH_SECONDS
        known = seen.get((seconds, box)) or Sighting(seconds, box, (), start, end, origin)
        labels = dict.fromkeys(filter(None, (*known.labels, names.get(action, action))))
        seen[seconds, box] = replace(known, labels=tuple(labels))
    for video, persons in videos.items():
        found.extend(_video_rows(video, {p: [*s.values()] for p, s in persons.items()}, finder))
    if unnamed:
        message = (
            f"The actions {listed(sorted(unnamed, key=int))} have no names: give AVA's action "
            "list with --names."
        )
        found.warn("unnamed_classes", str(grid.file), message)
    return found


def _is_header(cells: list[str]) -> bool:
    return column_names(cells[1:2]) == ["middle_frame_timestamp"]


def _parsed(
    cells: list[str], mark: str | None
) -> tuple[float, tuple[float, float, float, float], str, str]:
    if len(cells) < 7 or any(cells[8:]) or not cells[0]:
        raise ValueError("The line is not a video, a second, a box, an action and a person.")
    seconds, edges = parse_seconds(cells[1], mark), [parse_number(cell) for cell in cells[2:6]]
    if seconds is None:
        raise ValueError("The line has no second.")
    if max(edges) > LARGEST_FRACTION:
        raise ValueError("AVA's boxes are fractions of the picture, from 0 to 1, and not pixels.")
    action, person = (re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", tidy(c)) for c in [*cells, ""][6:8])
    if re.fullmatch(r"\d*[.,]\d+", person):
        raise ValueError("The line ends in a score, so it is a prediction and not a label.")
    return seconds, clipped(edges), action, person


def _video_rows(video: str, persons: dict[str, list[Sighting]], finder: VideoFinder) -> LabelSet:
    found = LabelSet()
    first = min((s for each in persons.values() for s in each), key=lambda s: s.seconds)
    try:
        path = finder.search(video if "." in video[-5:] else f"{video}.mp4")
        is_cut = first.seconds >= _FIRST_SECOND and finder.measure(path)[2] <= _CUT_SECONDS
    except (ValueError, NotFoundError, VideoError) as error:
        found.reject_video(first.origin, error)
        return found
    shift = _FIRST_SECOND * is_cut
    for person, sightings in persons.items():
        moved = [
            replace(s, seconds=s.seconds - shift, start=max(0, s.start - shift), end=s.end - shift)
            for s in sightings
        ]
        try:
            found.rows += list(track_rows(Row(path, subject=person), moved))
        except ValueError as error:
            found.reject(sightings[0].origin, f"Person {person} is left out. {error}")
    return found


def _action_list_beside(file: Path) -> Path | None:
    """The fullest: the list of the ActivityNet challenge leaves out the rare actions."""
    lists = sorted(file.parent.glob("*action_list*"))
    return max(lists, key=lambda each: each.stat().st_size, default=None)


def _action_names(file: Path) -> dict[str, str]:
    """From AVA's own `.pbtxt`, or any list of names."""
    names = {}
    for item in re.findall(r"\{(.*?)\}", read_text(file), re.DOTALL):
        name, number = re.search(r'name: *"(.*?)"', item), re.search(r"id: *(\d+)", item)
        if name and number:
            names[number[1]] = tidy(name[1])
    return names or read_names(file)
