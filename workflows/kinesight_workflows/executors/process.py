"""One worker process on this machine, as its parent sees it."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from kinesight.jobs.crashes import CrashError, crash_of_exit
from kinesight.resources import child_environment
from kinesight.settings import Settings
from kinesight_workflows.executors import child

Result = TypeVar("Result")


class Process:
    """A process that keeps a copy of `state` between calls. It starts when it is called.

    It is a fresh interpreter that, unlike those of `multiprocessing`, does not run the user's
    script again.
    """

    def __init__(self, state: object, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._popen: Any = None
        self._lock, self._closed = threading.Lock(), False

    def call(
        self,
        function: Callable[..., Result],
        *arguments: object,
        on_progress: Callable[[Any], None] | None = None,
    ) -> Result:
        """Runs `function(state, *arguments)` there, with `on_progress` last if it is given.

        Any fault is raised as a KinesightError, and the death of the process as a CrashError.
        """
        try:
            with self._lock:
                if self._closed:
                    raise CrashError("its process was stopped.")
                if not self._popen or self._popen.poll() is not None:
                    self._start()
            child.send(self._popen.stdin, function, arguments, bool(on_progress))
            while (answer := pickle.load(self._popen.stdout))[0] == "progress" and on_progress:
                on_progress(answer[1])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            status = self._stop(after_seconds=5)
            if status is None:
                raise CrashError(f"its process could not be started ({error}).") from None
            raise crash_of_exit(status) from None
        if answer[0] == "error":
            raise answer[1]
        return answer[1]

    def close(self) -> None:
        """Writes to the store are atomic, so nothing is harmed by stopping midway."""
        with self._lock:
            self._closed = True
        self._stop()

    def _start(self) -> None:
        self._stop()
        self._popen = None
        environment = child_environment(self._settings.threads)
        # Kernels look for their cache on import, before any settings can be passed to them.
        environment["KINESIGHT_CACHE_DIR"] = str(self._settings.cache_dir)
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        child.send(self._popen.stdin, self._state)

    def _stop(self, after_seconds: float = 0) -> int | None:
        if not self._popen:
            return None
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(after_seconds)
        with suppress(OSError), self._popen:
            self._popen.kill()
        return self._popen.wait()
