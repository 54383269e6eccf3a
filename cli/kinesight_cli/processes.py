"""Wires the services to a queue and to the workers' models."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args

from kinesight.errors import UsageError
from kinesight.jobs.crashes import CrashError
from kinesight.jobs.logs import start_logging
from kinesight.jobs.records import Dispatcher, QueueName
from kinesight.presets import preset_named
from kinesight.settings import ServiceSettings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_workflows.executors.local import LocalQueue, process_count
from kinesight_workflows.executors.process import Process
from kinesight_workflows.extras import require_extras
from kinesight_workflows.search import text_embedder

Result = TypeVar("Result")


def run_server(host: str, port: int, model: Path | None, *, is_api: bool) -> None:
    from kinesight_services.app import listen, serve
    from kinesight_services.service import Service
    from kinesight_services.serving import Serving

    start_logging()
    settings = ServiceSettings()
    # Uvicorn raises the signal again once it has stopped, which would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as cleanup, suppress(KeyboardInterrupt):
        listener = cleanup.enter_context(listen(host, port, settings))
        store = Store(settings.store_url)
        if is_api:
            store.check_conditional_writes()
        has_models = _has_worker_extra()
        queues: dict[QueueName, Dispatcher] = {}
        if settings.broker_url:
            from kinesight_workflows.executors.celery_queue import CeleryQueue

            queues = {name: CeleryQueue(settings, name) for name in get_args(QueueName)}
        elif is_api:
            processes = process_count(settings) if has_models else settings.threads
            queues = {
                "videos": cleanup.enter_context(closing(LocalQueue(store, settings, processes))),
                "training": cleanup.enter_context(closing(LocalQueue(store, settings, 1))),
            }
        fallback = partial(_in_another_process, _kinetics_model, settings) if has_models else None
        serving = Serving(Registry(store), settings, pinned=model, fallback=fallback)
        embed_text = text_embedder(settings, preset_named(settings.preset))
        service = Service(settings, store, serving, queues, is_api=is_api, embed_text=embed_text)
        serve(service, listener)


def run_worker(name: QueueName) -> None:
    from kinesight_workflows.executors.celery_queue import CeleryQueue

    start_logging()
    settings = ServiceSettings()
    queue = CeleryQueue(settings, name)
    if name == "training":
        require_extras("worker", "trainer")
        Store(settings.store_url).check_conditional_writes()
        queue.work(1)
    else:
        require_extras("worker")
        queue.work(_in_another_process(_prepare_worker, settings))


def worker_answers(name: QueueName) -> bool:
    from kinesight_workflows.executors.celery_queue import CeleryQueue

    return CeleryQueue(ServiceSettings(), name).worker_answers()


def _prepare_worker(settings: ServiceSettings) -> int:
    """Finds a wrong store or device before any job is taken. Returns the number of processes."""
    store = Store(settings.store_url)
    store.check_conditional_writes()
    if not Registry(store).history():
        Registry(store).offer_default(_kinetics_model(settings))
    return process_count(settings)


def _has_worker_extra() -> bool:
    with suppress(UsageError):
        require_extras("worker")
        return True
    return False


def _kinetics_model(settings: ServiceSettings) -> Path:
    from kinesight_worker.zero_shot import zero_shot_model

    return zero_shot_model(None, settings)


def _in_another_process(
    function: Callable[[ServiceSettings], Result], settings: ServiceSettings
) -> Result:
    """Keeps torch and CUDA out of a process that lives long."""
    with closing(Process(settings, settings)) as process:
        try:
            return process.call(function)
        except CrashError as error:
            raise CrashError(f"The models could not be prepared: {error}") from None
