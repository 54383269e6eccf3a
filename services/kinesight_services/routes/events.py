"""What watchers have stored: cameras' health, events, and their review. No route opens a camera."""

from typing import Annotated, Self

from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from kinesight.errors import NotFoundError
from kinesight.events import records
from kinesight.events.cameras import CameraStatus, camera_statuses, picture_key
from kinesight.events.records import CameraEvent, Part, Verdict, event_key
from kinesight.storage.catalogue import DatasetName, Text
from kinesight_services import reviewing
from kinesight_services.event_index import Kind
from kinesight_services.failures import documented
from kinesight_services.routes.contents import byte_range
from kinesight_services.schemas import Cursor, Limit, Page
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Cameras and events"])
_KEPT_PRIVATELY = {"Cache-Control": "private, max-age=600"}


class ReviewRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict
    label: Text | None = Field(None, description="The right class, for `corrected`.")
    dataset: DatasetName | None = Field(
        None, description="If left out, that of the event's model, or else `events`."
    )

    @model_validator(mode="after")
    def _corrects_to_a_label(self) -> Self:
        if (self.verdict == "corrected") != bool(self.label):
            raise ValueError("the verdict `corrected` needs a label, and no other takes one")
        return self


@router.get("/cameras")
def list_cameras(
    service: CurrentService, limit: Limit = 100, cursor: Cursor = None
) -> Page[CameraStatus]:
    """The cameras of all watchers by name, each with its health."""
    cameras = [c for c in camera_statuses(service.store) if c.name.encode().hex() > (cursor or "")]
    last = cameras[limit - 1].name.encode().hex() if len(cameras) > limit else None
    return Page(items=cameras[:limit], next=last)


@router.get("/cameras/{name}/picture", response_class=Response, responses=documented(404))
def get_camera_picture(name: str, service: CurrentService) -> Response:
    """A camera's latest picture, as a JPEG."""
    if not (jpeg := service.store.find(picture_key(name))):
        raise NotFoundError("That camera has sent no picture.")
    return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@router.get("/events")
def list_events(
    service: CurrentService,
    camera: str | None = None,
    label: str | None = None,
    kind: Annotated[list[Kind] | None, Query(description="Repeatable. All if left out.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[CameraEvent]:
    """Newest first. A `start` or an `ongoing` event is of the kind `unreviewed` or `reviewed`."""
    filters = {"camera": camera, "label": label, "cursor": cursor}
    return service.events.page(kinds=kind or [], limit=limit, **filters)


@router.get("/events/{id}", responses=documented(404))
def get_event(id: str, service: CurrentService) -> CameraEvent:
    """One event, with its review if it has one."""
    return records.get_event(service.store, id)


@router.get("/events/{id}/picture", response_class=Response, responses=documented(404))
def get_event_picture(id: str, service: CurrentService) -> Response:
    """A JPEG from the start of the event."""
    return Response(_part(service, id, "jpg"), media_type="image/jpeg", headers=_KEPT_PRIVATELY)


@router.get("/events/{id}/clip", response_class=Response, responses=documented(404))
def get_event_clip(
    id: str, service: CurrentService, wanted: Annotated[str, Header(alias="Range")] = ""
) -> Response:
    """An MP4 from a few seconds before the event to a few after it, or one `Range` of it."""
    clip, headers = _part(service, id, "mp4"), {"Accept-Ranges": "bytes", **_KEPT_PRIVATELY}
    if part := byte_range(wanted, len(clip)):
        headers["Content-Range"] = f"bytes {part.start}-{part[-1]}/{len(clip)}"
        return Response(clip[part.start : part.stop], 206, headers, "video/mp4")
    return Response(clip, 200, headers, "video/mp4")


@router.put("/events/{id}/review", responses=documented(404, 409))
def review_event(id: str, request: ReviewRequest, service: CurrentService) -> CameraEvent:
    """Puts the event's clip into a data set with the right label, and keeps the event for good."""
    return reviewing.review(service, id, request.verdict, request.label, request.dataset)


@router.delete("/events/{id}/review", status_code=204, responses=documented(404))
def withdraw_review(id: str, service: CurrentService) -> None:
    """Takes the event's clip out of its data set again."""
    reviewing.withdraw(service, id)


def _part(service: Service, id: str, part: Part) -> bytes:
    """An end has the picture and the clip of its start."""
    event = records.get_event(service.store, id)
    owner = event.start_id if event.event == "end" and event.start_id else id
    if content := service.store.find(event_key(owner, part)):
        return content
    raise NotFoundError(f"The event has no {'clip' if part == 'mp4' else 'picture'}, or not yet.")
