"""Decides from its headers alone whether a request may go on, before its body is read."""

import hmac
import ipaddress
import re
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kinesight.errors import KinesightError, UnavailableError
from kinesight.settings import ServiceSettings
from kinesight.storage.sessions import Sessions
from kinesight.store import Store
from kinesight_services.failures import http_error_answer, own_error_answer

SESSION_COOKIE = "kinesight_session"
UPLOAD_PATHS = ("/v1/videos", "/v1/predictions")
_LABEL_FILE = re.compile(r"/v1/datasets/[^/]+/labels")
_LABEL_FILE_BYTES, _OTHER_BODY_BYTES = 2**25, 2**20
_FORM_OVERHEAD_BYTES = 2**16
_PREDICTING = re.compile(r"POST /v1/predictions|GET /v1/(videos/\w+/predictions|jobs/[\w-]+)")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def accept_upload(file: UploadFile, settings: ServiceSettings) -> str:
    """Checks a received file's exact size, and returns its name, which is only ever shown."""
    if (file.size or 0) > settings.max_upload_bytes:
        raise _too_large(settings.max_upload_bytes)
    # Control characters could forge lines in the log.
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", file.filename or "")[-255:] or "the upload"


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The upload is over the limit of {int(limit)} bytes.")


class Guard:
    def __init__(self, app: ASGIApp, settings: ServiceSettings, store: Store) -> None:
        self._app, self._settings, self._store = app, settings, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0
        limit = _LABEL_FILE_BYTES if _LABEL_FILE.fullmatch(scope["path"]) else _OTHER_BODY_BYTES
        if scope["path"] in UPLOAD_PATHS:
            limit = int(self._settings.max_upload_bytes)
        allowance = limit + _FORM_OVERHEAD_BYTES

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > allowance:
                raise _too_large(limit)
            return message

        async def send_unsniffable(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        try:
            await self._admit(request)
            if int(request.headers.get("content-length", 0)) > allowance:
                raise _too_large(limit)
        except HTTPException as refusal:
            return await (await http_error_answer(request, refusal))(scope, receive, send)
        except KinesightError:
            # The caller is not known yet, so the answer does not say where the store is.
            outage = UnavailableError("The session cannot be checked, as the store has failed.")
            return await (await own_error_answer(request, outage))(scope, receive, send)
        await self._app(scope, receive_within_limit, send_unsniffable)

    async def _admit(self, request: Request) -> None:
        path = request.scope["path"]
        is_private = path.startswith("/v1/") or path == "/metrics"
        if not self._settings.api_key and not self._settings.predict_key:
            # Any web page that the user has open can reach loopback, by its own name too.
            if not is_loopback(_hostname(request.headers.get("host", ""))):
                raise HTTPException(403, "Without an API key, only localhost may be the Host.")
            if _is_foreign(request, is_private):
                raise HTTPException(403, "Without an API key, other sites' requests are refused.")
        elif is_private:
            rights = await self._rights(request)
            if not rights:
                message = "This needs an API key, sent as `Authorization: Bearer KEY`."
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
            if rights == "predict" and not _PREDICTING.fullmatch(f"{request.method} {path}"):
                raise HTTPException(403, "This key may only ask for predictions.")

    async def _rights(self, request: Request) -> Literal["all", "predict"] | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        sent = token.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key")
        full, limited = self._settings.api_key, self._settings.predict_key
        if limited and _equal(sent, limited.get_secret_value()):
            return "predict"
        if full and _equal(sent, full.get_secret_value()):
            return "all"
        cookie = request.cookies.get(SESSION_COOKIE)
        # Only the key opens a session, or a cookie could renew itself for ever.
        signs_in = (request.method, request.scope["path"]) == ("POST", "/v1/session")
        if full and cookie and not (sent or signs_in or _is_foreign(request, is_private=True)):
            is_open = await run_in_threadpool(Sessions(self._store, full).is_open, cookie)
            return "all" if is_open else None
        return None


def _equal(sent: str | None, secret: str) -> bool:
    return hmac.compare_digest((sent or "").encode("latin-1", "replace"), secret.encode())


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_foreign(request: Request, is_private: bool) -> bool:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
        return True
    # Tags such as <img> send no Origin. A link to the page itself is harmless.
    return is_private and request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
