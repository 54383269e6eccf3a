"""A video file: which frames to decode for the ticks that are wanted, and whether it is whole."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import av

from kinesight.clips import TICKS_PER_SECOND, ticks_between
from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.containers import JPEG_STREAMS
from kinesight.video.cursor import Cursor
from kinesight.video.frame import Display, Frame
from kinesight.video.packets import Packets
from kinesight.video.reader import Video, check_length, check_size, only_a_picture
from kinesight.video.structure import check_structure

_QUICK_TO_CHECK_BYTES = 4 * 2**20
# Stores may hold bare streams that state no rate, with features extracted at this one.
_STORED_FRAME_RATE = 25


class VideoFile(Video):
    def __init__(self, file: BinaryIO, name: str, settings: Settings, owned: ExitStack) -> None:
        """Takes over what `owned` holds, and closes it with the video."""
        self.name, self._file = name, file
        is_small = file.seek(0, 2) <= _QUICK_TO_CHECK_BYTES
        with ExitStack() as cleanup, self._decoding():
            self._packets = packets = Packets(file, name, settings)
            cleanup.callback(packets.close)
            self.needs_rate = False
            if not packets.states_rate:
                self._assume_rate(settings)
                if not settings.frame_rate and packets.format not in JPEG_STREAMS:
                    self.needs_rate, self.assumed_frame_rate = True, _STORED_FRAME_RATE
            if self.assumed_frame_rate:
                packets.play_at(self.assumed_frame_rate)
            self._structure_checked = False
            self._check_structure(thorough=is_small)
            ending = packets.measure()
            if ending is None:
                raise VideoError(f"{name} has no frames.")
            self._cursor = cursor = Cursor(packets, name)
            self._display = Display(cursor.picture, packets.stream.sample_aspect_ratio)
            self.width, self.height = self._display.width, self._display.height
            check_size(name, self.width, self.height, settings)

            self._last_seconds, self.seconds = map(cursor.seconds_of, ending)
            self._ending_checked = False
            if not packets.has_display_times:
                last_duration = self.seconds - self._last_seconds
                self._check_ending()
                self._last_seconds, self.seconds = cursor.seconds, cursor.seconds + last_duration
            if self._last_seconds <= 0:
                raise only_a_picture(name)
            check_length(name, self.seconds, settings)
            self._measure_depth()
            owned.push(cleanup.pop_all())
        self._cleanup = owned.pop_all()

    def frames(self) -> Iterator[Frame]:
        with self._decoding():
            self._check_structure(thorough=True)
            self._cursor.begin(0, wanted=None)
            yield self._frame()
            while self._cursor.step():
                yield self._frame()
            self._check_ending()

    def at_ticks(self, ticks: Iterable[int], *, verify: bool = False) -> Iterator[Frame]:
        instants = [tick / TICKS_PER_SECOND for tick in ticks]
        if not instants:
            return
        last_instant = ticks_between(None, None, self.seconds)[-1] / TICKS_PER_SECOND
        with self._decoding():
            if verify:
                self._check_structure(thorough=True)
            self._cursor.begin(instants[0], wanted=None if verify else instants)
            for count, instant in enumerate(instants, 1):
                self._cursor.move_to(instant)
                frame = self._frame()
                # Before the last frame is handed over, since a caller need not ask for more.
                if count == len(instants) and verify and instant >= last_instant:
                    self._decode_to_end()
                elif count == len(instants) and not verify:
                    self._check_ending()
                yield frame

    def adjustments(self) -> list[str]:
        notes = super().adjustments()
        if self.assumed_frame_rate:
            notes.append("bare stream")
        return [*notes, "gaps"] if self._packets.has_gaps else notes

    def close(self) -> None:
        self._cleanup.close()

    def _frame(self) -> Frame:
        return Frame(self._cursor.seconds, self._cursor.picture, self._display)

    def _check_structure(self, *, thorough: bool) -> None:
        if not self._structure_checked:
            container, needed = self._packets.format, self._packets.needed_bytes()
            check_structure(
                self._file, self.name, container, needed_bytes=needed, thorough=thorough
            )
            self._structure_checked = thorough

    def _check_ending(self) -> None:
        if not self._ending_checked:
            self._cursor.run_to_end(self._last_seconds)
            self._ending_checked = True

    def _decode_to_end(self) -> None:
        while self._cursor.step():
            pass
        self._ending_checked = True

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise VideoError(f"{self.name} is damaged or cut short.") from error
