"""Each watcher's heartbeat says which cameras it knows, which it holds, and how they are."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from kinesight.errors import FormatError
from kinesight.events.records import Fault
from kinesight.store import Store

Health = Literal["ok", "connecting", "offline", Fault]
# A watcher whose heartbeat is this old counts as dead.
SILENT_SECONDS = 20


class CameraStatus(BaseModel):
    name: str
    health: Health = Field(description="`offline` where no running watcher holds the camera.")
    message: str | None = Field(default=None, description="What is wrong.")
    since: AwareDatetime | None = Field(default=None, description="When its health last changed.")
    actions: list[str] = Field(default=[], description="What is going on now.")
    watcher: str | None = None
    model: str | None = None
    classes: list[str] = Field(default=[], description="The actions that its model reports.")
    frames: int = Field(default=0, description="How many this watcher has decoded.")
    dropped_frames: int = 0
    lag_seconds: float = 0
    waiting_alerts: int = Field(default=0, description="Alerts that no receiver has taken yet.")
    picture_time: AwareDatetime | None = Field(default=None, description="Of its latest picture.")


class Heartbeat(BaseModel):
    watcher: str
    known: list[str]
    classes: list[str] = []
    held: list[CameraStatus] = []
    has_stopped: bool = False


def digest(name: str) -> str:
    """Stands for a user's text in a key or a topic."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def picture_key(camera: str) -> str:
    return f"cameras/{digest(camera)}.jpg"


def heartbeat_key(watcher: str) -> str:
    return f"watchers/{watcher}.json"


def heartbeats(store: Store) -> Iterator[tuple[Heartbeat, datetime]]:
    """Each with the time at which it was written, by the store's clock."""
    for entry in store.entries("watchers"):
        with suppress(FormatError):
            if heartbeat := store.read(entry.key, Heartbeat):
                yield heartbeat, entry.modified


def is_alive(heartbeat: Heartbeat, written: datetime, now: datetime) -> bool:
    return not heartbeat.has_stopped and (now - written).total_seconds() < SILENT_SECONDS


def camera_statuses(store: Store) -> list[CameraStatus]:
    """Every camera of every watcher, by name."""
    cameras: dict[str, CameraStatus] = {}
    held: list[CameraStatus] = []
    for heartbeat, written in sorted(heartbeats(store), key=lambda pair: pair[1]):
        message = "No watcher is running for it."
        for name in heartbeat.known:
            cameras[name] = CameraStatus(
                name=name,
                health="offline",
                message=message,
                since=written,
                classes=heartbeat.classes,
            )
        if is_alive(heartbeat, written, datetime.now(UTC)):
            held += [
                each.model_copy(update={"classes": heartbeat.classes}) for each in heartbeat.held
            ]
    # While a camera changes hands, the watcher that has its picture speaks for it.
    cameras |= {each.name: each for each in sorted(held, key=lambda c: c.health != "connecting")}
    return [cameras[name] for name in sorted(cameras)]
