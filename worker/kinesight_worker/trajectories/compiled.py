"""How the kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import serialize

from kinesight.errors import UsageError
from kinesight.settings import Settings
from kinesight.storage.files import replacing

Function = TypeVar("Function", bound=Callable)
Real = float | np.float32


def _cache_folder() -> Path:
    # numba misses edits to constants and callees in other files, so any edit starts afresh.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    folder = Settings().cache_dir / "kernels" / hashlib.sha256(sources).hexdigest()[:16]
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private: it holds pickles.
    return folder


_CACHE_FOLDER = _cache_folder()


class _CheckedFiles:
    """Replaces numba's cache files, which have no checksum and whose faults it raises.

    A kernel that is damaged, or could not be saved, is compiled again.
    """

    def __init__(self, function: Callable) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load(self, key: object) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[4:] and content[:4] == zlib.crc32(content[4:]).to_bytes(4):
                return pickle.loads(content[4:])
        return None

    def save(self, key: object, compiled: object) -> None:
        content = serialize.dumps(compiled)
        with suppress(UsageError), replacing(self._path(key)) as file:
            file.write(zlib.crc32(content).to_bytes(4) + content)

    def _path(self, key: object) -> Path:
        """numba's key has the signature, the processor and the bytecode."""
        digest = hashlib.sha256(repr([sys.version, numba.__version__, key]).encode()).hexdigest()
        return _CACHE_FOLDER / f"{self._name}.{digest[:16]}"


def kernel(function: Function) -> Function:
    """Compiles on first use. Kernels are serial and release the GIL: threads and forks are safe."""
    compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    if os.access(_CACHE_FOLDER, os.W_OK):
        # numba has only a global setting, which other libraries' kernels must not inherit.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE_FOLDER)
        # On a full disk, numba finds no place for a cache.
        with suppress(RuntimeError):
            compiled.enable_caching()
            compiled._cache._cache_file = _CheckedFiles(function)
        numba.config.CACHE_DIR = usual
    return compiled
