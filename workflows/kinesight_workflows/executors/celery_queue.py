"""The queue on Redis, and the workers that read it.

Celery only carries job ids. Messages are acknowledged early and never redelivered, because
`kinesight.jobs.attempts` does the retrying, and doing both would run long jobs twice.
"""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from billiard.process import current_process
from celery import Celery
from kombu import Connection
from kombu.exceptions import KombuError
from redis import RedisError

from kinesight.errors import UnavailableError, UsageError
from kinesight.settings import ServiceSettings

log = logging.getLogger("kinesight.jobs")

_QUEUE, _TASK = "kinesight", "kinesight.run_job"
_URGENT, _ORDINARY = 0, 6


class CeleryQueue:
    def __init__(self, settings: ServiceSettings) -> None:
        url = settings.broker_url.get_secret_value() if settings.broker_url else ""
        if not url.startswith(("redis://", "rediss://")):
            raise UsageError(
                "KINESIGHT_BROKER_URL must name a Redis server, as in redis://localhost:6379."
            )
        self._settings = settings
        self._node = f"kinesight@{socket.gethostname()}"
        self._app = Celery("kinesight", broker=url, set_as_current=False)
        self._app.conf.update(
            task_default_queue=_QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 3},
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            worker_hijack_root_logger=False,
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
            return connection.default_channel.queue_declare(_QUEUE).message_count

    def worker_answers(self) -> bool:
        """Whether a worker on this machine is connected to the broker."""
        with self._connection() as connection:
            return bool(self._app.control.ping([self._node], timeout=5, connection=connection))

    def work(self, processes: int) -> None:
        """Runs jobs until SIGTERM or Ctrl-C, which let the tasks in hand finish."""
        from kinesight_workflows.handlers import Runner

        # Made in each child, since neither CUDA nor the store's client survives a fork.
        runner = cache(lambda: Runner(self._settings, current_process().index))

        @self._app.task(name=_TASK, shared=False)
        def run_job(job_id: str) -> None:
            if job := runner().run(job_id):
                with suppress(UnavailableError):
                    self.send(job_id, urgent=job.is_urgent)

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
