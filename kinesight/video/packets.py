"""The compressed frames of a file's main stream: their clock, their end, and seeking among them."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import BinaryIO

import av
from av.stream import Discard

from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.containers import BARE_STREAMS, NORPIX_SIGNATURE, main_stream, open_container
from kinesight.video.reader import check_length

# Files in these formats can be joined end to end, so their clock may restart anywhere.
_JOINABLE = {"mpegts", "mpeg"}
# These keep the order of decoding, but not each frame's time of display.
_DECODING_TIMES_ONLY = {"avi", "asf"}
_SEEKABLE = {"mov", "matroska", "avi", "flv", "mpegts"}
_DENSE_CODECS = {"h264", "hevc", "vvc", "vp9", "libdav1d", "mpeg1video", "mpeg2video", "wmv2"}
_LOST_BLOCK = bytes(512)
# A clock that jumps ahead marks a gap in the recording. Beyond this, it is another file's clock.
_MAX_GAP_SECONDS = 4 * 3600
_LONG_GAP_SECONDS = 10
_FAR_FUTURE_SECONDS = 10**8


class Packets:
    """An iterator over packets in decoding order. Stamps count in units of `time_base` seconds."""

    _packets: Iterator[av.Packet]

    def __init__(self, file: BinaryIO, name: str, settings: Settings) -> None:
        self._file, self._name, self._settings = file, name, settings
        file.seek(0)
        head = file.read(1024)
        self._open()
        self.format = self._container.format.name.split(",")[0]
        self.time_base = float(self.stream.time_base or 1)
        stream = self.stream
        rate = stream.average_rate or stream.codec_context.framerate or stream.guessed_rate or 25
        self.usual_duration = max(1, round(1 / rate / self.time_base))
        # Old program streams stamp only some frames, but their codecs state each one's duration.
        is_old_mpeg = self.format == "mpeg" and self.stream.name in ("mpeg1video", "mpeg2video")
        self._counts_frames = is_old_mpeg or self.format in BARE_STREAMS
        self.has_display_times = not (self._counts_frames or self.format in _DECODING_TIMES_ONLY)
        self.can_seek = self.format in _SEEKABLE
        self.states_size = self.format in ("mov", "matroska")
        self.has_gaps = False  # known once it is measured
        self.states_rate = self.format not in BARE_STREAMS or bool(stream.codec_context.framerate)
        self._has_fixed_rate = False
        if head.startswith(NORPIX_SIGNATURE) and len(head) == 1024:
            (stated,) = struct.unpack_from("<d", head, 584)
            if 0 < stated < _FAR_FUTURE_SECONDS:
                self.states_rate = True
                self.play_at(stated)

    def play_at(self, rate: float) -> None:
        """Times a bare stream by counting its frames. Call before reading."""
        self.time_base, self.usual_duration, self._has_fixed_rate = 1 / rate, 1, True

    def __iter__(self) -> Iterator[av.Packet]:
        return self

    def __next__(self) -> av.Packet:
        return next(self._packets)

    def stamp(self, packet: av.Packet) -> int:
        preferred = packet.pts if self.has_display_times else packet.dts
        return next(stamp for stamp in (preferred, packet.dts, packet.pts, 0) if stamp is not None)

    def is_damaged(self, packet: av.Packet, following: Iterable[av.Packet]) -> bool:
        if packet.is_corrupt:
            # Where two files were joined, the packet counter restarts too, just before a keyframe.
            at_join = any(each.is_keyframe for each in islice(following, 2))
            return not (self.format in _JOINABLE and at_join)
        # Lost disk blocks and unfinished downloads leave zeros, which can decode to nonsense.
        if packet.size <= len(_LOST_BLOCK) or self.stream.codec_context.name not in _DENSE_CODECS:
            return False
        _, _, rest = bytes(packet).partition(_LOST_BLOCK)
        # Encoders pad with zeros too, but only at the end or before a start code.
        return rest.lstrip(b"\0")[:1] not in (b"", b"\1")

    def needed_bytes(self) -> int:
        """How long the file must be to hold the last frame that an MP4's index lists."""
        index = self.stream.index_entries
        if self.format != "mov" or not len(index):
            return 0
        last = index[len(index) - 1]
        return last.pos + last.size

    def measure(self) -> tuple[int, int] | None:
        """The stamps of the last frame and of its end. Call once, before reading."""
        first = next(self, None)
        if first is None:
            return None
        self._first_position, self._first_stamp = first.pos, self.stamp(first)
        self._packets = chain([first], self._packets)
        if self.can_seek and self.format not in _JOINABLE:
            self._seek_near_end()
        last, end = self._last_shown()
        if last is None:
            self.rewind()
            last, end = self._last_shown()
        self.rewind()
        return None if last is None else (last, end)

    def can_seek_between(self, start: int, end: int) -> bool:
        """False if the index has no keyframe there: a seek would only decode frames again."""
        if not self.can_seek or self.format in _JOINABLE:
            return self.can_seek
        index = self.stream.index_entries
        found = index.search_timestamp(end)
        return found >= 0 and index[found].timestamp > start

    def seek(self, stamp: int) -> None:
        """Makes the next packet a keyframe at or before the stamp, or else the first packet."""
        margin = 0
        while self.can_seek and stamp - margin > self._first_stamp:
            keyframe = self._land(stamp - margin)
            if keyframe is not None and self.stamp(keyframe) <= stamp:
                return
            margin = 2 * margin + round(1 / self.time_base)
        self.rewind()

    def rewind(self) -> None:
        if self.can_seek and self.format not in _JOINABLE:
            keyframe = self._land(self._first_stamp)
            if keyframe is not None and keyframe.pos == self._first_position:
                return
        self.close()
        self._open()

    def close(self) -> None:
        self._container.close()

    def _open(self) -> None:
        self._container = open_container(self._file, self._name, self._settings)
        try:
            self.stream = main_stream(self._container, self._name, self._settings)
        except VideoError:
            self.close()
            raise
        for other in self._container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all
        # A recording of a stream starts wherever the button was pressed.
        self._packets = dropwhile(lambda packet: not packet.is_keyframe, self._read())

    def _read(self) -> Iterator[av.Packet]:
        """Packets from where the container stands, on a clock that never restarts."""
        offset, previous, step = 0, None, 0
        for packet in self._container.demux(self.stream):
            if not packet.size:
                continue
            if self._has_fixed_rate:
                packet.duration = 1
            if self._counts_frames:
                stamp = (previous or 0) + step
                if self.format in _JOINABLE and packet.dts is not None:
                    gap = packet.dts + offset - stamp
                    if previous is not None and 1 < gap * self.time_base < _MAX_GAP_SECONDS:
                        stamp, self.has_gaps = stamp + gap, True
                    offset = stamp - packet.dts
                packet.pts = packet.dts = previous = stamp
            elif self.format in _JOINABLE and packet.dts is not None:
                gap = packet.dts + offset - previous if previous is not None else 0
                if not 0 <= gap * self.time_base < _MAX_GAP_SECONDS:
                    offset += step - gap
                    self.can_seek = False
                elif gap * self.time_base >= _LONG_GAP_SECONDS:
                    self.has_gaps = True
                packet.dts = previous = packet.dts + offset
                packet.pts = None if packet.pts is None else packet.pts + offset
            step = packet.duration or self.usual_duration
            yield packet

    def _land(self, stamp: int) -> av.Packet | None:
        """Seeks, and returns the keyframe that will be read next."""
        try:
            self._container.seek(stamp, stream=self.stream)
        except av.FFmpegError:
            return None
        rest = self._read()
        keyframe = next((packet for packet in rest if packet.is_keyframe), None)
        self._packets = rest if keyframe is None else chain([keyframe], rest)
        return keyframe

    def _seek_near_end(self) -> None:
        if self._land(self._first_stamp + round(_FAR_FUTURE_SECONDS / self.time_base)) is None:
            self.rewind()

    def _last_shown(self) -> tuple[int | None, int]:
        last, end = None, 0
        for packet in self:
            stamp = self.stamp(packet)
            if not packet.is_discard and (last is None or stamp > last):
                gap = self.usual_duration if last is None else stamp - last
                # A millisecond or less is FFmpeg's guess where it found no frame rate.
                duration = packet.duration or 0
                last, end = stamp, stamp + (duration if duration * self.time_base > 0.001 else gap)
                seconds = (stamp - max(self._first_stamp, 0)) * self.time_base
                check_length(self._name, seconds, self._settings)
        return last, end
