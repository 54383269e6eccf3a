"""Drawn clips, for trying Kinesight with no data at hand."""

from pathlib import Path

import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.overlays import write_mp4
from kinesight.storage.files import replacing
from kinesight_workflows.drawn_clips.figure import Figure
from kinesight_workflows.drawn_clips.poses import ACTIONS
from kinesight_workflows.drawn_clips.scenery import landscape


def draw_clip(
    path: Path,
    action: str,
    number: int,
    *,
    seconds: float = 2.0,
    size_wh: tuple[int, int] = (480, 360),
) -> None:
    """The action and the number decide everything, and looks say nothing about the action."""
    random = np.random.default_rng([list(ACTIONS).index(action), number])
    scene = landscape(size_wh, random)
    figure = Figure(ACTIONS[action], size_wh, random)
    times = np.arange(round(seconds * TICKS_PER_SECOND)) / TICKS_PER_SECOND
    with replacing(path) as file:
        write_mp4(file, (figure.drawn_on(scene, time - seconds / 2) for time in times))
