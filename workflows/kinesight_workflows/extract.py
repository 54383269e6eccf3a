"""Fills the store with the features that clips lack."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kinesight.clips import Clip
from kinesight.errors import KinesightError
from kinesight.features import Features
from kinesight.settings import Settings
from kinesight_workflows.extras import require_extras
from kinesight_workflows.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Extraction:
    """`cost` is CPU seconds for each second of video, or None if too little was computed here."""

    failures: dict[Clip, KinesightError]
    cost: float | None = None


def extract_clips(
    sources: Mapping[Clip, Path | None],
    features: Features,
    settings: Settings,
    on_progress: OnProgress = ignore_progress,
) -> Extraction:
    """A clip's source is its file, or None for a video that was uploaded to the store."""
    require_extras("worker")
    from kinesight_workflows.executors.pool import extract_files

    items, done = [(path, clip) for clip, path in sources.items() if path], 0.0

    def advance(clips: float) -> None:
        nonlocal done
        done += clips
        on_progress(Progress("Extracting", done / len(items)))

    failures = extract_files(items, features.store.url, features.preset, settings, advance)
    return Extraction({failure.clip: failure.error for failure in failures})
