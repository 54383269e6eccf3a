"""Uploaded videos, and the named data sets that their labels form."""

import hashlib
import json
import logging
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Annotated, BinaryIO, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from kinesight.clips import Boxes, Clip, Split, TaskName
from kinesight.errors import FormatError, NotFoundError, VideoError
from kinesight.settings import Settings
from kinesight.storage.locks import update
from kinesight.store import Store

log = logging.getLogger("kinesight.store")
DEFAULT_DATASET = "default"
Item = TypeVar("Item")
Result = TypeVar("Result")


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _fits_in_a_url(name: str) -> str:
    if "/" in name or name in (".", "..") or not name.isprintable():
        raise ValueError("a data set's name must be printable text with no slash")
    return name


Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=300),
    AfterValidator(_normalised),
]
DatasetName = Annotated[Text, AfterValidator(_fits_in_a_url)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class StoredVideo(BaseModel):
    id: str
    name: str
    bytes: int
    width: int
    height: int
    seconds: float
    uploaded: datetime


class LabelledClip(BaseModel):
    """A row of a data set."""

    dataset: str
    video_id: str
    name: str
    start: float | None = None
    end: float | None = None
    labels: tuple[str, ...] = ()
    split: Split | None = None
    group: str | None = None
    subject: str | None = Field(default=None, exclude_if=operator.not_)
    boxes: Boxes = Field(default=(), exclude_if=operator.not_)

    @property
    def clip(self) -> Clip:
        return Clip(self.video_id, self.start, self.end, self.subject, self.boxes)

    @property
    def is_whole_video(self) -> bool:
        return not self.start and self.end is None and not self.subject

    @property
    def key(self) -> str:
        return label_key(self.dataset, self.clip)


class DatasetConfig(BaseModel):
    """What a data set's labels mean, for `train`. A field that is left out keeps its value."""

    model_config = ConfigDict(extra="forbid")

    task: TaskName | None = Field(default=None, description="As labelled if null.")
    background: Text | None = Field(default=None, description="The label for nothing happening.")


def is_video_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def record_key(video_id: str) -> str:
    return f"records/{video_id}.json"


def label_key(dataset: str, clip: Clip) -> str:
    end = "end" if clip.end is None else f"{clip.end:.3f}"
    whose = f"_{_safe_name(clip.subject)}" if clip.subject else ""
    return f"labels/{_safe_name(dataset)}/{clip.video_id}/{clip.start or 0:.3f}-{end}{whose}.json"


def _config_key(dataset: str) -> str:
    return f"datasets/{_safe_name(dataset)}.json"


def _sides_key(dataset: str) -> str:
    return f"splits/{_safe_name(dataset)}.json"


def _safe_name(name: str) -> str:
    # The digest keeps names apart that a file system would confuse or refuse.
    digest = hashlib.sha256(_normalised(name).encode(errors="replace")).hexdigest()[:12]
    return f"{re.sub('[^a-z0-9]', '', name.lower())[:20] if name.isascii() else ''}-{digest}"


class Catalogue:
    """A video counts as stored once its record exists, which is written after its bytes."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, video: StoredVideo, content: BinaryIO) -> None:
        content.seek(0)
        self.store.put(f"videos/{video.id}", content, durable=True)
        self.store.put(record_key(video.id), video.model_dump_json().encode(), durable=True)

    def find(self, video_id: str) -> StoredVideo | None:
        """A damaged record is rebuilt. If the bytes are damaged too, the video counts as absent."""
        try:
            key = record_key(video_id)
            return self.store.read(key, StoredVideo) if is_video_id(video_id) else None
        except FormatError:
            return self.rebuild_record(video_id)

    def rebuild_record(self, video_id: str) -> StoredVideo | None:
        """Writes a video's record again from its bytes and its rows, if the bytes are intact."""
        from kinesight.video import open_video

        key = f"videos/{video_id}"
        names = [row.name for row in self.clips(video_id)]
        with suppress(NotFoundError, ValueError, KeyError):
            names.append(self.store.get_json(f"features/{video_id}/facts.json")["name"])
        name = next(filter(None, names), video_id[:12])
        # The server that accepted the video may have had higher limits than this process.
        unlimited = Settings(max_video_seconds=2**30, max_frame_pixels=2**30)
        if self.store.sha256(key) != video_id:
            return None
        with (
            suppress(NotFoundError, VideoError),
            self.store.open(key, cached=True) as file,
            open_video(file, name=name, settings=unlimited) as video,
        ):
            entry = self.store.entry(key)
            record = StoredVideo(
                id=video_id,
                name=name,
                bytes=entry.size,
                width=video.width,
                height=video.height,
                seconds=video.seconds,
                uploaded=entry.modified,
            )
            self.store.put(record_key(video_id), record.model_dump_json().encode(), durable=True)
            log.warning("video=%s had its record rebuilt", video_id)
            return record
        return None

    def video(self, video_id: str) -> StoredVideo:
        if video := self.find(video_id):
            return video
        raise NotFoundError("There is no such video. It may have been deleted.")

    def is_whole(self, video: StoredVideo) -> bool:
        """Whether the stored bytes have the length of the upload."""
        with suppress(NotFoundError):
            return self.store.entry(f"videos/{video.id}").size == video.bytes
        return False

    def open(self, video_id: str) -> AbstractContextManager[BinaryIO]:
        """The video's bytes, as a source for `open_video`, `Pipeline` and `Predictor`."""
        # Some formats can be cut short and still play, which would give wrong results silently.
        if (video := self.find(video_id)) and not self.is_whole(video) and self.find(video_id):
            raise self.store.damaged(f"videos/{video_id}")
        return self.store.open(f"videos/{video_id}", cached=True)

    def delete(self, video_id: str) -> None:
        for key in self.label_keys(video_id):
            self.store.delete(key)
        self.delete_all_but_labels(video_id)

    def delete_all_but_labels(self, video_id: str) -> None:
        """The bytes go last, so that `store prune` finds and finishes a deletion cut short."""
        self.store.delete(record_key(video_id))
        for key in self.store.keys(f"jobs/{video_id}"):
            self.store.delete(f"pending/{video_id}-{key.split('/')[-1].removesuffix('.json')}")
        self.store.delete_below(f"jobs/{video_id}")
        self.store.delete_below(f"features/{video_id}")
        self.store.delete(f"videos/{video_id}")

    def put_labels(self, row: LabelledClip) -> None:
        self.store.put(row.key, row.model_dump_json().encode(), durable=True)

    def change_row(
        self,
        dataset: str,
        clip: Clip,
        change: Callable[[LabelledClip | None], LabelledClip | None],
        *,
        replace_damaged: bool = False,
    ) -> LabelledClip | None:
        """Adds, edits or removes a row, and loses no edit that another process makes meanwhile.

        `change` is given the present row and returns the new one. None stands for no row.
        """
        key = label_key(dataset, clip)

        def changed(content: bytes | None) -> bytes | None:
            try:
                known = None if content is None else self.store.parse(key, content, LabelledClip)
            except FormatError:
                if not replace_damaged:
                    raise
                known = None
            row = change(known)
            return row.model_dump_json().encode() if row else None

        content = update(self.store, key, changed)
        return LabelledClip.model_validate_json(content) if content else None

    def clips(self, video_id: str, dataset: str | None = None) -> list[LabelledClip]:
        """A video's readable rows, in one data set or all. Unlike this, `rows` skips none."""

        def readable(key: str) -> LabelledClip | None:
            try:
                return self._row(key)
            except FormatError as error:
                log.warning("%s", error)
                return None

        return [row for row in self.each(readable, self.label_keys(video_id, dataset)) if row]

    def rows(self, dataset: str) -> list[LabelledClip]:
        """A data set's rows, in an order that does not depend on the order of the uploads."""
        keys = self.store.keys(f"labels/{_safe_name(dataset)}")
        rows = [row for row in self.each(self._row, keys) if row]
        if not rows:
            raise NotFoundError(f"The store {self.store.url} has no data set named {dataset!r}.")
        return sorted(rows, key=lambda row: (row.name, row.video_id, row.start or 0, row.key))

    def revision(self, dataset: str) -> str:
        """A digest that changes whenever a row of the data set, or its meaning, does."""
        entries = self.store.entries(f"labels/{_safe_name(dataset)}")
        if not (tags := sorted((entry.key, entry.tag) for entry in entries)):
            raise NotFoundError(f"There is no data set named {dataset!r}.")
        state = json.dumps([tags, self.config(dataset).model_dump()])
        return hashlib.sha256(state.encode()).hexdigest()[:16]

    def each(self, request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Threads hide a network's delay, and only slow a folder down."""
        with ThreadPoolExecutor(16) as pool:
            return list((map if self.store.folder else pool.map)(request, items))

    def sides(self, dataset: str) -> dict[str, str]:
        """The side, "train" or "test", that each video had in earlier trainings, by its id."""
        return self.store.read(_sides_key(dataset), dict[str, str]) or {}

    def remember_sides(self, dataset: str, sides: Mapping[str, str]) -> None:
        """Merges these sides into those that are remembered. For one video, the new side wins."""
        key = _sides_key(dataset)

        def merged(old: bytes | None) -> bytes:
            known = {} if old is None else self.store.parse(key, old, dict[str, str])
            return json.dumps({**known, **sides}, sort_keys=True).encode()

        update(self.store, key, merged)

    def config(self, dataset: str) -> DatasetConfig:
        return self.store.read(_config_key(dataset), DatasetConfig) or DatasetConfig()

    def change_config(self, dataset: str, changes: DatasetConfig) -> DatasetConfig:
        key = _config_key(dataset)

        def changed(content: bytes | None) -> bytes:
            config = self.store.parse(key, b"{}" if content is None else content, DatasetConfig)
            config = config.model_copy(update=changes.model_dump(exclude_unset=True))
            return config.model_dump_json().encode()

        return DatasetConfig.model_validate_json(update(self.store, key, changed) or b"")

    def label_keys(self, video_id: str, dataset: str | None = None) -> list[str]:
        datasets = [f"labels/{_safe_name(dataset)}"] if dataset else self.store.children("labels")
        return [key for prefix in datasets for key in self.store.keys(f"{prefix}/{video_id}")]

    def _row(self, key: str) -> LabelledClip | None:
        return self.store.read(key, LabelledClip)
