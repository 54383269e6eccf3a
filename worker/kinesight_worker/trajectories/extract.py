"""Trajectories of a whole video, at its own size and rate."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kinesight.settings import Settings
from kinesight.video import Source, Video, open_video
from kinesight_worker.trajectories.motion import FlowEstimator
from kinesight_worker.trajectories.row import ROW_LENGTH
from kinesight_worker.trajectories.tracker import Tracker

_ROWS_AT_ONCE = 10_000


def extract_trajectories(video: Source, *, settings: Settings | None = None) -> np.ndarray:
    """One float32 row of 436 values for each trajectory, as docs/trajectories.md lays them out.

    A video of under 16 frames, or with no motion, gives no rows. One that cannot be read raises
    `VideoError`.

    >>> descriptors = extract_trajectories("wave.mp4")[:, DESCRIPTOR]  # (N, 426)
    """
    with open_video(video, settings=settings) as opened:
        return track(_greys(opened), (opened.width, opened.height)).rows()


def save_trajectories(video: Source, path: Path, *, settings: Settings | None = None) -> int:
    """Writes the same rows to an .npy file as they come, and returns their number.

    A minute of HD video can give gigabytes, which this never holds in memory.
    """
    with open_video(video, settings=settings) as opened, path.open("wb") as file:
        size_wh = opened.width, opened.height
        estimate, tracker = FlowEstimator(size_wh), Tracker(size_wh)
        _write_header(file, 0)
        for previous, grey in pairwise(_greys(opened)):
            tracker.advance(previous, estimate(previous, grey))
            file.write(tracker.take_finished().data)
        file.write(tracker.rows().data)
        file.seek(0)
        _write_header(file, tracker.count)  # numpy leaves room for the first axis to grow.
    for start in range(0, tracker.count, _ROWS_AT_ONCE):
        tracker.set_time_fractions(np.load(path, "r+")[start : start + _ROWS_AT_ONCE])
    return tracker.count


def track(greys: Iterable[np.ndarray], size_wh: tuple[int, int]) -> Tracker:
    """Runs a tracker over uint8 grey frames, one step a frame."""
    estimate, tracker = FlowEstimator(size_wh), Tracker(size_wh)
    for previous, grey in pairwise(greys):
        tracker.advance(previous, estimate(previous, grey))
    return tracker


def _greys(video: Video) -> Iterator[np.ndarray]:
    return (frame.grey() for frame in video.frames())


def _write_header(file: BinaryIO, count: int) -> None:
    layout = {"descr": np.dtype("f4").str, "fortran_order": False, "shape": (count, ROW_LENGTH)}
    np.lib.format.write_array_header_1_0(file, layout)
