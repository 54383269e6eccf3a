"""A stored video's bytes, and what was extracted from it."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from kinesight.datasets.recordings import subject_pieces
from kinesight.errors import NotFoundError
from kinesight.features import npz_bytes
from kinesight_services.failures import documented
from kinesight_services.routes.jobs import LATER, until_extracted
from kinesight_services.schemas import RowQuery, TimeRange
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1/videos/{id}", tags=["Videos"], responses=documented(404))
_BLOCK_BYTES = 2**20


@router.get("/descriptors", response_class=Response, responses=LATER)
def get_descriptors(
    id: str, span: Annotated[TimeRange, Query()], service: CurrentService
) -> Response:
    """The ODF, SDF and IDT descriptors of a video or a range of it, as an `.npz` file."""
    clip = span.clip_of(service.catalogue.video(id))
    features = service.features.holding(clip)
    return until_extracted(service, features, clip) or Response(
        npz_bytes(features.descriptors(clip)),
        media_type="application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="{id}.npz"'},
    )


@router.get("/thumbnail", response_class=Response)
def get_thumbnail(id: str, row: Annotated[RowQuery, Query()], service: CurrentService) -> Response:
    """A JPEG from the middle of a clip that has been extracted. It can be a subject's row."""
    video = service.catalogue.video(id)
    clip = row.clip_of(video)
    own = service.catalogue.clips(id, row.dataset) if clip.subject else []
    pieces = [
        piece
        for each in own
        for piece in subject_pieces(each.clip, video.seconds)
        if piece.subject == clip.subject and piece.overlaps(clip, by_over=0.01)
    ]
    # A subject that was labelled on the page is not extracted until a training needs it.
    for each in (*pieces[:1], clip):
        with suppress(NotFoundError):
            jpeg, headers = (
                service.features.thumbnail(each),
                {"Cache-Control": "private, max-age=600"},
            )
            return Response(jpeg, media_type="image/jpeg", headers=headers)
    raise NotFoundError(f"{video.name} has no thumbnail until it is extracted.")


@router.get("/file", response_class=Response)
def get_file(
    id: str, service: CurrentService, wanted: Annotated[str, Header(alias="Range")] = ""
) -> Response:
    """The bytes that were uploaded, or one `Range` of them."""
    video = service.catalogue.video(id)
    if not service.catalogue.is_whole(video):
        raise service.store.damaged(f"videos/{id}")
    part = byte_range(wanted, video.bytes)
    span = part or range(video.bytes)
    headers = {"Accept-Ranges": "bytes", "Content-Length": str(len(span)), "ETag": f'"{id}"'}
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part[-1]}/{video.bytes}"
    # The name is the client's, and must not turn the bytes into a page.
    guess = mimetypes.guess_type(f"video.{video.name.rpartition('.')[2]}")[0] or ""
    media_type = guess if guess.startswith("video/") else "application/octet-stream"

    def blocks() -> Iterator[bytes]:
        with service.catalogue.open(id) as file:
            file.seek(span.start)
            for first in span[::_BLOCK_BYTES]:
                yield file.read(min(_BLOCK_BYTES, span.stop - first))

    return StreamingResponse(blocks(), 206 if part else 200, headers, media_type)


def byte_range(header: str, size: int) -> range | None:
    """None for a header that HTTP lets a server ignore, such as one with several ranges."""
    match = re.fullmatch(r"bytes=([0-9]{0,19})-([0-9]{0,19})", header)
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    whole = range(size)
    if first:
        part = whole[int(first) : int(last) + 1 if last else None]
    else:
        part = whole[max(0, size - int(last)) :]
    if not part:
        message = f"The range lies outside the video's {size} bytes."
        raise HTTPException(416, message, {"Content-Range": f"bytes */{size}"})
    return part
