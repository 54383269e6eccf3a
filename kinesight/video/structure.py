"""Walks a container's own framing. FFmpeg steps over broken and missing parts without a word."""

import math
import re
import struct
import zlib
from collections.abc import Callable
from typing import BinaryIO, Literal

from kinesight.errors import VideoError


class _Bytes:
    def __init__(self, file: BinaryIO, name: str, thorough: bool) -> None:
        self._file, self._name, self.thorough = file, name, thorough
        self.size = file.seek(0, 2)

    def peek(self, at: int, count: int) -> bytes:
        self._file.seek(at)
        return self._file.read(count)

    def read(self, at: int, count: int) -> bytes:
        self.holds(at + count)
        return self.peek(at, count)

    def number(self, at: int, count: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self.read(at, count), order)

    def holds(self, end: int) -> None:
        if end > self.size:
            raise VideoError(f"{self._name} is cut short.")

    def expect(self, condition: bool, at: int) -> None:
        if not condition:
            raise VideoError(f"{self._name} is damaged near byte {at} of {self.size}.")


def check_structure(
    file: BinaryIO, name: str, container: str, *, needed_bytes: int, thorough: bool
) -> None:
    """Raises VideoError unless the parts fit the file. `thorough` looks inside the large parts."""
    position = file.tell()
    try:
        data = _Bytes(file, name, thorough)
        data.holds(needed_bytes)
        if container in _WALKS:
            _WALKS[container](data)
    finally:
        file.seek(position)  # FFmpeg is reading the same file


def _mp4(data: _Bytes) -> None:
    at, fragmented, kind = 0, False, b""
    while at < data.size:
        if data.size - at < 8 and not fragmented:
            return
        size, kind = data.number(at, 4), data.read(at + 4, 4)
        size = data.number(at + 8, 8) if size == 1 else size
        fragmented |= kind == b"moof"
        if size == 0 and kind == b"mdat":
            return  # it runs to the end of the file
        if kind in (b"moov", b"mdat", b"moof", b"sidx"):
            data.holds(at + size)
        if size < 8 or at + size > data.size:
            # Cameras append data of their own, but among fragments this hides the later ones.
            data.expect(not fragmented or kind == b"mfra", at)
        if size < 8 or kind == b"mfra":
            return
        at += size
    data.holds(at + (kind == b"moof") if fragmented else 0)


_SEGMENT, _CLUSTER, _CRC = 0x18538067, 0x1F43B675, 0xBF
_IN_CLUSTER = {0xE7, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0x5854, 0xEC, _CRC}


def _matroska(data: _Bytes) -> None:
    at, end = 0, data.size
    while at < end:
        kind, body, size = _matroska_element(data, at)
        data.expect(kind in _IN_CLUSTER or 0x10000000 <= kind < 0x20000000, at)
        data.holds(body + (size or 0))
        if kind == _SEGMENT and size:
            end = body + size
        elif kind == _CLUSTER and size and data.thorough:
            first, checksum, _ = _matroska_element(data, body)
            if first == _CRC:
                actual = zlib.crc32(data.read(checksum + 4, max(0, body + size - checksum - 4)))
                data.expect(data.number(checksum, 4, "little") == actual, at)
        enter = kind == _SEGMENT or (kind == _CLUSTER and data.thorough)
        at = body if enter or size is None else body + size


def _matroska_element(data: _Bytes, at: int) -> tuple[int, int, int | None]:
    """The id, where the body starts, and its size, which a live recording leaves open."""
    head = data.peek(at, 12).ljust(12, b"\x80")
    id_length = 9 - head[0].bit_length()
    size_length = 9 - head[min(id_length, 4)].bit_length()
    data.expect(id_length <= 4 and size_length <= 8, at)
    unknown = (1 << 7 * size_length) - 1
    size = int.from_bytes(head[id_length : id_length + size_length]) & unknown
    body = at + id_length + size_length
    data.holds(body)
    return int.from_bytes(head[:id_length]), body, None if size == unknown else size


def _avi(data: _Bytes) -> None:
    at, end = 0, data.size
    while at < end or data.peek(at, 4) == b"RIFF":
        kind, size = data.read(at, 4), data.number(at + 4, 4, "little")
        data.expect(kind.replace(b" ", b"x").isalnum(), at)
        is_list = kind in (b"RIFF", b"LIST")
        left_open = is_list and size in (0, 2**32 - 1)
        if not left_open:
            data.holds(at + 8 + size)
        if kind == b"RIFF":
            end = data.size if left_open else at + 8 + size
        frames = is_list and data.read(at + 8, 4) in (b"movi", b"rec ")
        enter = kind == b"RIFF" or left_open or (frames and data.thorough)
        at += 12 if enter else 8 + size + size % 2


def _flv(data: _Bytes) -> None:
    _, found, rest = data.peek(0, 2048).partition(b"\x08filesize\x00")
    if found and len(rest) >= 8:
        (declared,) = struct.unpack_from(">d", rest)
        data.holds(data.size + (declared > data.size))
    at = data.number(5, 4) + 4
    while at < data.size:
        data.expect(data.number(at, 1) & 0x1F in (8, 9, 15, 18) and not data.number(at + 8, 3), at)
        at += 11 + data.number(at + 1, 3) + 4
        data.holds(at)


def _asf(data: _Bytes) -> None:
    header_size = data.number(16, 8, "little")
    properties = data.peek(0, min(header_size, 2**22)).find(bytes.fromhex("a1dcab8c47a9cf11"))
    packet_size = data.number(properties + 92, 4, "little")
    data.expect(properties > 0 and packet_size > 0, 0)
    first, count = header_size + 50, data.number(header_size + 40, 8, "little")
    count = count or -((first - data.size) // packet_size)  # a live recording gives none
    data.holds(first + count * packet_size)
    index_at = first + count * packet_size
    data.expect(data.peek(index_at, 16) != bytes(16), index_at)
    opening = data.read(first, 3)
    if opening[0] & 0x80:  # error correction data, which is the same in every packet
        for index in range(0 if data.thorough else count - 1, count):
            at = first + index * packet_size
            data.expect(data.read(at, 3) == opening, at)


def _transport_stream(data: _Bytes) -> None:
    head = data.peek(0, 2048)
    # Packet sizes, each with the bytes that come before its sync byte.
    layouts = [
        (size, lead, at) for size, lead in ((188, 0), (192, 4), (204, 0)) for at in range(size)
    ]
    matches = [(size, lead, at) for size, lead, at in layouts if set(head[at::size]) == {0x47}]
    data.expect(bool(matches), 0)
    size, lead, first = matches[0]
    data.holds(data.size + (data.size - first + lead) % size)
    blocks = range(first, data.size, 4096 * size)
    for at in blocks if data.thorough else blocks[-1:]:
        data.expect(set(data.peek(at, 4096 * size)[::size]) == {0x47}, at)


def _program_stream(data: _Bytes) -> None:
    at = 0
    while at < data.size:
        head = data.peek(at, 32)
        zeros = len(head) - len(head.lstrip(b"\0"))
        if zeros == len(head) < 32:
            return
        data.expect(2 <= zeros < 30, at)  # Video CDs pad with 20 zeros
        at += zeros - 2
        code = data.number(at, 4)
        data.expect(0x1B9 <= code <= 0x1FF, at)
        if code == 0x1B9:
            at += 4
        elif code == 0x1BA:
            is_mpeg2 = data.number(at + 4, 1) >> 6 == 1
            at += 14 + (data.number(at + 13, 1) & 7) if is_mpeg2 else 12
        else:
            at += 6 + data.number(at + 4, 2)
        data.holds(at)


def _gif(data: _Bytes) -> None:
    def after_palette(flags_at: int, palette_at: int) -> int:
        flags = data.number(flags_at, 1)
        return palette_at + (3 << (flags & 7) + 1 if flags & 0x80 else 0)

    at = after_palette(10, 13)
    while (kind := data.read(at, 1)) != b";":
        data.expect(kind in b",!", at)
        at = after_palette(at + 9, at + 10) + 1 if kind == b"," else at + 2
        while length := data.number(at, 1):
            at += 1 + length
        at += 1


_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _ogg(data: _Bytes) -> None:
    at, ended = 0, False
    while at < data.size and (not ended or data.peek(at, 4) == b"OggS"):
        head = data.read(at, 27)
        body = data.read(at + 27, head[26] + sum(data.read(at + 27, head[26])))
        # Ogg's checksum is zlib's with the bits in reverse order, and no inversions.
        page = (head[:22] + bytes(4) + head[26:] + body).translate(_REVERSED_BITS)
        checksum = zlib.crc32(page, 2**32 - 1) ^ (2**32 - 1)
        data.expect(checksum.to_bytes(4).translate(_REVERSED_BITS) == head[22:26], at)
        at, ended = at + len(page), bool(head[5] & 4)
    data.holds(at + (not ended))


def _mxf(data: _Bytes) -> None:
    at, has_footer = 0, False
    while at < data.size:
        key, size = data.read(at, 16), data.number(at + 16, 1)
        data.expect(key.startswith(b"\x06\x0e\x2b\x34"), at)
        size_length = max(0, size - 128)
        body = at + 17 + size_length
        if key[8:14] == b"\x0d\x01\x02\x01\x01\x04":
            has_footer = True
            data.expect(data.number(body + 8, 8) == at, at)  # it knows where it should be
        at = body + (data.number(at + 17, size_length) if size_length else size)
    data.holds(at + (not has_footer))


def _y4m(data: _Bytes) -> None:
    header = data.peek(0, 1024).partition(b"\n")[0]
    sides = re.findall(rb" [WH](\d{1,5})", header)[:2]
    first = len(header) + 1
    # All frames are one size. The second starts within four planes of 16 bits of the first.
    most = 8 * math.prod(map(int, sides)) + 16
    size = data.peek(first, most).find(b"FRAME\n", 1)
    if size > 0:
        data.holds(data.size + (data.size - first) % size)


_WALKS: dict[str, Callable[[_Bytes], None]] = {
    "mov": _mp4,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "asf": _asf,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
    "gif": _gif,
    "ogg": _ogg,
    "mxf": _mxf,
    "yuv4mpegpipe": _y4m,
}
