"""Video that is a row of separate pictures at a constant rate, and frames in memory as one."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.errors import LimitError, VideoError
from kinesight.settings import Settings
from kinesight.video.frame import Display, Frame
from kinesight.video.reader import (
    MAX_FRAME_RATE,
    Video,
    check_length,
    check_size,
    handover_seconds,
    only_a_picture,
)

_MEMORY_FRAME_RATE = 25
_MAX_COPIED_BYTES = 2 * 2**30


class Pictures(Video):
    def __init__(self, name: str, count: int, rate: float, settings: Settings) -> None:
        self.name, self._count, self._rate = name, count, rate
        if count < 2:
            raise only_a_picture(name) if count else VideoError(f"{name} has no frames.")
        if rate > MAX_FRAME_RATE:
            raise LimitError(f"{name} has over {MAX_FRAME_RATE} frames a second.")
        self.seconds = count / rate
        check_length(name, self.seconds, settings)
        self._display = Display(self._picture(0))
        self.width, self.height = self._display.width, self._display.height
        check_size(name, self.width, self.height, settings)
        self._picture(count - 1)
        self._measure_depth()

    def frames(self) -> Iterator[Frame]:
        return map(self._frame, range(self._count))

    def at_ticks(self, ticks: Iterable[int], *, verify: bool = False) -> Iterator[Frame]:
        last_tick = ticks_between(None, None, self.seconds)[-1]
        unchecked = None
        for tick in ticks:
            index = self._index(tick)
            if verify:
                first = self._index(max(tick - 1, 0)) + 1 if unchecked is None else unchecked
                unchecked = self._count if tick >= last_tick else index + 1
                for skipped in set(range(first, unchecked)) - {index}:
                    self._check(skipped)
            yield self._frame(index)

    def close(self) -> None:
        """Nothing stays open between pictures."""

    @abstractmethod
    def _picture(self, index: int) -> av.VideoFrame: ...

    def _check(self, index: int) -> None:
        self._picture(index)

    def _index(self, tick: int) -> int:
        late = tick / TICKS_PER_SECOND - handover_seconds(0, 1 / self._rate)
        return min(max(0, math.ceil(late * self._rate)), self._count - 1)

    def _frame(self, index: int) -> Frame:
        return Frame(index / self._rate, self._picture(index), self._display)


class FramesInMemory(Pictures):
    """uint8 RGB frames. An array or a list is used in place; any other iterable is copied."""

    def __init__(self, frames: Iterable[np.ndarray], name: str, settings: Settings) -> None:
        self.name, rate = name, settings.frame_rate or _MEMORY_FRAME_RATE
        self._arrays: Sequence[np.ndarray] | np.ndarray
        if isinstance(frames, np.ndarray):
            if frames.ndim != 4:
                raise VideoError(
                    f"{name} is an array of shape {frames.shape}, not (frames, height, width, 3)."
                )
            self._arrays = frames
        else:
            self._arrays = self._collect(frames, rate, settings)
        super().__init__(name, len(self._arrays), rate, settings)

    def _collect(
        self, frames: Iterable[np.ndarray], rate: float, settings: Settings
    ) -> list[np.ndarray]:
        arrays: list[np.ndarray] = []
        # A generator may fill one buffer again and again.
        copy = not isinstance(frames, list | tuple)
        for frame in frames:
            array = self._as_rgb(frame, len(arrays))
            if arrays and array.shape != arrays[0].shape:
                raise VideoError(
                    f"Frame {len(arrays)} of {self.name} has the shape {array.shape}, "
                    f"and the first has {arrays[0].shape}."
                )
            arrays.append(array.copy() if copy else array)
            check_length(self.name, len(arrays) / min(rate, MAX_FRAME_RATE), settings)
            if copy and len(arrays) * array.nbytes > _MAX_COPIED_BYTES:
                raise LimitError(
                    f"{self.name} yields over {_MAX_COPIED_BYTES >> 30} GiB of frames, the limit "
                    "for an iterator: give fewer frames, or an array, a list or a video file."
                )
        return arrays

    def _as_rgb(self, frame: object, index: int) -> np.ndarray:
        array = np.asarray(frame)
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
            raise VideoError(
                f"Frame {index} of {self.name} is {array.dtype} of shape {array.shape}, "
                "not uint8 RGB of shape (height, width, 3)."
            )
        return array

    def _picture(self, index: int) -> av.VideoFrame:
        array = np.ascontiguousarray(self._as_rgb(self._arrays[index], index))
        return av.VideoFrame.from_ndarray(array, "rgb24")

    def _check(self, index: int) -> None:
        """Memory holds no damage."""
