"""Checks listed clips against their videos, and keeps those that can be used."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kinesight.clips import MAX_CLASSES, Clip, Example, VideoPath
from kinesight.datasets.consistency import cross_check
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.labels import LabelSet, Row
from kinesight.errors import DataError, NotFoundError
from kinesight.settings import Settings
from kinesight.video import inspect_video, open_video, video_id
from kinesight.video.batches import Unreadable, read_each

if TYPE_CHECKING:
    from kinesight.storage.catalogue import Catalogue

# People round the end of a video up, which is not worth a warning.
_END_SLACK_SECONDS = 0.5
# A spreadsheet's fractions of a day make ranges shorter than this.
_SHORTEST_SECONDS = 0.001

# A video's id and its length in seconds, or the reason why it cannot be used.
Examined = tuple[str, float] | Unreadable


def check_files(
    labels: LabelSet,
    settings: Settings,
    *,
    every_frame: bool = False,
    on_fraction: Callable[[float], None] = lambda done: None,
) -> Dataset:
    """Finds every problem of a label file or of class folders at once."""

    def examine(path: VideoPath) -> tuple[str, float]:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name too long.
            raise NotFoundError(f"{path} does not exist.")
        if every_frame:
            inspect_video(path, settings=settings)
        with open_video(path, settings=settings) as video:
            return video_id(path, settings, video), video.seconds

    _check_class_count(label for row in labels.rows for label in row.labels)
    videos = read_each(examine, (row.source for row in labels.rows), settings.threads, on_fraction)
    data = Dataset(labels.rows, problems=list(labels.problems), task=labels.task)
    root = os.path.commonpath([Path(path).absolute().parent for path in videos] or [Path()])
    for row in labels.rows:
        name = row.path.absolute().relative_to(root).as_posix()
        clip = Clip("", row.start, row.end, row.subject, row.boxes)
        listed = Example(clip, name, row.labels, row.split, row.group, row.source, row.origin)
        _add_clip(data, listed, videos[row.source])
    _find_partly_labelled(data)
    cross_check(data)
    return data


def check_uploads(
    catalogue: "Catalogue",
    name: str,
    settings: Settings,
    *,
    every_frame: bool = False,
    on_fraction: Callable[[float], None] = lambda done: None,
) -> Dataset:
    """The same for a data set in the store."""

    def examine(id: str) -> tuple[str, float]:
        video = catalogue.video(id)
        if every_frame:
            with catalogue.open(id) as source:
                inspect_video(source, name=video.name, settings=settings)
        return id, video.seconds

    rows, config = catalogue.rows(name), catalogue.config(name)
    _check_class_count(label for row in rows for label in row.labels)
    videos = read_each(examine, (row.video_id for row in rows), settings.threads, on_fraction)
    task = "multi" if any(len(row.labels) > 1 for row in rows) else config.task or "single"
    data = Dataset(task=task, background=config.background, stored_as=name)
    for row in rows:
        origin = f"{name}/{row.name}" + (f" from {row.start:g} s" if row.start else "")
        cells = row.labels, row.split, row.group
        origin += f", subject {row.subject}" if row.subject else ""
        place = row.start, row.end, origin
        data.rows.append(Row(Path(row.name), *cells, *place, subject=row.subject, boxes=row.boxes))
        listed = Example(row.clip, row.name, *cells, origin=origin)
        _add_clip(data, listed, videos[row.video_id])
    _find_partly_labelled(data)
    cross_check(data)
    return data


def _find_partly_labelled(data: Dataset) -> None:
    """An unlabelled whole video beside its labelled ranges says that more are to be labelled."""
    has_ranges = {e.clip.video_id for e in data.examples if e.labels and e.clip.end}
    markers = {
        e.clip.video_id: e
        for e in data.examples
        if e.clip.video_id in has_ranges and not e.labels and e.clip.end is None
    }
    data.partly_labelled, kept = set(markers), []
    for example in data.examples:
        if not (marker := markers.get(example.clip.video_id)):
            kept.append(example)
        elif example.labels or example.clip.end:
            split, group = example.split or marker.split, example.group or marker.group
            kept.append(replace(example, split=split, group=group))
    data.examples = kept


def _check_class_count(labels: Iterable[str]) -> None:
    if (count := len({label.casefold() for label in labels})) > MAX_CLASSES:
        raise DataError(f"The labels name {count:,} classes, over the limit of {MAX_CLASSES:,}.")


def _add_clip(data: Dataset, listed: Example, video: Examined) -> None:
    if not isinstance(video, tuple):
        code = "missing_video" if isinstance(video, NotFoundError) else video.code
        return data.report("error", code, listed, str(video))
    (id, seconds), (start, end) = video, listed.clip.span
    length = f"{listed.path or listed.name} is {seconds:.2f} s long"
    if end <= start:
        message = f"The range ends at {end:g} s, which is not after its start at {start:g} s."
        return data.report("error", "empty_range", listed, message)
    if end - start < _SHORTEST_SECONDS:
        message = (
            f"The range lasts {end - start:.2g} s, less than a frame: are its times in seconds?"
        )
        return data.report("error", "empty_range", listed, message)
    if start >= seconds:
        message = f"The range starts at {start:g} s, and {length}."
        return data.report("error", "range_outside_video", listed, message)
    if listed.clip.end and end > seconds + _END_SLACK_SECONDS:
        message = f"The range ends at {end:g} s, and {length}: it is cut there."
        data.report("warning", "range_outside_video", listed, message)
    whole = listed.clip.start is None and listed.clip.end is None and not listed.clip.boxes
    clip = replace(listed.clip, video_id=id, start=start, end=min(end, seconds))
    data.seconds[id] = seconds
    data.examples.append(replace(listed, clip=Clip(id) if whole else clip))
