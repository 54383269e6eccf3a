"""Finds the damaged objects of a store, and the way to repair each."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from kinesight.errors import FormatError, NotFoundError
from kinesight.events.changes import announce
from kinesight.events.records import ID_PATTERN, CameraEvent, Review
from kinesight.features import Facts, rebuild_facts
from kinesight.jobs.records import Job, Jobs, job_key, pending_key
from kinesight.storage import registry
from kinesight.storage.catalogue import (
    Catalogue,
    DatasetConfig,
    LabelledClip,
    StoredVideo,
    record_key,
)
from kinesight.storage.locks import TOKEN_BYTES
from kinesight.storage.registry import PublishedModel, Registry
from kinesight.storage.sessions import KEY_PATTERN, Session
from kinesight.store import Store

_ID = "[0-9a-f]{64}"
_DATASET = "[a-z0-9]*-[0-9a-f]{12}"
_JOB = r"\w+-[0-9a-f]{12}"

# Repairs an object, and says in a sentence what it did. None if it could do nothing.
Repair = Callable[[], str | None]


@dataclass(frozen=True)
class Damage:
    key: str
    message: str
    repair: Repair


def verify(store: Store) -> tuple[int, list[Damage]]:
    """Reads every object, and returns their number and the damage, in the order to repair it."""
    verifier, keys = _Verifier(store), store.keys("")
    damages: list[Damage] = []
    # A folder may hold its owner's files too, so keys that fit no pattern are left alone.
    for pattern, check in verifier.checks():
        for key in filter(re.compile(pattern).fullmatch, keys):
            with suppress(NotFoundError):  # It was deleted after it was listed.
                damages += check(key)
    return len(keys), damages


class _Verifier:
    def __init__(self, store: Store) -> None:
        self._store, self._catalogue = store, Catalogue(store)
        self._registry, self._jobs = Registry(store), Jobs(store)

    def checks(self) -> list[tuple[str, Callable[[str], Iterator[Damage]]]]:
        """Each repair may rely on what those before it have rebuilt."""

        def json(shape: Any, repair: Callable[[str], str]) -> Callable[[str], Iterator[Damage]]:
            return partial(self._json, shape, repair)

        def drop(advice: str = "") -> Callable[[str], str]:
            return partial(self._drop, advice=advice)

        return [
            ("locks/[0-9a-f]{32}", self._lock),
            (rf"records/{_ID}\.json", self._record),
            (rf"labels/{_DATASET}/{_ID}/[^/]+\.json", self._row),
            (
                rf"datasets/{_DATASET}\.json",
                json(DatasetConfig, drop("Set the data set's task and background label again.")),
            ),
            (
                rf"splits/{_DATASET}\.json",
                json(dict[str, str], drop("The next training may choose other test clips.")),
            ),
            (rf"pending/{_JOB}|jobs/\w+/[0-9a-f]{{12}}\.json", json(Job, self._repair_job)),
            (rf"(claims|reports)/{_JOB}\.[\w-]+", json(dict[str, Any], drop())),
            (rf"features/{_ID}/facts\.json", json(Facts, self._repair_facts)),
            (rf"features/{_ID}/[^/]+\.safetensors", self._feature),
            (r"registry/[^/]+\.json", self._model),
            (
                f"{registry.LIVE_KEY}|{registry.LIVE_COPY_KEY}",
                json(registry.LiveModels, self._repair_live),
            ),
            (registry.DEFAULT_KEY, json(registry.DefaultModel, self._repair_default)),
            (KEY_PATTERN, json(Session, drop("That browser has to sign in again."))),
            (rf"events/[^/]+/{ID_PATTERN}\.json", json(CameraEvent, self._drop_event)),
            (rf"events/[^/]+/{ID_PATTERN}\.review", json(Review, self._drop_event)),
        ]

    def _read(self, key: str, shape: Any) -> Any:
        """None if it is damaged. Unlike the readers of the service, this never writes."""
        with suppress(FormatError):
            return self._store.parse(key, self._store.get(key), shape)
        return None

    def _json(self, shape: Any, repair: Callable[[str], str], key: str) -> Iterator[Damage]:
        if self._read(key, shape) is None:
            yield _damaged(key, repair)

    def _drop(self, key: str, advice: str = "") -> str:
        self._store.delete(key)
        return f"Dropped. {advice}".strip()

    def _drop_event(self, key: str) -> str:
        answer = self._drop(key, "Review the event again." if key.endswith("review") else "")
        announce(self._store, [PurePosixPath(key).stem])
        return answer

    def _lock(self, key: str) -> Iterator[Damage]:
        if len(self._store.get(key)) != TOKEN_BYTES:
            yield _damaged(key, self._drop)

    def _record(self, key: str) -> Iterator[Damage]:
        id, record = PurePosixPath(key).stem, self._read(key, StoredVideo)
        # A video's id is its checksum.
        if (found := self._store.sha256(f"videos/{id}")) != id:
            fault = "does not match its checksum" if found else "is missing"
            message = f"The video {record.name if record else id} {fault}."
            advice = "Upload it again. Its labels are kept."
            yield Damage(f"videos/{id}", message, partial(self._drop, key, advice))
        elif not record:
            yield _damaged(key, lambda _: self._rebuild_record(id))

    def _rebuild_record(self, id: str) -> str | None:
        rebuilt = self._catalogue.find(id) or self._catalogue.rebuild_record(id)
        return "Rebuilt from the video." if rebuilt else None

    def _row(self, key: str) -> Iterator[Damage]:
        path = PurePosixPath(key)
        id, row = path.parent.name, self._read(key, LabelledClip)
        if not row:
            yield _damaged(key, partial(self._repair_row, id, path.stem))
        elif not self._store.exists(record_key(id)):
            message = f"{row.name} has labels, but its video is not listed."
            if self._store.sha256(f"videos/{id}") != id:
                message = f"{row.name} has labels and no video: upload it again."
            yield Damage(key, message, partial(self._rebuild_record, id))

    def _repair_row(self, id: str, seconds: str, key: str) -> str:
        """The range stays as an unlabelled row, or its seconds could be learned as background."""
        video, dataset = self._catalogue.find(id), key.rsplit("/", 2)[0]
        name = video.name if video else id
        seconds, _, subject = seconds.partition("_")
        if subject:  # Its boxes are lost, and a range without them would be the whole picture's.
            return self._drop(key, f"Label the subject in {name} (seconds {seconds}) again.")
        advice = f"Give {name} (seconds {seconds}) its label, split and group again."
        others = (self._read(other, LabelledClip) for other in self._store.keys(dataset))
        if not (video and (other := next(filter(None, others), None))):
            return self._drop(key, advice)
        start, end = (None if text == "end" else float(text) for text in seconds.split("-"))
        self._catalogue.put_labels(
            LabelledClip(
                dataset=other.dataset, video_id=id, name=video.name, start=start or None, end=end
            )
        )
        return f"The clip is now unlabelled. {advice}"

    def _repair_job(self, key: str) -> str:
        """A job that is still owed is stored twice, so either copy can replace the other."""
        id = key.partition("/")[2].removesuffix(".json").replace("/", "-")
        other = job_key(id) if key == pending_key(id) else pending_key(id)
        with suppress(NotFoundError):
            if (job := self._read(other, Job)) and job.status == "queued":
                self._store.put(key, job.afresh().encode(), durable=True)
                return "Rebuilt, so the job goes on."
        return self._drop(key, "The job starts again when its result is next asked for.")

    def _repair_facts(self, key: str) -> str:
        if rebuild_facts(self._store, PurePosixPath(key).parent.name):
            return "Rebuilt from the video's record."
        return self._drop_feature(key)

    def _feature(self, key: str) -> Iterator[Damage]:
        try:
            self._store.get_arrays(key)
        except FormatError:
            yield _damaged(key, self._drop_feature)

    def _drop_feature(self, key: str) -> str:
        self._store.delete(key)
        # Otherwise an uploaded video would be listed as done, and be missing from searches.
        for job in self._jobs.of_video(PurePosixPath(key).parent.name):
            if job.kind == "extraction" and job.status == "done":
                self._jobs.submit(job.afresh(), again=True)
        return "Dropped, to be extracted again."

    def _model(self, key: str) -> Iterator[Damage]:
        version, model = PurePosixPath(key).stem, self._read(key, PublishedModel)
        if not model:
            yield _damaged(key, partial(self._repair_manifest, version))
            return
        for name in self._registry.damaged_files(model):
            message = f"{name} of the model {version} is missing or does not match its checksum."
            repair = partial(self._repair_model_file, version, name)
            yield Damage(f"models/{version}/{name}", message, repair)

    def _repair_manifest(self, version: str, key: str) -> str:
        with suppress(FormatError):
            self._registry.get(version)
            return "Rebuilt from the model's files."
        return self._withdraw(version)

    def _repair_model_file(self, version: str, name: str) -> str:
        key, model = f"models/{version}/{name}", self._registry.find(version)
        if not model:
            return "The model is no longer published."
        checksum = model.checksums.pop(name)
        # Models often share files, such as the backbone.
        for other in self._store.children("models"):
            if self._store.sha256(f"{other}/{name}") == checksum:
                with self._store.open(f"{other}/{name}") as file:
                    self._store.put(key, file, durable=True)
                return f"Restored from {other}."
        if registry.is_needed_to_predict(name):
            return self._withdraw(version)
        self._registry.put_manifest(model)
        return self._drop(key, "The model works without it, and publishing it again restores it.")

    def _withdraw(self, version: str) -> str:
        self._registry.withdraw(version)
        return f"Withdrew the model: publish or train it again. {self._live()}".strip()

    def _repair_live(self, key: str) -> str:
        with suppress(FormatError):
            self._registry.rewrite_history()
            return f"Rebuilt. {self._live()}"
        trained = [m.version for m in self._registry.models() if not registry.is_default(m.version)]
        self._registry.rewrite_history(if_lost=trained[:1])
        advice = "The newest model was chosen: `kinesight models activate` chooses another."
        return f"{self._live()} {advice}" if trained else self._live()

    def _repair_default(self, key: str) -> str:
        if self._registry.default():
            return "Rebuilt from the published models."
        return "Dropped. The next worker to start provides the Kinetics-400 model again."

    def _live(self) -> str:
        with suppress(FormatError):
            live = self._registry.live()
            return f"{live} is live." if live else "No model is live."
        return ""


def _damaged(key: str, repair: Callable[[str], str | None]) -> Damage:
    return Damage(key, f"{key} is damaged.", partial(repair, key))
