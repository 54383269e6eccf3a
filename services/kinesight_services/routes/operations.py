"""Health, metrics, the browser's session and this API's own description."""

from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from kinesight.errors import StoreRefusedError, UnavailableError
from kinesight.storage.sessions import Sessions
from kinesight_services.failures import documented
from kinesight_services.guard import SESSION_COOKIE
from kinesight_services.service import CurrentService, Service

router = APIRouter(tags=["Operations"])
session_router = APIRouter(prefix="/v1/session", tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def alive() -> Health:
    """Answers for as long as the process does."""
    return Health()


@router.get("/readyz", responses=documented(503))
def ready(service: CurrentService) -> Health:
    """The API is ready when the store takes writes, and a predictor when it has a model."""
    if not service.is_api:
        if not service.serving.current:
            raise UnavailableError("No model is loaded yet.")
        return Health()
    try:
        service.store.put("ready", b"yes")
    except (UnavailableError, StoreRefusedError):
        # This route needs no key, so it does not say where the store is.
        raise UnavailableError("The store takes no writes.") from None
    if not service.listings.complete.is_set():
        raise UnavailableError("The lists are still being built from the store.")
    return Health()


@router.get("/metrics", response_class=Response, responses=documented(401))
def metrics(service: CurrentService) -> Response:
    """Queue depth, stage times and failures, for Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/docs", include_in_schema=False)
def docs(request: Request) -> HTMLResponse:
    """Drawn here, since FastAPI's own page loads its scripts from another host."""
    import jinja2

    source = files("kinesight_services").joinpath("docs.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True)
    return HTMLResponse(template.render(api=request.app.openapi()))


@session_router.post("", status_code=204)
def open_session(request: Request, response: Response, service: CurrentService) -> None:
    """Trades the API key for a cookie, which lets a browser load videos and pictures."""
    if key := service.settings.api_key:
        secure = request.headers.get("origin", "").startswith("https:")
        _end_session(request, service)
        token = Sessions(service.store, key).open()
        response.set_cookie(SESSION_COOKIE, token, httponly=True, samesite="strict", secure=secure)


@session_router.delete("", status_code=204)
def close_session(request: Request, response: Response, service: CurrentService) -> None:
    """Ends the cookie's session, on every API of the store."""
    _end_session(request, service)
    response.delete_cookie(SESSION_COOKIE)


def _end_session(request: Request, service: Service) -> None:
    if (key := service.settings.api_key) and (token := request.cookies.get(SESSION_COOKIE)):
        Sessions(service.store, key).close(token)
