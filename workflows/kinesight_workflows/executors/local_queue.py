"""The queue and the workers of a server that has no broker."""

import heapq
import itertools
import multiprocessing
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from kinesight.errors import UnavailableError
from kinesight.jobs.attempts import give_back
from kinesight.jobs.records import Job
from kinesight.settings import ServiceSettings
from kinesight.store import Store
from kinesight_workflows.executors.children import start_child
from kinesight_workflows.handlers import Runner


class LocalQueue:
    """Starts a process only when a job would otherwise wait, and replaces any that dies."""

    def __init__(self, store: Store, settings: ServiceSettings, processes: int) -> None:
        self._store = store
        self._workers = [_Worker(settings, number) for number in range(processes)]
        self._idle = self._workers[::-1]
        self._queue: list[tuple[bool, int, str]] = []
        self._order = itertools.count()
        self._lock = threading.Lock()
        self._closed = False

    def send(self, job_id: str, *, urgent: bool = False) -> None:
        with self._lock:
            # A process that is still starting has its job, but has not claimed it yet.
            if self._closed or (not urgent and any(w.job_id == job_id for w in self._workers)):
                return
            heapq.heappush(self._queue, (not urgent, next(self._order), job_id))
            if self._idle:
                threading.Thread(target=self._feed, args=(self._idle.pop(),), daemon=True).start()

    def waiting(self) -> int:
        return len(self._queue)

    def close(self) -> None:
        """Stops at once. Work is saved chunk by chunk, and goes on at the next start."""
        with self._lock:
            self._closed = True
            held = [worker.job_id for worker in self._workers if worker.job_id]
        for worker in self._workers:
            worker.stop()
        for job_id in held:
            with suppress(UnavailableError):
                give_back(self._store, job_id)

    def _feed(self, worker: "_Worker") -> None:
        while True:
            with self._lock:
                if self._closed or not self._queue:
                    self._idle.append(worker)
                    return
                job_id = worker.job_id = heapq.heappop(self._queue)[2]
            again = worker.run(job_id)
            worker.job_id = None
            if again:
                with self._lock:
                    heapq.heappush(self._queue, (not again.is_urgent, next(self._order), job_id))


class _Worker:
    def __init__(self, settings: ServiceSettings, number: int) -> None:
        self._arguments = (settings, number)
        self._process: BaseProcess | None = None
        self.job_id: str | None = None

    def run(self, job_id: str) -> Job | None:
        # If the process dies, the sweeper finds its claim, as with any other worker.
        with suppress(EOFError, OSError):
            if not self._process or not self._process.is_alive():
                self._start()
            self._pipe.send(job_id)
            return self._pipe.recv()
        self.stop()
        return None

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_work, args=(theirs, *self._arguments), daemon=True)
        process.start()
        theirs.close()
        self._process = process


def _work(pipe: Connection, settings: ServiceSettings, number: int) -> None:
    # Ctrl-C reaches the whole process group, and the server answers it for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_child()
    runner = Runner(settings, number)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(runner.run(pipe.recv()))
