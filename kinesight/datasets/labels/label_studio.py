"""Label Studio's JSON export, and the payload of its webhooks."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import Hints, LabelSet, Problem, Row
from kinesight.datasets.labels.text import tidy
from kinesight.errors import DataError

_DEFAULT_FRAME_RATE = 24.0


def read_label_studio(file: Path, text: str, hints: Hints) -> LabelSet:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not valid JSON: {error}.") from None
    stated = re.search(r"frameRate=\\?[\"'](\d+(?:\.\d+)?)", text, re.IGNORECASE)
    rate = hints.frame_rate or (float(stated[1]) if stated else None)
    finder = VideoFinder(file, hints.videos)
    found = LabelSet()
    for number, task in enumerate(content if isinstance(content, list) else [content], start=1):
        origin = f"{file}:task {number}"
        try:
            found.rows += _task_rows(task, finder, rate or _DEFAULT_FRAME_RATE, origin)
        except ValueError as error:
            found.reject(origin, str(error))
        except (AttributeError, KeyError, TypeError):
            found.reject(origin, 'This is no Label Studio task: export the project as "JSON".')
    if not rate and any(row.end is not None for row in found.rows):
        message = (
            "The ranges are in frames, and an export does not hold the project's frame rate: "
            "give it with --frame-rate (24, unless the project's <Video> tag sets frameRate)."
        )
        found.problems.append(Problem("fatal", "unknown_frame_rate", str(file), message))
    return found


def _task_rows(task: Any, finder: VideoFinder, frame_rate: float, origin: str) -> list[Row]:
    if "task" in task:
        task = task["task"] | {"annotations": [task["annotation"]]}
    path = finder.search(*_video_names(task["data"]))
    finished = [
        annotation
        for annotation in task.get("annotations") or []
        if annotation.get("result") and not annotation.get("was_cancelled")
    ]
    # Annotators can disagree: the one marked as ground truth counts, or else the last.
    finished.sort(key=lambda annotation: bool(annotation.get("ground_truth")))
    rows = []
    for item in finished[-1]["result"] if finished else []:
        value = item.get("value", {})
        if choices := value.get("choices"):
            rows.append(Row(path, tuple(map(tidy, choices)), origin=origin))
        for span in value["ranges"] if value.get("timelinelabels") else []:
            start, end = max(0, span["start"] - 1) / frame_rate, span["end"] / frame_rate
            labels = tuple(map(tidy, value["timelinelabels"]))
            rows.append(Row(path, labels, start=start, end=end, origin=origin))
    return rows or [Row(path, origin=origin)]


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
