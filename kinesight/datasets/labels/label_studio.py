"""Label Studio's JSON export, and the payload of its webhooks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from kinesight.datasets.boxes import clipped, during, in_order
from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Row
from kinesight.datasets.labels.text import json_seconds, tidy

_DEFAULT_FRAME_RATE = 24.0
_SLIGHT_DEGREES = 10
# The keys that place a region in time: a box's keyframes, frame numbers, or seconds.
_PLACES = {"sequence", "ranges", "start"}


def is_label_studio(content: Any) -> bool:
    return not isinstance(content, dict) or "task" in content or "data" in content


def read_label_studio(
    file: Path, text: str, content: Any, hints: Hints, finder: VideoFinder
) -> LabelSet:
    stated = re.search(r"frameRate=\\?[\"'](\d+(?:\.\d+)?)", text, re.IGNORECASE)
    rate = hints.frame_rate or (float(stated[1]) if stated else None)
    reader = _Reader(finder, rate)
    found = reader.found
    for number, task in enumerate(content if isinstance(content, list) else [content], start=1):
        origin = f"{file}:task {number}"
        try:
            found.rows += reader.rows(task, origin)
        except ValueError as error:
            found.reject(origin, str(error))
        except (ArithmeticError, AttributeError, LookupError, TypeError):
            found.reject(origin, 'This is no Label Studio task: export the project as "JSON".')
    if reader.counts_frames and not rate:
        message = (
            "The ranges are in frames, and an export does not hold the project's frame rate: "
            "give it with --frame-rate (24, unless the project's <Video> tag sets frameRate)."
        )
        found.need_frame_rate(str(file), message)
    return found


class _Reader:
    def __init__(self, finder: VideoFinder, frame_rate: float | None) -> None:
        self._finder, self._rate = finder, frame_rate or _DEFAULT_FRAME_RATE
        self.found, self.counts_frames = LabelSet(), False

    def rows(self, task: Any, origin: str) -> list[Row]:
        if "task" in task:
            task = task["task"] | {"annotations": [task["annotation"]]}
        whole = Row(self._finder.search(*_video_names(task["data"])), origin=origin)
        # A choice made for one region is an item of its own, with the region's id.
        regions = defaultdict(list)
        for number, item in enumerate(self._result(task, origin)):
            value = item.get("value", {})
            if _labels(value) or _PLACES & value.keys():
                regions[item.get("id") or number].append(value)
            else:
                message = f'Annotations of the type "{item.get("type")}" are not read.'
                self.found.warn_once("unread_annotation", origin, message)
        rows: list[Row] = []
        subjects = map(str, count(1))
        for values in regions.values():
            places = [value for value in values if _PLACES & value.keys()]
            labels = tuple(dict.fromkeys(label for value in values for label in _labels(value)))
            row = replace(whole, labels=labels)
            if places and len(labels) > 1:
                message = f"A region has several labels or choices, so {SEVERAL_LABELS}."
                self.found.warn_once("several_labels", origin, message)
            if places and "sequence" in places[0]:
                rows += self._track(replace(row, subject=next(subjects)), places[0])
            else:
                rows += self._ranges(row, places[0]) if places else [row]
        return rows or [whole]

    def _result(self, task: Any, origin: str) -> list[Any]:
        finished = [
            annotation
            for annotation in task.get("annotations") or []
            if annotation.get("result") and not annotation.get("was_cancelled")
        ]
        finished.sort(key=lambda annotation: bool(annotation.get("ground_truth")))
        answers = [[item.get("value") for item in each["result"]] for each in finished]
        if any(answer != answers[-1] for answer in answers) and not finished[-1].get(
            "ground_truth"
        ):
            message = "The annotations differ and none is the ground truth, so the last is read."
            self.found.warn("unread_annotation", origin, message)
        if not finished and (task.get("predictions") or task.get("drafts")):
            message = "Predictions and drafts are not read: submit them as annotations."
            self.found.warn_once("unread_annotation", origin, message)
        return finished[-1]["result"] if finished else []

    def _ranges(self, row: Row, value: Any) -> Iterator[Row]:
        if "ranges" in value:
            for span in value["ranges"]:
                start, end = self._seconds(max(0, span["start"] - 1)), self._seconds(span["end"])
                yield replace(row, start=start, end=end)
        else:
            yield replace(row, start=json_seconds(value["start"]), end=json_seconds(value["end"]))

    def _track(self, row: Row, value: Any) -> Iterator[Row]:
        """A box lasts until a keyframe that is not `enabled`, or else until the video ends."""
        keyframes = sorted(value["sequence"], key=lambda keyframe: keyframe["frame"])
        boxes: list[tuple[float, ...]] = []
        for key in keyframes:
            seconds = json_seconds(key["time"]) if "time" in key else self._seconds(key["frame"])
            if not boxes:
                start = round(seconds * (1 - 1 / max(1, key["frame"])), 6)  # frames count from 1
            corners = key["x"], key["y"], key["x"] + key["width"], key["y"] + key["height"]
            # A subject that walks out of the picture takes its last box with it.
            with suppress(ValueError):
                boxes.append((seconds, *clipped([edge / 100 for edge in corners])))
            if abs((key.get("rotation", 0) + 180) % 360 - 180) > _SLIGHT_DEGREES:
                message = "Boxes that are turned are read as if they were upright."
                self.found.warn_once("unread_annotation", row.origin, message)
            goes_on = key.get("enabled", True)
            if boxes and (not goes_on or key is keyframes[-1]):
                last = value.get("duration") if goes_on else seconds
                end = None if last is None else json_seconds(last)
                yield replace(row, start=start, end=end, boxes=during(in_order(boxes), start, end))
                boxes = []

    def _seconds(self, frames: float) -> float:
        self.counts_frames = True
        return json_seconds(frames) / self._rate


def _labels(value: Any) -> list[str]:
    paths = [" / ".join(path) for path in value.get("taxonomy") or []]
    names = [value[key] or [] for key in value if key == "choices" or key.endswith("labels")]
    flat = [name for each in names for name in ([each] if isinstance(each, str) else each)]
    return list(filter(None, map(tidy, flat + paths)))


def _video_names(data: dict[str, Any]) -> list[str]:
    """What the task's video may be called on disk. Its URL is never fetched."""
    for key, value in data.items():
        if not isinstance(value, str):
            continue
        url = urlsplit(value)
        name = parse_qs(url.query).get("d", [unquote(url.path)])[0]
        if is_video_name(name) or is_video_name(value) or key in ("video", "video_url"):
            base = name.rpartition("/")[2]
            # An upload is renamed with eight hex digits in front.
            return [name.lstrip("/"), value, base, re.sub("^[0-9a-f]{8}-", "", base)]
    raise ValueError("The task names no video.")
