"""An event, and its objects in the store. They are filed by the hour, which its id tells."""

import re
import secrets
from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, Field, field_serializer

from kinesight.clips import Boxes
from kinesight.errors import NotFoundError
from kinesight.store import Store

Fault = Literal["disconnected", "frozen", "dark", "behind", "unwatched"]
Happening = Literal["start", "ongoing", "end", "connected", "recovered", Fault]
Verdict = Literal["confirmed", "corrected", "false_alarm"]
Part = Literal["json", "jpg", "mp4", "review"]
FAULTS = get_args(Fault)
# Twelve digits of milliseconds, up to the year 2527, and twelve random ones.
ID_PATTERN = "0[0-9a-f]{23}"
_WHOLE_ID = f"^{ID_PATTERN}$"
_ALWAYS_GIVEN = ("label", "score")


class ClipRange(BaseModel):
    """Where the event lies in its clip, in seconds."""

    start: float
    end: float
    boxes: Boxes = Field(default=(), description="Of its subject: seconds, x0, y0, x1 and y1.")


class Review(BaseModel):
    verdict: Verdict
    label: str = Field(description="What the data set now calls it.")
    dataset: str
    video_id: str = Field(description="The clip, as a stored video.")
    time: AwareDatetime


class CameraEvent(BaseModel):
    id: str = Field(pattern=_WHOLE_ID)
    camera: str
    event: Happening
    label: str | None = None
    time: AwareDatetime
    score: float | None = None
    seconds: float | None = Field(default=None, description="How long the action lasted.")
    subject: int | None = None
    zones: tuple[str, ...] | None = None
    start_id: str | None = Field(
        default=None, pattern=_WHOLE_ID, description="The id of the action's `start`."
    )
    model: str | None = None
    message: str | None = Field(default=None, description="What is wrong with the camera.")
    clip: ClipRange | None = Field(default=None, description="Null until its clip is stored.")
    review: Review | None = None

    @classmethod
    def at(cls, timestamp: float, **fields: Any) -> Self:
        """A new event. Ids sort by time."""
        milliseconds = round(1000 * timestamp)
        time = datetime.fromtimestamp(milliseconds / 1000).astimezone()
        return cls(id=f"{milliseconds:012x}{secrets.token_hex(6)}", time=time, **fields)

    @property
    def is_reviewable(self) -> bool:
        return self.event in ("start", "ongoing")

    @field_serializer("time", when_used="json")
    def _to_the_millisecond(self, time: datetime) -> str:
        return time.isoformat("T", "milliseconds")

    def as_json(self) -> dict[str, Any]:
        """As it is printed and sent: without the optional fields that it lacks."""
        fields = self.model_dump(mode="json").items()
        return {name: value for name, value in fields if value is not None or name in _ALWAYS_GIVEN}


def is_event_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


def time_of(id: str) -> datetime:
    return datetime.fromtimestamp(int(id[:12], 16) / 1000, UTC)


def hour_of(id: str) -> str:
    return f"events/{time_of(id):%Y-%m-%dT%H}"


def event_key(id: str, part: Part = "json") -> str:
    return f"{hour_of(id)}/{id}.{part}"


def id_of(key: str) -> str | None:
    """None for a key that is no event's."""
    id = key.rpartition("/")[2].partition(".")[0]
    return id if is_event_id(id) and key in (event_key(id, p) for p in get_args(Part)) else None


def find_event(store: Store, id: str) -> CameraEvent | None:
    """A review is an object of its own, so that a watcher and a reviewer never write one key."""
    event = store.read(event_key(id), CameraEvent) if is_event_id(id) else None
    if event:
        event.review = store.read(event_key(id, "review"), Review)
    return event


def get_event(store: Store, id: str) -> CameraEvent:
    if event := find_event(store, id):
        return event
    raise NotFoundError("There is no such event. It may have been removed for its age.")
