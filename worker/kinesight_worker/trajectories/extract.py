"""Trajectories of a whole video, at its own size and rate."""

from collections.abc import Iterable

import numpy as np

from kinesight.settings import Settings
from kinesight.video import Source, open_video
from kinesight_worker.trajectories.motion import FlowEstimator
from kinesight_worker.trajectories.tracker import Tracker


def extract_trajectories(video: Source, *, settings: Settings | None = None) -> np.ndarray:
    """One float32 row of 436 values for each trajectory, as docs/trajectories.md lays them out.

    A video of under 16 frames, or with no motion, gives no rows. One that cannot be read raises
    `VideoError`.

        rows = extract_trajectories("wave.mp4")
        descriptors = rows[:, DESCRIPTOR]  # (N, 426)
    """
    with open_video(video, settings=settings) as opened:
        size_wh = opened.width, opened.height
        return track((frame.grey(size_wh) for frame in opened.frames()), size_wh).rows()


def track(greys: Iterable[np.ndarray], size_wh: tuple[int, int]) -> Tracker:
    """Runs a tracker over uint8 grey frames, one step a frame."""
    estimate, tracker = FlowEstimator(size_wh), Tracker(size_wh)
    previous = None
    for grey in greys:
        if previous is not None:
            tracker.advance(previous, estimate(previous, grey))
        previous = grey
    return tracker
