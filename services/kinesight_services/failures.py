"""Turns every failure into `{"error": {"code", "message"}}`."""

import html
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from kinesight.errors import KinesightError, UnavailableError
from kinesight_services.schemas import ErrorAnswer

log = logging.getLogger("kinesight.service")

_CODES = {401: "needs_key", 403: "forbidden", 404: "not_found", 413: "too_large"}
_MEANINGS = {
    400: "The request cannot work as it stands.",
    401: "The API key is missing or wrong.",
    403: "The key, Host or Origin is not allowed to do this.",
    404: "There is no such thing.",
    409: "Someone else has changed it since it was read.",
    413: "The body is over the size limit.",
    422: "A field is invalid, or the file is no video, is damaged or is over a limit.",
    503: "The server is full or the store is out of reach. Try again after `Retry-After` seconds.",
}
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Kinesight</title>
<meta name="viewport" content="width=device-width">
<link rel="stylesheet" href="{home}static/base.css">
<main><h1>{text}</h1><p><a href="{home}">Go to Kinesight</a></p></main></html>"""


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Error answers for the OpenAPI schema."""
    return {status: {"model": ErrorAnswer, "description": _MEANINGS[status]} for status in statuses}


def _answer(
    request: Request, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    request.app.state.service.metrics.refusals.labels(code).inc()
    if status == 503:
        headers = {"Retry-After": "1" if code == "busy" else "5"}
    # Only a browser that is following a link asks for this, and it would show the raw JSON.
    if "application/xhtml+xml" in request.headers.get("accept", ""):
        text = "You are signed out. Sign in, and open this again." if status == 401 else message
        home = "../" * (request.scope["path"].count("/") - 1) or "./"
        return HTMLResponse(_PAGE.format(text=html.escape(text), home=home), status, headers)
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)


async def own_error_answer(request: Request, error: KinesightError) -> Response:
    if error.http_status >= 500 and error.code != "busy":
        log.warning("%s %r: %s", request.method, request.scope["path"], error)
    return _answer(request, error.http_status, error.code, str(error))


async def http_error_answer(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, OSError):
        # FastAPI blames the client when the disk that takes the upload is full.
        cause = UnavailableError(f"The upload could not be kept: {error.__cause__.strerror}.")
        return await own_error_answer(request, cause)
    code = _CODES.get(error.status_code, "wrong_usage")
    return _answer(request, error.status_code, code, error.detail, error.headers)


async def invalid_answer(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"][1:] or first["loc"]))[:100]
    cause = first["msg"].removeprefix("Value error, ").rstrip(".")
    return _answer(request, 422, "wrong_usage", f"{field}: {cause}.")


async def unexpected_answer(request: Request, error: Exception) -> Response:
    return _answer(request, 500, "failed", "The server failed; its log has the details.")


HANDLERS: dict[Any, Any] = {
    KinesightError: own_error_answer,
    HTTPException: http_error_answer,
    RequestValidationError: invalid_answer,
    Exception: unexpected_answer,
}
