"""Extraction on this machine: a video to each process, and a long one shared among them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from kinesight.clips import Clip
from kinesight.errors import KinesightError
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_worker.networks.network import cuda_devices
from kinesight_workflows.executors.pool_process import PoolProcess, Task, TaskUpdate

# While one process has the GPU the others decode and track. Each holds its own copy of the models.
_PROCESSES_PER_GPU = 4
# A process's peak with room to spare. Many laptops have more threads than they have of these.
_BYTES_PER_PROCESS = 3 * 2**29
# A video that keeps one process for longer has its remainder shared out.
_SECONDS_ALONE = 3.0


@dataclass(frozen=True)
class Failure:
    path: Path
    clip: Clip
    error: KinesightError


@dataclass
class _Work:
    """On some clips of one video. `left` is the fraction that each of its tasks has yet to do."""

    left: dict[Task, float] = field(default_factory=dict)
    error: KinesightError | None = None


def extract_files(
    items: Sequence[tuple[Path, Clip]],
    store_url: str | Path,
    preset: Preset,
    settings: Settings,
    on_progress: Callable[[float], None] = lambda clips: None,
) -> list[Failure]:
    """Stores what each clip lacks, and returns the clips whose videos could not be read.

    `on_progress` is given the number of items just dealt with, in fractions for a long video.
    A fault that is not the video's, such as a model that cannot be downloaded, is raised.
    """
    features = Features(Store(store_url), preset)
    paths_of: dict[Clip, list[Path]] = defaultdict(list)
    clips_of: dict[str, list[Clip]] = defaultdict(list)
    for path, clip in items:
        paths_of[clip].append(path)
    for clip in paths_of:
        clips_of[clip.video_id].append(clip)

    tasks: deque[Task] = deque()
    for video_clips in clips_of.values():
        if features.has(*video_clips):
            on_progress(sum(len(paths_of[clip]) for clip in video_clips))
        else:
            tasks.append(_first_task(paths_of[video_clips[0]][0], *video_clips))

    failures = []
    works: dict[tuple[Clip, ...], _Work] = defaultdict(_Work)
    reported: dict[Clip, float] = defaultdict(float)
    for task, update in _run(tasks, str(store_url), preset, settings):
        clips, work = task.clips, works[task.clips]
        work.left.pop(task, None)
        if isinstance(update, KinesightError):
            work.error = work.error or update
        elif isinstance(update, float):
            work.left[task] = 1 - update
        elif not update:
            work.left = _shares(task, features, process_count(settings))
            tasks.extendleft(work.left)
        if work.error and not work.left:
            if len(clips) > 1:
                # Damage in one part of a video need not cost the clips in its other parts.
                tasks.extend(_first_task(task.path, clip) for clip in clips)
                continue
            failures += [Failure(copy, clips[0], work.error) for copy in paths_of[clips[0]]]
        # Multiples of 1/1024 add up without rounding error.
        done = int((1 - sum(work.left.values())) * 1024) / 1024
        on_progress(sum((done - reported[clip]) * len(paths_of[clip]) for clip in clips))
        reported |= dict.fromkeys(clips, done)
    return sorted(failures, key=lambda failure: (failure.path, failure.clip.start or 0))


def process_count(settings: Settings) -> int:
    """How many videos this machine should extract at once."""
    fitting = max(1, psutil.virtual_memory().total // _BYTES_PER_PROCESS)
    return min(settings.threads, fitting, cuda_devices(settings) * _PROCESSES_PER_GPU or fitting)


def _first_task(path: Path, *clips: Clip) -> Task:
    return Task(path, clips, stop_after_seconds=_SECONDS_ALONE)


def _shares(task: Task, features: Features, count: int) -> dict[Task, float]:
    """What a task has left, in stretches of about equal work, with each one's fraction of all."""
    facts = features.facts(task.clips[0].video_id)
    total = len(features.wanted(task.clips, facts))
    starts = sorted(ticks.start for _, ticks in features.missing(task.clips, facts))
    # Cuts fall between chunks, whose teachers share one decoding.
    cuts = sorted({at - at % CHUNK_TICKS for at in starts[:: len(starts) // count + 1]})
    ends = [*cuts[1:], *(last + 1 for last in starts[-1:])]
    return {
        Task(task.path, task.clips, within): sum(at in within for at in starts) / total
        for within in map(range, cuts, ends)
    }


def _run(
    tasks: deque[Task], store_url: str, preset: Preset, settings: Settings
) -> Iterator[tuple[Task, TaskUpdate]]:
    """Runs the tasks, and any that are added meanwhile."""
    if not tasks:
        return
    gpus, most = cuda_devices(settings), process_count(settings)
    share = settings.with_threads(settings.threads // most)
    idle: list[PoolProcess] = []
    busy: dict[PoolProcess, Task] = {}
    try:
        while tasks or busy:
            for number in range(len(idle) + len(busy), min(most, len(tasks) + len(busy))):
                idle.append(PoolProcess(store_url, preset, share, number % gpus if gpus else None))
            while tasks and idle:
                process, task = idle.pop(), tasks.popleft()
                busy[process] = task
                process.begin(task)
            ready = wait([process.pipe for process in busy])
            for process in [process for process in busy if process.pipe in ready]:
                task = busy[process]
                update = process.update(task.path)
                if not isinstance(update, float):
                    del busy[process]
                    idle.append(process)
                yield task, update
    finally:
        for process in (*idle, *busy):
            process.stop()
