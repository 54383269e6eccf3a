"""CVAT's XML for video, version 1.1, of a job, a task or a project."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kinesight.datasets.boxes import clipped
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Row
from kinesight.datasets.labels.text import SPLIT_WORDS, read_xml, tidy
from kinesight.datasets.labels.tiers import choose_tiers
from kinesight.datasets.labels.tracks import Sighting, track_rows
from kinesight.errors import DataError, NotFoundError, VideoError
from kinesight.specs.box_labels import COCO_NAMES
from kinesight.video.regions import Box

# What `--column` calls a track's own label.
TRACK_LABEL = "track label"
_ACTION_NAME = re.compile(r"(?<![a-z])action|activit|behavio|gesture|etho", re.IGNORECASE)
_ABOUT_THE_VIEW = re.compile(r"occlu|truncat|visib|difficult|blur|crowd|(\b|_)id$", re.IGNORECASE)
_NO_VALUE = ("", "__undefined__", "false")
# A picture whose shape differs by more than this was turned or cropped after it was labelled.
_ASPECT_SLACK = 0.35


def is_cvat(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return b"<annotations>" in stream.read(1024).replace(b"\0", b"")
    return False


def cvat_attributes(file: Path) -> list[str]:
    return [TRACK_LABEL, *_attribute_names(_parse(file))]


def read_cvat(file: Path, hints: Hints, finder: VideoFinder) -> LabelSet:
    document, found = _parse(file), LabelSet()
    names, usual = _attribute_names(document), _usual_sources(document)
    if usual == {TRACK_LABEL} or hints.columns:
        names.insert(0, TRACK_LABEL)
    chosen = choose_tiers(found, file, "attribute", names, usual, hints)
    tasks = document.findall("meta/project/tasks/task")
    tracks = defaultdict(list)
    for track in document.iterfind("track"):
        tracks[track.get("task_id") if tasks else None].append(track)
    # In a project, frames are counted on through the tasks of a subset.
    reached: dict[str | None, int] = defaultdict(int)
    for task in tasks or [next(document.iterfind("meta/*[size]"), Element("task"))]:
        reader = _TaskReader(file, document, task, chosen, reached[task.findtext("subset")])
        reached[task.findtext("subset")] += reader.frames
        try:
            own = tracks[task.findtext("id") if tasks else None]
            found.extend(reader.read(own, finder, hints.frame_rate))
        except (ValueError, NotFoundError, VideoError) as error:
            found.reject_video(f"{file}:{task.findtext('name')}" if tasks else str(file), error)
    if several := next((row for row in found.rows if len(row.labels) > 1), None):
        message = f"A box has several actions, so {SEVERAL_LABELS}."
        found.warn("several_labels", several.origin, message)
    return found


def _parse(file: Path) -> Element:
    document = read_xml(file)
    if document.tag != "annotations":
        raise DataError(f"{file} is XML, but not an export from CVAT.")
    if document.find("image") is not None:
        raise DataError(f'{file} has no tracks: export it from CVAT as "CVAT for video".')
    return document


def _attribute_names(document: Element) -> list[str]:
    return list({each.get("name", ""): 0 for each in document.iterfind("track/*/attribute")})


def _usual_sources(document: Element) -> set[str]:
    """Where the actions are: in attributes so named, or in those of a species, or in the label."""
    names = _attribute_names(document)
    if named := set(filter(_ACTION_NAME.search, names)):
        return named
    kinds = {each.text or "" for each in document.iterfind("meta//labels/label/name")}
    kinds |= {track.get("label", "") for track in document.iterfind("track")}
    changing = {
        each.findtext("name", "")
        for each in document.iterfind("meta//attributes/attribute")
        if each.findtext("mutable", "").lower() == "true"
        and each.findtext("input_type") != "number"
        and not _ABOUT_THE_VIEW.search(each.findtext("name", ""))
    }
    are_species = len(kinds) == 1 or any(kind.casefold() in COCO_NAMES for kind in kinds if kind)
    return (changing & set(names) if are_species else None) or {TRACK_LABEL}


class _TaskReader:
    """Reads the tracks of one video."""

    def __init__(
        self, file: Path, document: Element, task: Element, chosen: set[str], first_frame: int
    ) -> None:
        self._file, self._task, self._chosen, self._first_frame = file, task, chosen, first_frame
        self._meta = next(document.iterfind("meta"), task)
        step = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        self._step = int(step[1]) if step else 1
        self.frames = _whole(task, "start_frame") + self._step * _whole(task, "size")

    def read(self, tracks: list[Element], finder: VideoFinder, rate: float | None) -> LabelSet:
        found, path = LabelSet(), self._video(finder)
        whole = Row(path, split=SPLIT_WORDS.get(self._task.findtext("subset", "").casefold()))
        if not tracks:
            return LabelSet([replace(whole, origin=str(self._file))])
        width, height, seconds = finder.measure(path, rate)
        self._size_wh = self._labelled_size(width, height)
        self._times = np.arange(round(seconds * rate) + 1) / rate if rate else finder.times(path)
        self._check_length(found, path)
        for track in tracks:
            name = track.get("id", "")
            try:
                found.rows += list(track_rows(replace(whole, subject=name), self._sightings(track)))
            except ValueError as error:
                found.reject(f"{self._file}:track {name}", str(error))
        if unplaced := [row for row in found.rows if not row.boxes]:
            if len(tracks) > 1 and _at_once(found.rows, unplaced):
                raise ValueError("A point cannot place one subject among several: draw boxes.")
            message = "A track of single points has no box, so its labels are the whole picture's."
            found.warn("no_boxes", unplaced[0].origin, message)
        return found

    def _video(self, finder: VideoFinder) -> Path:
        """A job's export names no video, and a project's may name only its tasks."""
        source = self._task.findtext("source") or self._meta.findtext("source")
        if source:
            return finder.linked(self._file, source)
        names = [self._task.findtext("name")]
        if self._meta.find("project") is None:
            names += finder.names_of(self._file)
        if not any(names):
            raise ValueError("The task names no video.")
        return finder.search(*filter(None, names))

    def _labelled_size(self, width: int, height: int) -> tuple[int, int]:
        """The size of the copy that was labelled, which need not be that of this one."""
        sizes = [*self._task.iterfind("original_size"), *self._meta.iterfind("original_size")]
        stated = [_whole(size, side) for size in sizes[:1] for side in ("width", "height")]
        if not stated or not all(stated):
            return width, height
        if abs(math.log(stated[0] / stated[1] * height / width)) > _ASPECT_SLACK:
            raise ValueError(
                f"The boxes were drawn on {stated[0]} by {stated[1]} pixels, and the video has "
                f"{width} by {height}, which is another shape."
            )
        return stated[0], stated[1]

    def _check_length(self, found: LabelSet, path: Path) -> None:
        count = len(self._times) - 1
        message = (
            f"CVAT counted {self.frames:,} frames, and {path} has {count:,}. If another copy was "
            "labelled, give that one's rate with --frame-rate."
        )
        slack = 2 * self._step + 0.01 * count
        if self.frames > count + slack:
            raise ValueError(message)
        if self._task.tag == "task" and 0 < self.frames < count - slack:
            found.warn("fewer_frames", str(self._file), message)

    def _sightings(self, track: Element) -> Iterator[Sighting]:
        """A shape holds until the next, so a file may list every frame or only the keyframes."""
        shapes = [shape for shape in track if shape.get("frame") is not None]
        frames = [int(_number(shape, "frame")) - self._first_frame for shape in shapes]
        order = sorted(zip(frames, range(len(shapes)), strict=True))
        last_frame = len(self._times) - 1
        for (frame, at), (following, _) in zip(order, [*order[1:], (None, 0)], strict=False):
            if not 0 <= frame <= last_frame + self._step + 0.01 * last_frame:
                raise ValueError(f"The video has no frame {frame}.")
            if shapes[at].get("outside") == "1" or frame >= last_frame:
                continue
            stop = min(last_frame, frame + self._step if following is None else following)
            start, end = self._times[[frame, stop]].tolist()
            try:
                box = self._box(shapes[at])
            except _OutOfSightError:
                continue
            origin = f"{self._file}:track {track.get('id')}, frame {frame}"
            yield Sighting(start, box, self._labels(track, shapes[at]), start, end, origin)

    def _labels(self, track: Element, shape: Element) -> tuple[str, ...]:
        """A ticked checkbox is an action of its own name."""
        values = {each.get("name", ""): each.text or "" for each in shape.iterfind("attribute")}
        values[TRACK_LABEL] = track.get("label", "")
        labels = (
            tidy(name if value.strip().lower() == "true" else value)
            for name, value in values.items()
            if name in self._chosen and value.strip().lower() not in _NO_VALUE
        )
        return tuple(dict.fromkeys(labels))

    def _box(self, shape: Element) -> Box | None:
        """The upright box round any shape. A single point has none."""
        points = _points(shape) / self._size_wh
        if len(points) == 1 and shape.tag == "points":
            return None
        try:
            return clipped([*points.min(axis=0).tolist(), *points.max(axis=0).tolist()])
        except ValueError:
            raise _OutOfSightError from None


class _OutOfSightError(Exception):
    """The shape has left the picture, or shrunk to nothing, without being marked as outside."""


def _points(shape: Element) -> np.ndarray:
    """(N, 2) pixels that span a shape."""
    if shape.tag in ("box", "ellipse"):
        names = ("xtl", "ytl", "xbr", "ybr") if shape.tag == "box" else ("cx", "cy", "rx", "ry")
        first, second = np.reshape([_number(shape, name) for name in names], (2, 2))
        middle, reach = first, second
        if shape.tag == "box":
            middle, reach = (first + second) / 2, (second - first) / 2
        angle = math.radians(_number(shape, "rotation", "0"))
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        reach = cos * reach + sin * reach[::-1]
        return np.array([middle - reach, middle + reach])
    if shape.tag == "mask":
        numbers = [_number(shape, name) for name in ("left", "top", "width", "height")]
        return np.reshape(numbers, (2, 2)).cumsum(axis=0)
    # A skeleton's points lie in elements of their own.
    listed = ";".join(e.get("points", "") for e in shape.iter() if e.get("outside") != "1")
    if not shape.get("points") and shape.tag != "skeleton":
        raise ValueError(f'Shapes of the kind "{shape.tag}" are not read.')
    return np.array(re.findall(r"[^,;\s]+", listed), float).reshape(-1, 2)


def _at_once(rows: list[Row], unplaced: list[Row]) -> bool:
    return any(
        other is not row
        and (other.start or 0) < (row.end or 0) > (row.start or 0) < (other.end or 0)
        for row in unplaced
        for other in rows
    )


def _number(shape: Element, name: str, default: str = "") -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(shape.get(name, default))):
            return value
    raise ValueError(f'A {shape.tag} has no number for "{name}".')


def _whole(element: Element, name: str) -> int:
    text = element.findtext(name, "").strip()
    return int(text) if text.isdecimal() and len(text) < 12 else 0
