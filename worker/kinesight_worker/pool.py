"""Extraction on this machine: one video at a time in each of a few processes."""

import multiprocessing
import os
import signal
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

from kinesight.clips import Clip
from kinesight.errors import KinesightError, VideoError
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_worker.networks import cuda_devices

# While one process has the GPU the others decode and track. Each holds its own copy of the models.
_PROCESSES_PER_GPU = 4
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Job = tuple[Path, list[Clip]]
# The fraction done so far, and at the end an error or None.
News = float | KinesightError | None


@dataclass(frozen=True)
class Failure:
    path: Path
    clip: Clip
    error: KinesightError


def extract_files(
    items: Sequence[tuple[Path, Clip]],
    store_url: str | Path,
    preset: Preset,
    settings: Settings,
    on_progress: Callable[[float], None] = lambda clips: None,
) -> list[Failure]:
    """Stores what each clip lacks, and returns the clips whose videos could not be read.

    `on_progress` is given the number of items just dealt with, in fractions for a long video.
    A fault that is not the video's,
    such as a model that cannot be downloaded, is raised.
    """
    features = Features(Store(store_url), preset)
    paths_of: dict[Clip, list[Path]] = defaultdict(list)
    clips_of: dict[str, list[Clip]] = defaultdict(list)
    for path, clip in items:
        paths_of[clip].append(path)
    for clip in paths_of:
        clips_of[clip.video_id].append(clip)

    jobs: deque[Job] = deque()
    for clips in clips_of.values():
        if features.has(*clips):
            on_progress(sum(len(paths_of[clip]) for clip in clips))
        else:
            jobs.append((paths_of[clips[0]][0], clips))

    failures = []
    reported: dict[Clip, float] = defaultdict(float)
    for (path, clips), news in _run(jobs, str(store_url), preset, settings):
        if isinstance(news, KinesightError) and len(clips) > 1:
            # Damage in one part of a video need not cost the clips in its other parts.
            jobs.extend((path, [clip]) for clip in clips)
            continue
        if isinstance(news, KinesightError):
            failures += [Failure(copy, clips[0], news) for copy in paths_of[clips[0]]]
        # Multiples of 1/1024 add up without rounding error.
        done = int(news * 1024) / 1024 if isinstance(news, float) else 1.0
        on_progress(sum((done - reported[clip]) * len(paths_of[clip]) for clip in clips))
        reported |= dict.fromkeys(clips, done)
    return sorted(failures, key=lambda failure: (failure.path, failure.clip.start or 0))


def process_count(settings: Settings) -> int:
    """How many videos this machine should extract at once."""
    return min(settings.threads, cuda_devices(settings) * _PROCESSES_PER_GPU or settings.threads)


def _run(
    jobs: deque[Job], store_url: str, preset: Preset, settings: Settings
) -> Iterator[tuple[Job, News]]:
    """Runs the jobs, and any that are added meanwhile."""
    if not jobs:
        return
    gpus = cuda_devices(settings)
    count = min(len(jobs), process_count(settings))
    share = settings.model_copy(update={"threads": settings.threads // count})
    idle = [_Process(store_url, preset, share, n % gpus if gpus else None) for n in range(count)]
    busy: dict[_Process, Job] = {}
    try:
        while jobs or busy:
            while jobs and idle:
                process, job = idle.pop(), jobs.popleft()
                busy[process] = job
                process.begin(job)
            ready = wait([process.pipe for process in busy])
            for process in [process for process in busy if process.pipe in ready]:
                job = busy[process]
                news = process.news(job[0])
                if not isinstance(news, float):
                    del busy[process]
                    idle.append(process)
                yield job, news
    finally:
        for process in (*idle, *busy):
            process.stop()


class _Process:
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

    def begin(self, job: Job) -> None:
        if self._is_up and not self._process.is_alive():
            self.stop()
            self._start()
        if not self._is_up:
            try:
                self._is_up = self.pipe.recv()
            except (EOFError, OSError):
                raise KinesightError("An extraction process failed to start.") from None
        with suppress(OSError):  # `news` reports the death.
            self.pipe.send(job)

    def news(self, path: Path) -> News:
        try:
            news = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            status = self._process.exitcode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return VideoError(f"{path} crashed the process that was reading it ({cause}).")
        if isinstance(news, KinesightError) and not isinstance(news, VideoError):
            raise news
        return news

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
            path, clips = pipe.recv()
            error = None
            try:
                pipeline.extract(path, clips, name=str(path), on_progress=pipe.send)
            except KinesightError as known:
                error = known
            except Exception as unknown:
                cause = f"{type(unknown).__name__}: {unknown}".partition("\n")[0]
                error = VideoError(f"{path} could not be extracted ({cause}).")
            pipe.send(error)
