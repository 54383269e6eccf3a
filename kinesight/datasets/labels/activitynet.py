"""ActivityNet's JSON, which THUMOS, HACS and most tools for action detection use as well."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.labels.text import json_seconds, listed, parse_split, tidy

# These are read, repeat what is read, or describe the video file.
_KNOWN_KEYS = {
    *("annotations", "subset", "segment", "label", "label_id", "segment(frames)"),
    *("duration", "duration_second", "duration_frame", "feature_frame", "frame", "fps", "rfps"),
    *("resolution", "url"),
}


def is_activitynet(content: Any) -> bool:
    """MMAction2 keeps the videos at the top, with no "database" around them."""
    videos = content.get("database", content) if isinstance(content, dict) else None
    return isinstance(videos, dict) and any(
        isinstance(video, dict) and key not in ("task", "data") and "annotations" in video
        for key, video in videos.items()
    )


def read_activitynet(file: Path, content: Any, finder: VideoFinder) -> LabelSet:
    found = LabelSet()
    keys: set[str] = set()
    for name, video in content.get("database", content).items():
        origin = f"{file}:{name}"
        try:
            # The official downloader puts "v_" before YouTube's id.
            path = finder.search(name, f"v_{name}", name.removeprefix("v_"))
            whole = Row(path, split=parse_split(video.get("subset") or ""), origin=origin)
            annotations = list(video.get("annotations") or [])
            keys.update(video, *annotations)
        except ValueError as error:
            found.reject(origin, str(error))
        except (AttributeError, TypeError):
            found.reject(origin, 'A video must be an object with a list of "annotations".')
        else:
            found.rows += [] if annotations else [whole]
            for number, annotation in enumerate(annotations, start=1):
                _add_range(found, replace(whole, origin=f"{origin} #{number}"), annotation)
    if unread := sorted(map(str, keys - _KNOWN_KEYS)):
        found.warn("unread_annotation", str(file), f"Keys that are not read: {listed(unread)}.")
    return found


def _add_range(found: LabelSet, row: Row, annotation: Any) -> None:
    match annotation:
        case {"segment": [start, end], "label": str() | int() as label} | {
            "segment": [start, end],
            "label_id": int() as label,
        } if name := tidy(str(label)):
            try:
                start, end = json_seconds(start), json_seconds(end)
                found.rows.append(replace(row, labels=(name,), start=start, end=end))
            except ValueError as error:
                found.reject(row.origin, str(error))
        case _:
            found.reject(row.origin, 'An annotation needs a "label" and a "segment" of two times.')
