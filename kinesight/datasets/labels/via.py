"""Projects saved by version 3 of the VGG Image Annotator (VIA)."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import SEVERAL_LABELS, Hints, LabelSet, Row
from kinesight.datasets.labels.text import json_seconds, listed, tidy
from kinesight.datasets.labels.tiers import choose_tiers
from kinesight.errors import DataError

_DELETED_FLAG = 1
_IMAGE_AND_AUDIO_TYPES = (2, 8)
_INLINE_LOCATION = 4
# The timeline that VIA shows before any is named.
_NO_VALUE = "_DEFAULT"
_DAMAGE = (AttributeError, LookupError, TypeError, ValueError)


def is_via(content: Any) -> bool:
    parts = ("attribute", "file", "view", "metadata")
    return isinstance(content, dict) and all(isinstance(content.get(p), dict) for p in parts)


def attribute_names(project: Any) -> list[str]:
    return [_name(project, key) for key in project["attribute"]]


def read_via(file: Path, project: Any, hints: Hints, finder: VideoFinder) -> LabelSet:
    found = LabelSet()
    try:
        entries = _entries_by_view(found, file, project)
        every = [entry for view in entries.values() for entry in view.values()]
        # Where there are segments, the attributes of a whole file more likely describe it.
        segments = [entry for entry in every if len(entry.get("z") or []) == 2] or every
        used, usual = (_used_attributes(project, each) for each in (every, segments))
        chosen = choose_tiers(found, file, "attribute", used, set(usual), hints)
        points: list[str] = []
        for view, annotations in entries.items():
            count = len(found.rows)
            if not (path := _video(found, file, project, view, finder)):
                continue
            for key, entry in annotations.items():
                labels, times = _labels(project, entry, chosen), entry.get("z") or []
                is_passed_over = not labels and (_used_attributes(project, [entry]) or not times)
                if len(times) == 1:
                    points += labels[:1] or ["unlabelled"]
                elif not is_passed_over:
                    _add_clip(found, path, labels, times, f"{file}:{key}")
            found.rows += [] if len(found.rows) > count else [Row(path, origin=f"{file}:{view}")]
    except _DAMAGE as error:
        raise DataError(f"{file} is a damaged VIA project: {error!r}.") from None
    found.skip_points(str(file), points)
    return found


def _entries_by_view(found: LabelSet, file: Path, project: Any) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = defaultdict(dict, {view: {} for view in project["view"]})
    for key, entry in project["metadata"].items():
        if int(entry.get("flg") or 0) & _DELETED_FLAG:
            continue
        if entry.get("xy"):
            message = "Regions drawn on frames, like this one, are not read."
            found.warn_once("unread_annotation", f"{file}:{key}", message)
        else:
            entries[str(entry["vid"])][key] = entry
    return entries


def _video(
    found: LabelSet, file: Path, project: Any, view: str, finder: VideoFinder
) -> Path | None:
    origin = f"{file}:view {view}"
    if view not in project["view"]:
        found.reject(origin, "Annotations belong to this view, which the project no longer has.")
        return None
    first, *others = (project["file"][str(key)] for key in project["view"][view]["fid_list"])
    if first.get("type") in _IMAGE_AND_AUDIO_TYPES and not is_video_name(first["fname"]):
        found.warn("not_a_video", origin, f'"{first["fname"]}" is skipped: it is no video.')
        return None
    if others:
        names = listed(other["fname"] for other in others)
        found.warn("unread_video", origin, f"Only a view's first file is read, not {names}.")
    source = None if first.get("loc") == _INLINE_LOCATION else first.get("src")
    try:
        return finder.linked(file, *filter(None, [source, first["fname"]]))
    except ValueError as error:
        found.reject(origin, str(error))
        return None


def _add_clip(found: LabelSet, path: Path, labels: list[str], times: Any, origin: str) -> None:
    try:
        if len(times) > 2:
            raise ValueError(f"The segment has {len(times)} times, and not a start and an end.")
        start, end = map(json_seconds, times) if times else (None, None)
    except ValueError as error:
        return found.reject(origin, str(error))
    if len(labels) > 1:
        message = f"Annotations like this one have several values, so {SEVERAL_LABELS}."
        found.warn_once("several_labels", origin, message)
    found.rows.append(Row(path, tuple(labels), start=start, end=end, origin=origin))


def _name(project: Any, key: str) -> str:
    attribute = project["attribute"].get(key)
    return str(attribute.get("aname", key)) if isinstance(attribute, dict) else key


def _values(entry: Any) -> dict[str, str]:
    values = (entry.get("av") or {}).items()
    return {key: str(value) for key, value in values if value not in (None, "", _NO_VALUE)}


def _used_attributes(project: Any, entries: list[Any]) -> list[str]:
    return list(dict.fromkeys(_name(project, key) for entry in entries for key in _values(entry)))


def _labels(project: Any, entry: Any, chosen: set[str]) -> list[str]:
    """A value is an option's id, the ids of ticked boxes with commas between, or free text."""
    labels = []
    for key, value in _values(entry).items():
        if _name(project, key) in chosen:
            options = project["attribute"].get(key, {}).get("options") or {}
            ids = value.split(",")
            ids = ids if all(each in options for each in ids) else [value]
            labels += [tidy(str(options.get(each) or each)) for each in ids]
    return list(dict.fromkeys(filter(None, labels)))
