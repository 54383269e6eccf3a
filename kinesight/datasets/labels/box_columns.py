"""The columns of a label CSV that place a subject, and the rows that follow from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import Literal

import numpy as np

from kinesight.datasets.boxes import clipped, during, in_order
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.labels.text import listed
from kinesight.datasets.labels.tracks import Sighting, track_rows
from kinesight.datasets.splits import DisjointSets
from kinesight.errors import DataError, NotFoundError, VideoError
from kinesight.video.regions import Box

CORNERS = ("x0", "y0", "x1", "y1")
_SIZED = ("x0", "y0", "width", "height")
_CENTRED = ("cx", "cy", "width", "height")
BOX_FORMS = (CORNERS, _SIZED, _CENTRED)
# The headers of each form, without their spaces.
_SPELLINGS = [
    (CORNERS, "x0 y0 x1 y1"),
    (CORNERS, "x1 y1 x2 y2"),
    (CORNERS, "xmin|minx|left|xtl ymin|miny|top|ytl xmax|maxx|right|xbr ymax|maxy|bottom|ybr"),
    (_CENTRED, "[cx][cx]|x?cent(er|re)x? [cy][cy]|y?cent(er|re)y? w|width h|height"),
    (_SIZED, "x0?|xmin|left y0?|ymin|top w|width h|height"),
]
_UNITS: dict[str, "BoxUnit"] = {
    **dict.fromkeys(["px", "pixel", "pixels"], "pixels"),
    **dict.fromkeys(["pct", "percent"], "percent"),
    **dict.fromkeys(["fraction", "norm", "normalised", "normalized", "rel"], "fractions"),
}
# Boxes may reach a little outside the picture.
LARGEST_FRACTION = 1.5
# With a line for each moment, a subject is out of sight in a pause of over this many usual steps.
_PAUSE_STEPS = 2.5
_LONGEST_STEP_SECONDS = 1.0

BoxUnit = Literal["pixels", "percent", "fractions"]


@dataclass(frozen=True)
class BoxLine:
    """A line that has a box. Its `numbers` are as written, and `seconds` is the box's time."""

    row: Row
    numbers: tuple[float, ...]
    seconds: float | None


def box_meanings(words: Sequence[str]) -> dict[str, int]:
    """The place of each box column among headers, which are given as lower-case words."""
    spare = {"box", "bbox", "bb", "in", *_UNITS}
    names = ["".join(word for word in each.split() if word not in spare) for each in words]
    # "bbox width" goes ahead of a "width" that is the picture's.
    order = sorted(range(len(names)), key=lambda at: not re.match("b?b(ox)? ", words[at]))
    for form, patterns in _SPELLINGS:
        places = [[at for at in order if re.fullmatch(p, names[at])] for p in patterns.split()]
        if all(places):
            return {meaning: found[0] for meaning, found in zip(form, places, strict=True)}
    return {}


def parse_number(cell: str) -> float:
    match = re.fullmatch(r"([-+]?\d{0,6}[.,]?\d+(e-\d+)?) ?(%|px)?", cell.lower())
    if not match:
        raise ValueError(f'"{cell}" is not an edge of a box.' if cell else "The box lacks an edge.")
    return float(match[1].replace(",", ".")) / (100 if match[3] == "%" else 1)


def box_rows(
    place: str,
    lines: list[BoxLine],
    headers: Mapping[str, str],
    finder: VideoFinder,
    *,
    has_ranges: bool,
) -> LabelSet:
    """`headers` has that of each box column by its meaning, in the order of a line's numbers."""
    found, by_video = LabelSet(), defaultdict(list)
    for line in lines:
        by_video[line.row.path].append(line)
    unit = _unit(place, lines, list(headers.values()))
    for path, own in by_video.items():
        try:
            size_wh = (100, 100) if unit == "percent" else (1, 1)
            if unit == "pixels":
                size_wh = finder.measure(path)[:2]
            corners = _corners(place, np.array([line.numbers for line in own]), headers, size_wh)
        except (ValueError, NotFoundError, VideoError) as error:
            found.reject_video(own[0].row.origin, error)
            continue
        placed = []
        for line, box in zip(own, corners.tolist(), strict=True):
            try:
                placed.append((line, clipped(box)))
            except ValueError as error:
                found.reject(line.row.origin, str(error))
        found.extend((_ranges if has_ranges else _moments)(placed))
    if _is_plain_x(headers):
        message = (
            '"x" and "y" are read as the top left corner of a box. If they are its middle, '
            'call them "cx" and "cy".'
        )
        found.warn("box_corner", place, message)
    return found


def with_subjects_as_groups(found: LabelSet, place: str) -> None:
    """A name is one individual in all videos, unless it only counts the subjects of each."""
    videos = DisjointSets[Hashable]()
    for row in found.rows:
        videos.join(row.subject or row.path, row.path)
    sizes = Counter(videos.root(path) for path in {row.path for row in found.rows})
    if all(size <= max(1, sizes.total() / 2) for size in sizes.values()):
        found.rows = [replace(row, group=row.subject) for row in found.rows]
    else:
        message = (
            "The same subjects' names recur in most videos, so they are not used as groups. To "
            'keep videos on one side of the split, name them alike in a column called "group".'
        )
        found.warn("subjects_recur", place, message)


def _unit(place: str, lines: list[BoxLine], headers: list[str]) -> BoxUnit:
    words = re.findall("[a-z]+", " ".join(headers).lower().replace("%", " percent "))
    stated = {_UNITS[word] for word in words if word in _UNITS}
    if len(stated) > 1:
        raise DataError(f"{place} gives its boxes several units, in {listed(headers)}.")
    largest = [max(line.numbers) for line in lines]
    if stated or median(largest) <= LARGEST_FRACTION:
        return stated.pop() if stated else "fractions"
    if max(largest) <= 100 + 1:
        raise DataError(
            f"{place} has boxes that could be in pixels or in percent: say which in a header, "
            f'as in "{headers[0]} (px)" or "{headers[0]} (%)".'
        )
    return "pixels"


def _corners(
    place: str, numbers: np.ndarray, headers: Mapping[str, str], size_wh: Sequence[float]
) -> np.ndarray:
    """(lines, 4) fractions, for one video. If some lie outside its picture, none can be trusted."""
    first, second = numbers[:, :2] / size_wh, numbers[:, 2:] / size_wh
    corners = as_middle = np.hstack([first - second / 2, first + second / 2])
    if "x0" in headers:
        corners = np.hstack([first, second if "x1" in headers else first + second])
    if _is_plain_x(headers) and corners.max() > 1.02 and np.abs(as_middle - 0.5).max() < 0.502:
        raise DataError(
            f'{place} has boxes that fit the picture only if "x" and "y" are their middle: call '
            'the columns "cx" and "cy" if they are, and else "left" and "top".'
        )
    if ((corners[:, :2] + corners[:, 2:]) / 2 > 1.02).any():
        width, height = size_wh
        raise ValueError(
            f"The video's boxes reach outside its picture, which is {width:g} by {height:g} in "
            "their unit. If they were drawn on a larger copy, give them as fractions."
        )
    return corners


def _is_plain_x(headers: Mapping[str, str]) -> bool:
    return bool(re.fullmatch(r"(b?b(ox)?[ _]?)?x([\W_].*)?(?<!min)", headers.get("x0", "").lower()))


def _ranges(placed: list[tuple[BoxLine, Box]]) -> LabelSet:
    """Lines of one subject and range are one clip, whose box moves from line to line."""
    found, clips = LabelSet(), defaultdict(list)
    for line, box in placed:
        row = line.row
        who = row.subject or (box if line.seconds is None else row.labels)
        clips[who, row.start, row.end].append((line, box))
    numbers: dict[Hashable, int] = {}
    for lines in clips.values():
        first = lines[0][0].row
        start, end = first.start or 0, first.end
        try:
            boxes = in_order((start if ln.seconds is None else ln.seconds, *b) for ln, b in lines)
            if boxes[-1][0] < start - 1 or boxes[0][0] > (end or np.inf) + 1:
                raise ValueError("Count the boxes' times from the video's start: none is in range.")
        except ValueError as error:
            found.reject(first.origin, str(error))
            continue
        # Where no subject is named, a box that recurs is the same subject.
        number = numbers.setdefault(tuple(row[1:] for row in boxes), len(numbers) + 1)
        rows = {line.row.labels: line.row for line, _ in reversed(lines)}
        found.rows += [
            replace(row, subject=row.subject or str(number), boxes=during(boxes, start, end))
            for row in reversed(rows.values())
            if row.labels or len(rows) == 1
        ]
    return found


def _moments(placed: list[tuple[BoxLine, Box]]) -> LabelSet:
    """A line for each moment, as trackers write them. It holds until the subject's next line."""
    found = LabelSet()
    subjects: dict[str | None, dict[tuple[float, Box], Row]] = defaultdict(dict)
    for line, box in placed:
        if line.seconds is None:
            found.reject(line.row.origin, "The line has a box and no time.")
            continue
        seen = subjects[line.row.subject]
        known = seen.get((line.seconds, box), line.row)
        labels = tuple(dict.fromkeys(known.labels + line.row.labels))
        seen[line.seconds, box] = replace(known, labels=labels)
    steps = [b - a for seen in subjects.values() for (a, _), (b, _) in pairwise(sorted(seen))]
    step = median(list(filter(None, steps)) or [_LONGEST_STEP_SECONDS])
    for name, seen in subjects.items():
        first = next(iter(seen.values()))
        try:
            found.rows += list(track_rows(replace(first, subject=name or "1"), _held(seen, step)))
        except ValueError as error:
            advice = "" if name else ' Name the subjects with --column "HEADER=subject".'
            found.reject(first.origin, f"{error}{advice}")
    return found


def _held(seen: Mapping[tuple[float, Box], Row], step: float) -> Iterator[Sighting]:
    moments = sorted(seen)
    nexts = [*(seconds for seconds, _ in moments[1:]), np.inf]
    for (seconds, box), following in zip(moments, nexts, strict=True):
        goes_on = following - seconds <= max(_PAUSE_STEPS * step, _LONGEST_STEP_SECONDS / 2)
        end, row = seconds + min(step, _LONGEST_STEP_SECONDS), seen[seconds, box]
        yield Sighting(seconds, box, row.labels, seconds, following if goes_on else end, row.origin)
