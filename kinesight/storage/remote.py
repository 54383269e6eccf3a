"""Reads an object in a bucket as a file, through a disk cache that a machine's processes share."""

import hashlib
import io
import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from kinesight.errors import KinesightError

BLOCK_BYTES = 2**21
_CACHE_BYTES = 8 * 2**30
_TRIM_AFTER_BYTES = 2**26
_UNUSED_SECONDS = 24 * 3600


class RemoteFile(io.RawIOBase):
    """`fetch` takes a block's number. Whole blocks are read, so seeking fetches nothing twice."""

    def __init__(self, size: int, fetch: Callable[[int], bytes]) -> None:
        self._size, self._block, self._position = size, lru_cache(maxsize=3)(fetch), 0
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size or self.failure:
            return 0
        number, first = divmod(self._position, BLOCK_BYTES)
        try:
            part = memoryview(self._block(number))[first : first + len(buffer)]
        except KinesightError as error:
            self.failure = error
            raise
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


class BlockCache:
    """Keeps the blocks that were used last. One that is damaged or absent is fetched again."""

    def __init__(self, folder: Path, limit_bytes: int = _CACHE_BYTES) -> None:
        self._folder, self._limit_bytes = folder, limit_bytes
        self._bytes_until_trim = 0

    def get(self, name: str, fetch: Callable[[], bytes]) -> bytes:
        path = self._folder / hashlib.sha256(name.encode()).hexdigest()[:32]
        with suppress(OSError):
            stored = path.read_bytes()
            if (block := stored[4:]) and stored[:4] == _checksum(block):
                os.utime(path)
                return block
        block = fetch()
        # A cache that cannot be written only makes reading slower.
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._bytes_until_trim -= len(block)
            if self._bytes_until_trim < 0:
                self._trim()
            # A reader that finds it half written sees a wrong checksum.
            path.write_bytes(_checksum(block) + block)
        return block

    def _trim(self) -> None:
        blocks = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                blocks.append((status.st_mtime, status.st_size, path))
        total = sum(size for _, size, _ in blocks)
        limit = min(self._limit_bytes, (total + shutil.disk_usage(self._folder).free) // 2)
        self._bytes_until_trim = min(_TRIM_AFTER_BYTES, limit // 8)
        for used, size, path in sorted(blocks):
            if total + self._bytes_until_trim > limit or used < time.time() - _UNUSED_SECONDS:
                path.unlink(missing_ok=True)
                total -= size


def _checksum(block: bytes) -> bytes:
    return zlib.crc32(block).to_bytes(4)
