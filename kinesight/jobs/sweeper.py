"""Sends again the jobs that dead workers, outages and lost queues have dropped."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from kinesight.jobs.claims import mark_dead, read_claim
from kinesight.jobs.records import Dispatcher, Jobs, QueueName, queue_of
from kinesight.settings import ServiceSettings
from kinesight.store import Store

_LONGEST_BACKOFF_SWEEPS = 64
_SILENT = "its worker crashed or was killed, perhaps for lack of memory."


@dataclass(frozen=True)
class Sweep:
    waiting: int
    running: int
    deaths: int


class Sweeper:
    """Looks after the jobs of one queue. Any number may run on one store."""

    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        settings: ServiceSettings,
        queue: QueueName = "videos",
    ) -> None:
        self._queue = queue
        self._store, self._jobs, self._dispatcher = store, Jobs(store), dispatcher
        # Silence is counted in sweeps, so neither a wrong clock nor an outage condemns a worker.
        silence = max(settings.stale_seconds, 3 * settings.heartbeat_seconds)
        self._patience = math.ceil(silence / settings.sweep_seconds)
        self._ages: Counter[object] = Counter()

    def sweep(self) -> Sweep:
        before, self._ages = self._ages, Counter()

        def age(*state: object) -> int:
            """For how many sweeps in a row this has been seen."""
            self._ages[state] = before[state] + 1
            return self._ages[state]

        alive, dead = set(), []
        for key, job_id in self._notes("claims"):
            if not (claim := read_claim(self._store, key)):
                continue
            if not claim.died_of and age(key, claim.owner, claim.beat) <= self._patience:
                alive.add(job_id)
                continue
            if not claim.died_of:
                mark_dead(self._store, job_id, key, claim, _SILENT)
            dead.append((job_id, age(key, claim.owner)))
        postponed = [(job_id, age(key)) for key, job_id in self._notes("retries")]
        # These have had their wait in the queue, so they go ahead of any backlog.
        for job_id in {job_id for job_id, sweeps in dead + postponed if _is_due(sweeps)} - alive:
            self._dispatcher.send(job_id, urgent=True)
        waiting = self._dispatcher.waiting()
        if not waiting:
            for _, job_id in self._notes("pending"):
                if job_id not in alive:
                    self._dispatcher.send(job_id)
                    waiting += 1
        return Sweep(waiting, len(alive), deaths=sum(sweeps == 1 for _, sweeps in dead))

    def _notes(self, prefix: Literal["pending", "claims", "retries"]) -> list[tuple[str, str]]:
        return [(key, id) for key, id in self._jobs.notes(prefix) if queue_of(id) == self._queue]


def _is_due(sweeps: int) -> bool:
    """Exponential backoff, so that jobs which cannot get on do not starve the others."""
    return sweeps.bit_count() == 1 or sweeps % _LONGEST_BACKOFF_SWEEPS == 0
