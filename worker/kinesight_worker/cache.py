"""What is costly to build is kept with a checksum, and built again if it is found damaged."""

import errno
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from kinesight.errors import UnavailableError

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EIO)


def cached(path: Path, build: Callable[[Path], None]) -> Path:
    """The file or flat folder at `path`. `build` makes it at the path that it is given."""
    checksum_file, draft, lock = (
        path.with_name(f"{path.name}.{suffix}") for suffix in ("crc32", "partial", "lock")
    )

    def is_intact() -> bool:
        with suppress(OSError):
            return checksum_file.read_bytes() == _checksum(path)
        return False

    if is_intact():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not is_intact():
                try:
                    _remove(draft)
                    build(draft)
                    checksum_file.write_bytes(_checksum(draft))
                    _remove(path)
                    draft.replace(path)
                finally:
                    _remove(draft)
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        raise UnavailableError(f"{path} cannot be written to the cache: {error}") from error
    return path


def _checksum(path: Path) -> bytes:
    total = 0
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        with file.open("rb") as content:
            while block := content.read(2**18):
                total = zlib.crc32(block, total)
    return b"%08x" % total


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
