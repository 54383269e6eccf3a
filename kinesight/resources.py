"""The cores and memory that this process may use. It imports no numerical library."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")


def thread_limits(threads: int) -> dict[str, str]:
    """Environment variables that size thread pools. Libraries read them once, on import."""
    names = [*(f"{library}_NUM_THREADS" for library in _LIBRARIES), "OPENCV_FOR_THREADS_NUM"]
    return dict.fromkeys(names, str(threads))


def child_environment(threads: int) -> dict[str, str]:
    """For a fresh interpreter that is to find the same packages as this one."""
    return os.environ | thread_limits(threads) | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that the process may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_limits(root, "", "cpu.max"),
        *_cgroup_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit_bytes(root: Path = Path("/")) -> float:
    """A container's memory limit, or infinity."""
    limits = [
        *_cgroup_limits(root, "", "memory.max"),
        *_cgroup_limits(root, "memory", "memory.limit_in_bytes"),
    ]
    return min((limit for [limit] in limits), default=math.inf)


def _cgroup_limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group of the process that sets a limit.

    cgroup v2 has no name for its controller. "No limit" is `max` there, and -1 in v1.
    """
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            own = Path(path.lstrip("/"))
            # A parent's limit binds too, and a container sees its own group as the topmost.
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                with suppress(OSError, ValueError):
                    words = " ".join((folder / file).read_text() for file in files).split()
                    if min(numbers := list(map(int, words))) > 0:
                        yield numbers
