"""One process of the local pool, and what is said over its pipe."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from kinesight.clips import Clip
from kinesight.errors import KinesightError, VideoError
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# The fraction done so far. At the end an error, or whether the task is finished.
TaskUpdate = float | KinesightError | bool


@dataclass(frozen=True)
class Task:
    """Arguments for `Pipeline.extract`."""

    path: Path
    clips: tuple[Clip, ...]
    within: range | None = None
    stop_after_seconds: float | None = None


class PoolProcess:
    """Has a pipe of its own, so that a crash is blamed on the right video and harms no other."""

    def __init__(self, store_url: str, preset: Preset, settings: Settings, gpu: int | None) -> None:
        self._arguments = (store_url, preset, settings, gpu)
        self._threads = settings.threads
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, *self._arguments), daemon=True)
        with _environment(dict.fromkeys(_THREAD_VARIABLES, str(self._threads))):
            self._process.start()
        theirs.close()
        self._is_up = False

    def begin(self, task: Task) -> None:
        if self._is_up and not self._process.is_alive():
            self.stop()
            self._start()
        if not self._is_up:
            try:
                self._is_up = self.pipe.recv()
            except (EOFError, OSError):
                raise KinesightError("An extraction process failed to start.") from None
        with suppress(OSError):  # `update` reports the death.
            self.pipe.send(task)

    def update(self, path: Path) -> TaskUpdate:
        try:
            update = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            status = self._process.exitcode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return VideoError(f"{path} crashed the process that was reading it ({cause}).")
        if isinstance(update, KinesightError) and not isinstance(update, VideoError):
            raise update
        return update

    def stop(self) -> None:
        """Writes to the store are atomic, so nothing is harmed by stopping midway."""
        self._process.kill()
        self._process.join()
        self.pipe.close()


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Numerical libraries read their thread counts on import, before a child runs our code."""
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _serve(
    pipe: Connection,
    store_url: str,
    preset: Preset,
    settings: Settings,
    gpu: int | None,
) -> None:
    # Ctrl-C reaches the whole process group, and the parent answers it for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from kinesight_worker.pipeline import Pipeline

    if gpu is not None:
        import torch

        torch.cuda.set_device(gpu)
    pipeline = Pipeline(Store(store_url), preset, settings)
    # If the parent is killed, the next use of the pipe ends this process too.
    with suppress(EOFError, ConnectionError):
        pipe.send(True)
        while True:
            task: Task = pipe.recv()
            ending: TaskUpdate
            try:
                ending = pipeline.extract(
                    task.path,
                    task.clips,
                    name=str(task.path),
                    within=task.within,
                    stop_after_seconds=task.stop_after_seconds,
                    on_progress=pipe.send,
                )
            except KinesightError as known:
                ending = known
            except Exception as unknown:
                cause = f"{type(unknown).__name__}: {unknown}".partition("\n")[0]
                ending = VideoError(f"{task.path} could not be extracted ({cause}).")
            pipe.send(ending)
