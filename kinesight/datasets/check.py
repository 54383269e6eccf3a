"""Checks rows against their videos, and keeps the clips that can be used."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kinesight.clips import Clip, Example
from kinesight.datasets.consistency import cross_check
from kinesight.datasets.labels.rows import CheckedClip, CheckedData, LabelSet, Problem, Row
from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video import inspect_video, open_video, video_id

# People round the end of a video up, which is not worth a warning.
_END_SLACK_SECONDS = 0.5


@dataclass(frozen=True)
class _Video:
    id: str
    seconds: float


def check_labels(
    labels: LabelSet,
    *,
    settings: Settings | None = None,
    every_frame: bool = False,
    on_progress: Callable[[int], None] = lambda rows: None,
) -> CheckedData:
    """Finds every problem at once. `on_progress` gets the number of rows just done."""
    settings = settings or Settings()
    rows_of = Counter(row.path for row in labels.rows)
    videos = {}
    pool = ThreadPoolExecutor(settings.threads)
    try:
        examined = pool.map(lambda path: _examine(path, settings, every_frame), rows_of)
        for path, video in zip(rows_of, examined, strict=True):
            videos[path] = video
            on_progress(rows_of[path])
    finally:
        pool.shutdown(cancel_futures=True)

    data = CheckedData(problems=list(labels.problems), task=labels.task)
    root = os.path.commonpath([path.absolute().parent for path in rows_of] or [Path()])
    for row in labels.rows:
        video = videos[row.path]
        if isinstance(video, _Video):
            _add_clip(data, row, video, row.path.absolute().relative_to(root).as_posix())
        else:
            data.problems.append(Problem("error", video[0], row.origin, video[1]))
    cross_check(data)
    return data


def _examine(path: Path, settings: Settings, every_frame: bool) -> _Video | tuple[str, str]:
    """The video, or else a problem's code and message."""
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long.
        return "missing_video", f"{path} does not exist."
    try:
        if every_frame:
            seconds = inspect_video(path, settings=settings).seconds
        else:
            with open_video(path, settings=settings) as video:
                seconds = video.seconds
        return _Video(video_id(path), seconds)
    except VideoError as error:
        return error.code, str(error)


def _add_clip(data: CheckedData, row: Row, video: _Video, name: str) -> None:
    start, end = row.start or 0.0, video.seconds if row.end is None else row.end
    length = f"{row.path} is {video.seconds:.2f} s long"
    if row.end is not None and end <= start:
        message = f"The range ends at {end:g} s, which is not after its start at {start:g} s."
        data.problems.append(Problem("error", "empty_range", row.origin, message))
        return
    if start >= video.seconds:
        message = f"The range starts at {start:g} s, and {length}."
        data.problems.append(Problem("error", "range_outside_video", row.origin, message))
        return
    if end > video.seconds + _END_SLACK_SECONDS:
        message = f"The range ends at {end:g} s, and {length}: it is cut there."
        data.problems.append(Problem("warning", "range_outside_video", row.origin, message))
    whole = row.start is None and row.end is None
    clip = Clip(video.id) if whole else Clip(video.id, start, min(end, video.seconds))
    example = Example(clip, name, row.labels, row.split, row.group)
    data.clips.append(CheckedClip(row.path, example, video.seconds, row.origin))
