"""A panel for each teacher, laid out as a contact sheet or as a video."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import BinaryIO

import av
import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip
from kinesight.errors import UsageError
from kinesight.features import Features, titles
from kinesight.overlays.drawing import can_draw, caption, draw
from kinesight.sampling.chunks import CHUNK_TICKS, chunks_touching, sampled_ticks
from kinesight.video import Video

_LONG_SIDE = 480
_SHEET_ROWS = 6


def contact_sheet(video: Video, features: Features, clip: Clip) -> np.ndarray:
    """RGB: a column for each teacher, and a row for each of a few instants."""
    ticks = features.ticks(clip)
    # By default these are the very frames that the detector saw.
    chunks = chunks_touching(ticks, video.seconds)
    shown = [tick for chunk in chunks for tick in sampled_ticks(chunk, 1) if tick in ticks]
    shown = shown[:: math.ceil(len(shown) / _SHEET_ROWS)] if shown else [ticks[len(ticks) // 2]]
    return np.vstack([np.hstack(panels) for panels in _panels(video, features, clip, shown)])


def write_video(
    video: Video,
    features: Features,
    clip: Clip,
    file: BinaryIO,
    on_progress: Callable[[int], None] = lambda ticks: None,
) -> None:
    """An MP4 with the panels in a grid."""

    def pictures() -> Iterator[np.ndarray]:
        for panels in _panels(video, features, clip, features.ticks(clip)):
            yield _grid(panels)
            on_progress(1)

    write_mp4(file, pictures())


def write_mp4(file: BinaryIO, pictures: Iterable[np.ndarray]) -> None:
    """H.264 that browsers play, from one RGB picture a tick. Their sides must be even."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", TICKS_PER_SECOND, {"preset": "veryfast"})
        stream.pix_fmt, stream.codec_context.thread_count = "yuv420p", 1
        for index, picture in enumerate(pictures):
            if not index:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def _panels(
    video: Video, features: Features, clip: Clip, ticks: Sequence[int]
) -> Iterator[list[np.ndarray]]:
    teachers = {title: s for title, s in titles(features.preset.teachers).items() if can_draw(s)}
    if not teachers:
        raise UsageError("None of this preset's teachers sees anything that can be drawn.")
    scale = _LONG_SIDE / max(video.width, video.height)
    width, height = (2 * math.ceil(side * scale / 2) for side in (video.width, video.height))
    extracted = chunks_touching(features.ticks(clip), video.seconds)

    @lru_cache(maxsize=1)
    def observations(start: int) -> dict[str, Arrays]:
        """One chunk's, and a second on either side for trajectories that cross its ends."""
        first = max(start - TICKS_PER_SECOND, extracted[0].start)
        stop = min(start + CHUNK_TICKS + TICKS_PER_SECOND, extracted[-1].stop)
        window = Clip(clip.video_id, first / TICKS_PER_SECOND, stop / TICKS_PER_SECOND)
        return {title: features.observations(window, spec) for title, spec in teachers.items()}

    for tick, frame in zip(ticks, video.at_ticks(ticks), strict=True):
        picture, seen = frame.rgb((width, height)), observations(tick - tick % CHUNK_TICKS)
        panels = [draw(picture, spec, seen[title], tick) for title, spec in teachers.items()]
        for title, panel in zip(teachers, panels, strict=True):
            caption(panel, f"{title}  {tick / TICKS_PER_SECOND:.1f} s", (0, height))
        yield panels


def _grid(panels: list[np.ndarray]) -> np.ndarray:
    columns = math.ceil(math.sqrt(len(panels)))
    cells = panels + [np.zeros_like(panels[0])] * (-len(panels) % columns)
    return np.vstack([np.hstack(cells[at : at + columns]) for at in range(0, len(cells), columns)])
