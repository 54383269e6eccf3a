"""The page's own files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from kinesight.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
# The system's own table calls scripts plain text on some Windows machines.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


@router.get("/")
def page() -> FileResponse:
    return static_file("index.html")


@router.get("/static/{name}")
def static_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFoundError("The page has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES.get(_FILES[name].suffix))
