"""Puts the routes together as the API or as the predictor, and serves them."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI

from kinesight.errors import UsageError
from kinesight.settings import ServiceSettings
from kinesight_services.connections import TimedProtocol, connection_limit
from kinesight_services.failures import HANDLERS, documented
from kinesight_services.guard import Guard, is_loopback
from kinesight_services.routes import (
    contents,
    datasets,
    events,
    jobs,
    label_files,
    labels,
    models,
    operations,
    predictions,
    trainings,
    videos,
)
from kinesight_services.service import Service
from kinesight_services.web import page, search, viewing

log = logging.getLogger("kinesight.service")


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.running():
            yield

    app = _App(
        title="Kinesight",
        summary="Send videos, get actions.",
        version=version("kinesight"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        exception_handlers=HANDLERS,
        form_limits={"max_files": 1, "max_part_size": 2**12},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.add_middleware(Guard, settings=service.settings, store=service.store)
    routers = [predictions.router, jobs.router]
    if service.is_api:
        routers = [videos.router, contents.router, viewing.router, *routers, datasets.router]
        routers += [labels.router, label_files.router, trainings.router, models.router]
        routers += [search.router, events.router, operations.session_router]
        app.include_router(page.router)
    for router in routers:
        app.include_router(router, responses=documented(401, 403, 422, 503))
    app.include_router(operations.router)
    return app


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the key, which is checked before any route and so is unknown to FastAPI."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema


def listen(host: str, port: int, settings: ServiceSettings) -> socket.socket:
    """Takes the port before anything slow is loaded, so that a mistake is reported at once."""
    if not is_loopback(host) and not settings.api_key and not settings.predict_key:
        raise UsageError(f"Listening on {host!r} needs an API key: set KINESIGHT_API_KEY.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UsageError(f"Cannot listen on {host}, port {port}: {cause}.") from None
    # Accepted sockets inherit this. Without it, every answer waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(service: Service, listener: socket.socket) -> None:
    connection_limit()
    config = uvicorn.Config(
        create_app(service),
        http=TimedProtocol,
        log_config=None,
        log_level="warning",
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=20,
    )
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    log.info("Listening at http://%s:%d, with the store %s.", host, port, service.store.url)
    uvicorn.Server(config).run([listener])
