"""Features by time, for temporal models and for search. Training and serving both sample here.

A snippet is a third of a second, and has histograms of its flow. A moment is six snippets, and has
the backbone's view of its first frame. Both are counted from the start of the video.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.flow import CELLS_WH, DIRECTIONS, FLOW_WH, GRID_WH, CoarseFlow, at_rest
from kinesight.sampling.focus import own_picture, own_step
from kinesight.video import Frame

SNIPPET_TICKS = 5
MOMENT_SNIPPETS = 6
MOMENT_TICKS = MOMENT_SNIPPETS * SNIPPET_TICKS
# Flow, the edges in each of its two components, and the edges in brightness.
FIELDS = 4
HISTOGRAMS_SHAPE = (CELLS_WH[1], CELLS_WH[0], FIELDS * DIRECTIONS)

# Brings velocity and brightness to one scale.
_INPUT_SCALE = np.array([8.5, 8.5, 8.0], np.float32)
_LEVELS_PER_ROOT = 64
_ANGLES = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
_EDGE = np.cos(_ANGLES[1])
# From x, y and length to that length in a vector's own direction, falling to 0 at the next one.
_DIRECTION_TAPS = np.array(
    np.stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(DIRECTIONS, -_EDGE)]) / (1 - _EDGE),
    np.float32,
)
# In grey levels. Below these changes, flow is zero and the backbone's last answer is kept.
_NOISE, _NEW_PICTURE = 2, 8


@dataclass(frozen=True)
class Snippet:
    """`steps` is the coarse flow that the `histograms` were made of."""

    ticks: range
    histograms: np.ndarray
    encoding: Arrays
    steps: np.ndarray


def histograms(steps: np.ndarray) -> np.ndarray:
    """Steps (N, 36, 48, 3) to (12, 16, 32) uint8: the square root of each direction's strength."""
    maps = steps * _INPUT_SCALE
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    vectors = np.empty((3, *maps.shape[:3], FIELDS), np.float32)
    x, y, length = vectors
    x[..., 0], x[..., 1:] = maps[..., 0], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    y[..., 0], y[..., 1:] = maps[..., 1], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    np.sqrt(x * x + y * y, out=length)
    # Row by row, since a larger product would wake BLAS's threads, which then spin for long.
    strengths = vectors.reshape(3, -1, GRID_WH[0] * FIELDS).transpose(1, 2, 0) @ _DIRECTION_TAPS
    mean = np.maximum(strengths, 0, out=strengths).reshape(len(steps), -1).mean(axis=0)
    cells = cv2.resize(mean.reshape(*GRID_WH[::-1], -1), CELLS_WH, interpolation=cv2.INTER_AREA)
    return np.minimum(np.sqrt(cells) * _LEVELS_PER_ROOT + 0.5, 255).astype(np.uint8)


class SnippetSampler:
    """Give it the frame of every tick from a moment's first, and before that the one before."""

    def __init__(self, encode: Callable[[np.ndarray], Arrays], size_wh: tuple[int, int]) -> None:
        self._encode, self._size_wh, self._flow = encode, size_wh, CoarseFlow()
        # The latest frame, with the moment's gain, and its grey picture.
        self._frame: Frame | None = None
        self._grey = self._encoded_grey = np.zeros(FLOW_WH[::-1], np.uint8)
        self._gain = 1.0
        self._encoding: Arrays = {}
        self._steps: list[np.ndarray] = []
        self._ticks = range(0)

    def add(self, tick: int, frame: Frame, *, hurry: bool = False) -> Snippet | None:
        """Returns the snippet that this tick completes.

        With `hurry`, the backbone looks only at the start of a chunk.
        """
        if tick % MOMENT_TICKS == 0:
            self._gain = frame.needed_gain()
        self._advance(frame := replace(frame, gain=self._gain))
        if tick % (CHUNK_TICKS if hurry and self._encoding else MOMENT_TICKS) == 0:
            self._look(frame, afresh=tick % CHUNK_TICKS == 0)
        if not self._encoding:
            return None
        self._ticks = range(tick - tick % SNIPPET_TICKS, tick + 1)
        return self.finish() if len(self._ticks) == SNIPPET_TICKS else None

    def finish(self) -> Snippet | None:
        """The short snippet with which a video may end."""
        if not self._ticks:
            return None
        steps = np.stack(self._steps or [at_rest(self._grey)])
        snippet = Snippet(self._ticks, histograms(steps), self._encoding, steps)
        self._steps, self._ticks = [], range(0)
        return snippet

    def _advance(self, frame: Frame) -> None:
        last, self._frame = self._frame, frame
        if last and (last.region, last.gain) != (frame.region, frame.gain):
            # Neither a region that follows its subject nor a new gain is motion.
            self._grey = replace(last, region=frame.region, gain=frame.gain).grey(FLOW_WH)
        if not last or frame.seconds > last.seconds:
            before, self._grey = self._grey, frame.grey(FLOW_WH)
            if last:
                self._steps.append(
                    own_step(frame, self._step(before, frame.seconds - last.seconds))
                )

    def _step(self, before: np.ndarray, seconds: float) -> np.ndarray:
        if cv2.norm(before, self._grey, cv2.NORM_INF) <= _NOISE:
            return at_rest(before)
        return self._flow(before, self._grey, seconds)

    def _look(self, frame: Frame, *, afresh: bool) -> None:
        """Each chunk starts afresh, so that its features do not depend on the chunk before."""
        change = cv2.norm(self._encoded_grey, self._grey, cv2.NORM_INF)
        if afresh or change > _NEW_PICTURE or not self._encoding:
            self._encoded_grey = self._grey
            self._encoding = self._encode(own_picture(frame, self._size_wh)[None])


def stacked(snippets: Sequence[Snippet]) -> Arrays:
    """`histograms` has a row for each snippet, and `look` and `appearance` for each moment.

    `look` is the backbone's output. `appearance` is its inner layers, if it gives any.
    """
    encodings = [snippet.encoding for snippet in snippets[::MOMENT_SNIPPETS]]
    inner = "layers" if "layers" in encodings[0] else "frames"
    return {
        "histograms": np.stack([snippet.histograms for snippet in snippets]),
        "look": np.array([each["frames"].ravel() for each in encodings], np.float16),
        "appearance": np.array([each[inner].ravel() for each in encodings], np.float16),
    }
