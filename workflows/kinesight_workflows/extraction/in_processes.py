"""Extraction on this machine: a video to each process, and a long one shared among them."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue

from kinesight.clips import Clip, VideoPath
from kinesight.errors import KinesightError, UnavailableError, VideoError
from kinesight.features import Features
from kinesight.inference import gpu
from kinesight.jobs.crashes import MAX_TRIES, CrashError, OutOfMemoryError, given_up
from kinesight.jobs.subjects import display_name, revision
from kinesight.presets import Preset
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue
from kinesight_workflows.executors.local import Pool, Process, process_count
from kinesight_workflows.loaded_models import LoadedModels, machine_faults

# A video that keeps one process for longer has its remainder shared out.
_SECONDS_ALONE = 3.0
# If this many videos crash before any is extracted, the machine is at fault.
_HOPELESS_CRASHES = 3


@dataclass(frozen=True)
class _Task:
    """Clips of one video, or what they have `within` some ticks. An upload has no path."""

    path: VideoPath | None
    clips: tuple[Clip, ...]
    within: range | None = None
    stop_after_seconds: float | None = None
    try_number: int = field(default=1, compare=False)


@dataclass(frozen=True)
class _Ended:
    """`left` has the tasks that remain of this one, each with its fraction of the clips' work."""

    left: dict[_Task, float]
    cpu_seconds: float = 0
    video_seconds: float = 0


@dataclass
class _Work:
    """On some clips of one video. `left` is the fraction that each of its tasks has yet to do."""

    left: dict[_Task, float] = field(default_factory=dict)
    error: KinesightError | None = None
    cpu_seconds: float = 0
    video_seconds: float = 0


class LocalExtraction:
    """A fault that no video is to blame for, such as a model out of reach, ends the run."""

    def __init__(self, features: Features, settings: Settings) -> None:
        gpu.start(settings)
        self.failures: dict[Clip, KinesightError] = {}
        self._features, self._count = features, process_count(settings)
        share = settings.with_threads(settings.threads // self._count)
        share = share.model_copy(update={"store_url": features.store.url})
        self._pool = Pool(Process(LoadedModels(share), share) for _ in range(self._count))
        self._updates: SimpleQueue[tuple[_Task, float | _Ended | Exception]] = SimpleQueue()
        self._works: dict[tuple[Clip, ...], _Work] = defaultdict(_Work)
        self._running = self._ended_well = 0
        self._crashed_videos: set[str] = set()

    def run(
        self,
        videos: Mapping[tuple[Clip, ...], VideoPath | None],
        on_progress: Callable[[Sequence[Clip], float], None],
    ) -> None:
        """`on_progress` is given clips, and the fraction of their work that is dealt with."""
        with closing(self._pool):
            for clips, path in videos.items():
                self._submit(_Task(path, clips, stop_after_seconds=_SECONDS_ALONE))
            while self._running:
                task, update = self._updates.get()
                work = self._works[task.clips]
                if isinstance(update, float):
                    work.left[task] = 1 - update
                else:
                    self._finish(task, update, work)
                if work.error and not work.left and len(task.clips) > 1:
                    # Damage in one part of a video need not cost the clips in its other parts.
                    for clip in task.clips:
                        self._submit(_Task(task.path, (clip,), stop_after_seconds=_SECONDS_ALONE))
                    continue
                if work.error and not work.left:
                    self.failures[task.clips[0]] = work.error
                on_progress(task.clips, 1 - sum(work.left.values()))

    def cost(self) -> float | None:
        """The median, over videos, of the CPU seconds spent on each second of video."""
        timed = [work for work in self._works.values() if work.video_seconds]
        costs = [work.cpu_seconds / work.video_seconds for work in timed]
        return statistics.median(costs) if costs else None

    def _submit(self, task: _Task, share: float = 1, *, urgent: bool = False) -> None:
        self._works[task.clips].left[task] = share
        self._running += 1
        self._pool.submit(partial(self._call, task), urgent=urgent)

    def _call(self, task: _Task, process: Process) -> None:
        def report(update: float | _Ended | Exception) -> None:
            self._updates.put((task, update))

        preset = self._features.preset
        try:
            report(process.call(_extract, task, preset, self._count, on_progress=report))
        except Exception as error:
            if isinstance(error, OutOfMemoryError):
                self._pool.retire(process)
            report(error)

    def _finish(self, task: _Task, ending: _Ended | Exception, work: _Work) -> None:
        self._running -= 1
        share = work.left.pop(task)
        if isinstance(ending, _Ended):
            self._ended_well += 1
            work.cpu_seconds += ending.cpu_seconds
            work.video_seconds += ending.video_seconds
            for part, fraction in ending.left.items():
                self._submit(part, fraction, urgent=True)
        elif isinstance(ending, CrashError | UnavailableError) and task.try_number < MAX_TRIES:
            self._submit(replace(task, try_number=task.try_number + 1), share, urgent=True)
        else:
            work.error = work.error or self._failure(task, ending)

    def _failure(self, task: _Task, error: Exception) -> KinesightError:
        """The error as a clip's failure. Raises one that would fail every clip."""
        store, video_id = self._features.store, task.clips[0].video_id
        if isinstance(error, VideoError):
            return error
        if isinstance(error, CrashError):
            self._crashed_videos.add(video_id)
            error = given_up(str(task.path or display_name(store, video_id)), error)
            if self._ended_well or len(self._crashed_videos) < _HOPELESS_CRASHES:
                return error
        elif not task.path and revision(store, video_id) is None:
            return KinesightError(str(error))
        raise error


def _extract(
    models: LoadedModels,
    task: _Task,
    preset: Preset,
    processes: int,
    on_progress: Callable[[float], None],
) -> _Ended:
    """Runs in a worker process."""
    video_id = task.clips[0].video_id
    opened = nullcontext(task.path) if task.path else Catalogue(models.store).open(video_id)
    with opened as source, machine_faults():
        pipeline = models.pipeline(preset)
        seen_before, began = pipeline.seconds_seen, time.process_time()
        finished = pipeline.extract(
            source,
            task.clips,
            name=str(task.path or display_name(models.store, video_id)),
            within=task.within,
            stop_after_seconds=task.stop_after_seconds,
            on_progress=on_progress,
        )
    cpu_seconds = time.process_time() - began
    left = {} if finished else _shares(task, pipeline.features, processes)
    if not seen_before:  # A process's first task also loads the models, so it is not timed.
        return _Ended(left)
    return _Ended(left, cpu_seconds, pipeline.seconds_seen - seen_before)


def _shares(task: _Task, features: Features, count: int) -> dict[_Task, float]:
    """What a task has left, in stretches of about equal work, with each one's fraction of all."""
    facts = features.facts(task.clips[0].video_id)
    total = len(features.wanted(task.clips, facts))
    starts = sorted(piece.ticks.start for piece in features.missing(task.clips, facts))
    # Cuts fall between chunks, whose teachers share one decoding.
    cuts = sorted({at - at % CHUNK_TICKS for at in starts[:: len(starts) // count + 1]})
    ends = [*cuts[1:], *(last + 1 for last in starts[-1:])]
    return {
        _Task(task.path, task.clips, within): sum(at in within for at in starts) / total
        for within in map(range, cuts, ends)
    }
