"""The supervisor of worker processes on this machine, for commands and for `serve`."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from kinesight.errors import KinesightError
from kinesight.inference import gpu
from kinesight.jobs.claims import give_back, record_crash
from kinesight.resources import memory_limit_bytes
from kinesight.settings import ServiceSettings, Settings
from kinesight.store import Store
from kinesight_workflows.executors.process import Process
from kinesight_workflows.handlers import Runner

# A process's peak with room to spare. Many laptops have more threads than they have of these.
_BYTES_PER_PROCESS = 3 * 2**29


def process_count(settings: Settings) -> int:
    """How many videos this machine should extract at once. It needs the worker extra."""
    import psutil

    memory = min(psutil.virtual_memory().total, memory_limit_bytes())
    fitting = max(1, int(memory // _BYTES_PER_PROCESS))
    return min(settings.threads, fitting)


class Pool:
    """Hands each piece of work a process of its own, so a crash is blamed on the right one."""

    def __init__(self, processes: Iterable[Process]) -> None:
        self._processes = list(processes)
        self._idle = self._processes[::-1]
        self._queue: list[tuple[bool, int, Callable[[Process], None]]] = []
        self._order, self._lock = itertools.count(), threading.Lock()

    def submit(self, work: Callable[[Process], None], *, urgent: bool = False) -> None:
        """`work` runs in a thread of this process, and must not raise."""
        with self._lock:
            heapq.heappush(self._queue, (not urgent, next(self._order), work))
            if self._idle:
                threading.Thread(target=self._feed, args=(self._idle.pop(),), daemon=True).start()

    def waiting(self) -> int:
        return len(self._queue)

    def retire(self, process: Process) -> None:
        """Goes on without a process that is in use, unless it is the last."""
        with self._lock:
            if len(self._processes) > 1:
                self._processes.remove(process)
                process.close()

    def close(self) -> None:
        with self._lock:
            processes, self._processes, self._idle = self._processes, [], []
        for process in processes:
            process.close()

    def _feed(self, process: Process) -> None:
        while True:
            with self._lock:
                if process not in self._processes:
                    return
                if not self._queue:
                    self._idle.append(process)
                    return
                *_, work = heapq.heappop(self._queue)
            work(process)


class LocalQueue(Pool):
    """A queue and its workers, for a server that has no broker."""

    def __init__(self, store: Store, settings: ServiceSettings, processes: int) -> None:
        gpu.start(settings)
        share = settings.with_threads(1)
        super().__init__(Process(Runner(settings), share) for _ in range(processes))
        self._store = store
        self._held: dict[Process, str] = {}

    def send(self, job_id: str, *, urgent: bool = False) -> None:
        # A process that is still starting has its job, but has not claimed it yet.
        if job_id not in self._held.copy().values():
            self.submit(partial(self._run, job_id), urgent=urgent)

    def close(self) -> None:
        """Stops at once. Work is saved chunk by chunk, and goes on at the next start."""
        super().close()
        for job_id in self._held.copy().values():
            with suppress(KinesightError):
                give_back(self._store, job_id)

    def _run(self, job_id: str, process: Process) -> None:
        self._held[process], again = job_id, None
        try:
            again = process.call(Runner.run, job_id)
        except KinesightError as crash:
            if not self._processes:  # The queue is closing, and will give the job back.
                return
            with suppress(KinesightError):
                record_crash(self._store, job_id, crash)
        del self._held[process]
        if again:
            self.send(job_id, urgent=again.is_urgent)
