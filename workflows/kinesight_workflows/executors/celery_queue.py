"""The queues on Redis, and the workers that read them.

Celery only carries job ids. Messages are acknowledged early and never redelivered, because
`kinesight.jobs.attempts` does the retrying, and doing both would run long jobs twice.
"""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from celery import Celery, Task, shared_task, signals
from kombu import Connection
from kombu.exceptions import KombuError
from redis import RedisError

from kinesight.errors import KinesightError, UnavailableError, UsageError
from kinesight.inference import gpu
from kinesight.jobs.claims import record_crash
from kinesight.jobs.crashes import crash_of_exit
from kinesight.jobs.logs import start_logging
from kinesight.jobs.records import QueueName, queue_of
from kinesight.settings import ServiceSettings
from kinesight.store import Store

if TYPE_CHECKING:
    from kinesight_workflows.handlers import Runner

log = logging.getLogger("kinesight.jobs")

_TASK = "kinesight.run_job"
_QUEUES = {"videos": "kinesight", "training": "kinesight-training"}
_URGENT, _ORDINARY = 0, 6


class CeleryQueue:
    def __init__(self, settings: ServiceSettings, queue: QueueName = "videos") -> None:
        url = settings.broker_url.get_secret_value() if settings.broker_url else ""
        if not url.startswith(("redis://", "rediss://")):
            raise UsageError(
                "KINESIGHT_BROKER_URL must name a Redis server, as in redis://localhost:6379."
            )
        self._settings, self._name = settings, _QUEUES[queue]
        self._node = f"{self._name}@{socket.gethostname()}"
        self._app = Celery("kinesight", broker=url, include=[__name__], set_as_current=False)
        self._app.conf.update(
            task_default_queue=self._name,
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 3},
            # The store's client does not survive a fork, and macOS does not fork at all.
            worker_pool_start_method="spawn",
            worker_proc_alive_timeout=120,
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            worker_redirect_stdouts=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )
        # A sender gives up at once: the job is recorded, and a sweep will send it.
        self._senders = self._app.connection_for_write(
            transport_options={"max_retries": 0}, connect_timeout=3
        ).Pool(limit=8)

    def send(self, job_id: str, *, urgent: bool = False) -> None:
        with self._connection() as connection:
            priority = _URGENT if urgent else _ORDINARY
            self._app.send_task(_TASK, [job_id], priority=priority, connection=connection)

    def waiting(self) -> int:
        with self._connection() as connection:
            return connection.default_channel.queue_declare(self._name).message_count

    def worker_answers(self, *, anywhere: bool = False) -> bool:
        """Whether a worker of this queue, on this machine or else on any, is connected."""
        pattern = f"{self._name}@*" if anywhere else self._node
        with self._connection() as connection:
            asked = {"pattern": pattern, "matcher": "glob", "connection": connection}
            return bool(self._app.control.ping(timeout=5, limit=1, **asked))

    def work(self, processes: int) -> None:
        """Runs jobs until SIGTERM or Ctrl-C, which let the tasks in hand finish."""
        store = Store(self._settings.store_url)
        gpu.start(self._settings)

        @signals.task_failure.connect(weak=False)
        def on_lost_process(
            exception: Exception, task_id: str, args: list[str], **_: object
        ) -> None:
            # Celery gives the signal only in its message.
            found = re.search(r"signal (\d+)", str(exception))
            crash = crash_of_exit(-int(found[1]) if found else 1)
            with suppress(KinesightError):
                record_crash(store, args[0], crash, owner=task_id)

        log.info("Taking jobs, %d at a time.", processes)
        self._app.Worker(
            hostname=self._node,
            concurrency=processes,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._senders.acquire(block=True) as connection:
            try:
                yield connection
            except (KombuError, RedisError, OSError) as error:
                connection.collect()
                raise UnavailableError(f"The broker failed: {error}") from error


@signals.setup_logging.connect
def _use_our_log_format(**_: object) -> None:
    start_logging()


@shared_task(name=_TASK, bind=True)
def run_job(task: Task, job_id: str) -> None:
    """At the top level of its module, where a spawned process can import it."""
    runner, queue = _this_process(queue_of(job_id))
    if job := runner.run(job_id, owner=task.request.id):
        with suppress(UnavailableError):
            queue.send(job_id, urgent=job.is_urgent)


@cache
def _this_process(queue: QueueName) -> tuple["Runner", CeleryQueue]:
    from kinesight_workflows.handlers import Runner

    settings = ServiceSettings()
    return Runner(settings), CeleryQueue(settings, queue)
