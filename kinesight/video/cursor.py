"""A position among a stream's decoded pictures, which moves forward as cheaply as it can."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator

import av

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import LimitError, VideoError
from kinesight.video.packets import Packets
from kinesight.video.reader import MAX_FRAME_RATE, handover_seconds

_NEAR_SECONDS = 0.3  # within this, decoding on beats looking for a keyframe
_SEEK_SECONDS = 4  # beyond this, seeking beats reading on
_MAX_WAITING = 600
_NEIGHBOURS = 8  # how far from its neighbours in time a packet is likely to be stored
_CAN_SKIP_FRAMES = {"h264", "hevc"}


class Cursor:
    """Stands on `picture`, which is shown `seconds` after the video's first picture."""

    picture: av.VideoFrame
    seconds: float
    _ahead: tuple[float, av.VideoFrame] | None

    def __init__(self, packets: Packets, name: str) -> None:
        self._packets, self._name = packets, name
        self._waiting: deque[av.Packet] = deque()
        self._recent: deque[int] = deque(maxlen=2 * _NEIGHBOURS + 1)
        self._wanted: list[float] | None = None
        self._origin: int | None = None
        self._can_jump, self._skimming = True, False
        self.seconds = 0.0
        self._decode_from_here()

    def seconds_of(self, stamp: int) -> float:
        return (stamp - (self._origin or 0)) * self._packets.time_base

    def begin(self, seconds: float, wanted: list[float] | None) -> None:
        """Starts a pass. With `wanted` instants, it may skip the pictures that serve none."""
        self._wanted, self._skimming = wanted, False
        lead = max(0, seconds - 1 / TICKS_PER_SECOND)
        if self._skipped or self.seconds > seconds:
            self._seek(lead)
        else:
            self.skip_towards(lead)

    def move_to(self, seconds: float) -> None:
        if self._wanted is not None:
            self.skip_towards(seconds)
        while (ahead := self._peek()) and seconds > handover_seconds(self.seconds, ahead[0]):
            self.step()

    def step(self) -> bool:
        """Moves to the next picture, if there is one."""
        if (ahead := self._peek()) is None:
            return False
        (self.seconds, self.picture), self._ahead = ahead, None
        return True

    def run_to_end(self, last_seconds: float) -> None:
        """Checks the last pictures. If far off, in a file that states its size, by parsing only."""
        far = last_seconds - self.seconds > _SEEK_SECONDS
        self._skimming = far and self._wanted is not None and self._packets.states_size
        self.skip_towards(last_seconds)
        while self.step():
            pass

    def skip_towards(self, seconds: float) -> None:
        """Jumps to the last keyframe before the instant, if that lies ahead."""
        if not self._can_jump or seconds - self.seconds < _NEAR_SECONDS:
            return
        far = self.seconds_of(self._read_up_to) + _SEEK_SECONDS < seconds
        if far and self._packets.can_seek_between(self._read_up_to, self._stamp_before(seconds)):
            self._seek(seconds)
        elif self._drop_before_keyframe(seconds):
            self._resume(seconds)

    def _seek(self, seconds: float) -> None:
        self._waiting.clear()
        self._packets.seek(self._stamp_before(seconds))
        self._drop_before_keyframe(seconds)
        self._resume(seconds)

    def _stamp_before(self, seconds: float) -> int:
        if not self._can_jump or seconds <= 0:
            return -(2**62)
        # Without display times, a picture appears a few packets after its own.
        delay = 0 if self._packets.has_display_times else 4 * self._packets.usual_duration
        return (self._origin or 0) + math.floor(seconds / self._packets.time_base) - delay

    def _drop_before_keyframe(self, seconds: float) -> bool:
        """Reads up to the instant, and drops the packets before the last keyframe on the way."""
        target, dropped, index = self._stamp_before(seconds), 0, 0
        while index < _MAX_WAITING and (index < len(self._waiting) or self._read()):
            packet = self._waiting[index]
            if self._packets.stamp(packet) > target:
                break
            if packet.is_keyframe and (dropped or index > 2):
                for _ in range(index):
                    self._waiting.popleft()
                dropped, index = dropped + index, 0
            index += 1
        return dropped > 0

    def _resume(self, seconds: float) -> None:
        """Decodes from the waiting keyframe, or from the start if keyframes prove unreliable."""
        if self._can_jump and seconds > 0:
            try:
                self._decode_from_here(jumped=True)
                if self.seconds <= seconds + 1e-6:
                    return
            except VideoError:
                pass
            self._can_jump = False
            self._waiting.clear()
            self._packets.rewind()
        self._decode_from_here()

    def _decode_from_here(self, *, jumped: bool = False) -> None:
        self._packets.stream.codec_context.flush_buffers()
        self._skipped = False
        self._ahead = None
        self._pictures = self._timed(self._decode(jumped))
        if not self.step():
            raise VideoError(f"{self._name} has no frames that can be decoded.")

    def _peek(self) -> tuple[float, av.VideoFrame] | None:
        if self._ahead is None:
            try:
                self._ahead = next(self._pictures, None)
            except av.FFmpegError as error:
                raise self._damaged() from error
        return self._ahead

    def _read(self) -> bool:
        packet = next(self._packets, None)
        if packet is not None:
            self._waiting.append(packet)
            self._read_up_to = self._packets.stamp(packet)
        return packet is not None

    def _decode(self, jumped: bool) -> Iterator[av.VideoFrame]:
        packets, decoder = self._packets, self._packets.stream.codec_context
        can_skip = packets.has_display_times and decoder.name in _CAN_SKIP_FRAMES
        self._recent.clear()
        keyframe_stamp = None
        while True:
            while len(self._waiting) <= _NEIGHBOURS and self._read():
                pass
            if not self._waiting:
                break
            packet = self._waiting.popleft()
            if packets.is_damaged(packet, self._waiting):
                raise self._damaged()
            stamp = packets.stamp(packet)
            keyframe_stamp = stamp if keyframe_stamp is None else keyframe_stamp
            if jumped and stamp < keyframe_stamp:
                continue  # it may lean on pictures from before the jump
            if can_skip:
                skip = self._skimming or self._is_unwanted(stamp)
                self._skipped |= skip
                decoder.skip_frame = "NONKEY" if self._skimming else "NONREF" if skip else "DEFAULT"
            yield from decoder.decode(packet)
        yield from decoder.decode(None)

    def _is_unwanted(self, stamp: int) -> bool:
        """Whether, for every wanted instant, some other picture is the better one."""
        if self._wanted is None:
            return False
        coming = [self._waiting[index] for index in range(min(_NEIGHBOURS, len(self._waiting)))]
        known = [*self._recent, *(p.pts for p in coming if p.pts and not p.is_discard)]
        self._recent.append(stamp)
        before = max((other for other in known if other < stamp), default=None)
        after = min((other for other in known if other > stamp), default=None)
        if before is None or after is None or not coming:
            return False
        earlier, own, later = map(self.seconds_of, (before, stamp, after))
        index = bisect_left(self._wanted, handover_seconds(earlier, own))
        return index == len(self._wanted) or self._wanted[index] > handover_seconds(own, later)

    def _timed(self, pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[float, av.VideoFrame]]:
        previous = None
        for count, picture in enumerate(pictures):
            if picture.is_corrupt:
                raise self._damaged()
            stamp = picture.pts if self._packets.has_display_times else picture.dts
            if stamp is None:
                stamp = self._read_up_to if previous is None else previous
                stamp += self._packets.usual_duration
            previous = stamp if previous is None else max(stamp, previous)
            if self._origin is None:
                self._origin = previous
            seconds = self.seconds_of(previous)
            # Otherwise the limit on length would not limit the work.
            if count > MAX_FRAME_RATE * (seconds + 1):
                raise LimitError(f"{self._name} has over {MAX_FRAME_RATE} frames a second.")
            yield seconds, picture

    def _damaged(self) -> VideoError:
        return VideoError(f"{self._name} is damaged or cut short near {self.seconds:.1f} s.")
