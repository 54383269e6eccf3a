"""Wires the services to a queue and to the workers' models."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from kinesight.errors import UsageError
from kinesight.jobs.logs import start_logging
from kinesight.jobs.records import Dispatcher
from kinesight.presets import preset_named
from kinesight.settings import ServiceSettings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_workflows.executors.children import start_child
from kinesight_workflows.extras import require_extras
from kinesight_workflows.text_queries import text_embedder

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
        has_models = _has_worker_extra()
        dispatcher: Dispatcher | None = None
        if settings.broker_url:
            from kinesight_workflows.executors.celery_queue import CeleryQueue

            dispatcher = CeleryQueue(settings)
        elif is_api:
            from kinesight_workflows.executors.local_queue import LocalQueue

            processes = _process_count(settings) if has_models else settings.threads
            dispatcher = local = LocalQueue(store, settings, processes)
            cleanup.callback(local.close)
        fallback = partial(_in_another_process, _kinetics_model) if has_models else None
        serving = Serving(Registry(store), settings, pinned=model, fallback=fallback)
        embed_text = text_embedder(settings, preset_named(settings.preset))
        service = Service(
            settings, store, serving, dispatcher, is_api=is_api, embed_text=embed_text
        )
        serve(service, listener)


def run_worker() -> None:
    from kinesight_workflows.executors.celery_queue import CeleryQueue

    start_logging()
    queue = CeleryQueue(ServiceSettings())
    require_extras("worker")
    queue.work(_in_another_process(_prepare_worker))


def worker_answers() -> bool:
    from kinesight_workflows.executors.celery_queue import CeleryQueue

    return CeleryQueue(ServiceSettings()).worker_answers()


def _prepare_worker() -> int:
    """Finds a wrong store or device before any job is taken. Returns the number of processes."""
    settings = ServiceSettings()
    registry = Registry(Store(settings.store_url))
    if not registry.history():
        registry.offer_default(_kinetics_model())
    return _process_count(settings)


def _has_worker_extra() -> bool:
    with suppress(UsageError):
        require_extras("worker")
        return True
    return False


def _process_count(settings: ServiceSettings) -> int:
    from kinesight_workflows.executors.pool import process_count

    return process_count(settings)


def _kinetics_model() -> Path:
    from kinesight_worker.zero_shot import zero_shot_model

    return zero_shot_model(None, ServiceSettings())


def _in_another_process(function: Callable[[], Result]) -> Result:
    """Keeps torch, CUDA and the store's client out of a process that lives long or will fork."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_child) as pool:
        return pool.submit(function).result()
