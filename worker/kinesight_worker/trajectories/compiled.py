"""How the kernels are compiled, and where the machine code is kept."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numba
import numpy as np

from kinesight.settings import Settings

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


def kernel(function: Function) -> Function:
    """Compiles on first use. Kernels are serial and release the GIL: threads and forks are safe."""
    compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    if os.access(_CACHE_FOLDER, os.W_OK):
        # numba has only a global setting, which other libraries' kernels must not inherit.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE_FOLDER)
        compiled.enable_caching()
        numba.config.CACHE_DIR = usual
    return compiled
