"""What the routes work with, and the chores that run beside them."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, BinaryIO
from weakref import WeakValueDictionary

import numpy as np
from fastapi import Depends, Request
from pydantic import ValidationError

from kinesight.chores import repeat
from kinesight.errors import UnavailableError
from kinesight.events.cameras import camera_statuses
from kinesight.features import Features
from kinesight.jobs.attempts import Report
from kinesight.jobs.claims import up_to_date
from kinesight.jobs.records import Dispatcher, Job, Jobs, QueueName, job_key, queue_of
from kinesight.jobs.subjects import log_prefix, subject_of
from kinesight.jobs.sweeper import Sweeper
from kinesight.presets import preset_named
from kinesight.search import SearchIndex
from kinesight.settings import ServiceSettings
from kinesight.storage.catalogue import Catalogue, StoredVideo, is_video_id, record_key
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight.video import open_video
from kinesight_services.event_index import EventIndex
from kinesight_services.listings import Listings
from kinesight_services.metrics import Metrics
from kinesight_services.serving import Serving, Slots

log = logging.getLogger("kinesight.service")
_MODEL_POLL_SECONDS = 1.0


class Service:
    """The API keeps an index and sweeps. A predictor process does neither."""

    def __init__(
        self,
        settings: ServiceSettings,
        store: Store,
        serving: Serving,
        queues: Mapping[QueueName, Dispatcher] | None,
        *,
        is_api: bool,
        embed_text: Callable[[str], np.ndarray] | None = None,
    ) -> None:
        self.settings, self.store, self.serving = settings, store, serving
        self.queues, self.is_api, self.embed_text = queues or {}, is_api, embed_text
        self.catalogue, self.jobs, self.registry = Catalogue(store), Jobs(store), Registry(store)
        self.features = Features(store, preset_named(settings.preset))
        if is_api:
            index_dir = settings.index_dir or settings.cache_dir / "index"
            self.listings, self.search = (
                Listings(store, index_dir),
                SearchIndex(self.features, index_dir),
            )
            self.events = EventIndex(store, index_dir)
        self.metrics = Metrics()
        # The player's pictures must not wait for a timeline that is being computed.
        self.preview_slots = Slots(settings)
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._locks_lock, self._reports_lock = threading.Lock(), threading.Lock()

    def submit(self, job: Job, *, again: bool = False) -> Job:
        """Records a job and queues it. Once it is recorded, a sweep makes up for a lost queue."""
        job, is_new = self.jobs.submit(job, again=again)
        if not is_new:
            return up_to_date(self.store, job)
        log.info("%s queued %s", log_prefix(job.id), job.kind)
        if self.is_api:
            self.listings.refresh([job_key(job.id)])
        try:
            if queue := self.queues.get(queue_of(job.id)):
                queue.send(job.id, urgent=job.is_urgent)
        except UnavailableError as error:
            log.warning("%s waits for a sweep: %s", log_prefix(job.id), error)
        return job

    def examine(self, file: BinaryIO, identity: str, name: str) -> StoredVideo:
        """Decodes only the first frame. The worker finds any damage further in."""
        size = file.seek(0, os.SEEK_END)
        with open_video(file, name=name, settings=self.settings) as video:
            video.require_stated_rate()
            list(video.at_ticks([0]))
            return StoredVideo(
                id=identity,
                name=name,
                bytes=size,
                width=video.width,
                height=video.height,
                seconds=video.seconds,
                uploaded=datetime.now(UTC),
            )

    def add_video(self, video: StoredVideo, content: BinaryIO) -> None:
        self.catalogue.add(video, content)
        self.listings.refresh([record_key(video.id)])
        log.info("video=%s stored %r, %d bytes", video.id, video.name, video.bytes)

    def cancel(self, job_id: str) -> Job:
        """Returns the job as it then stands. One that has ended stays as it is."""
        with self.lock(subject_of(job_id)):
            job = up_to_date(self.store, self.jobs.get(job_id))
            if self.jobs.cancel(job):
                log.info("%s cancelled", log_prefix(job_id))
                self.metrics.jobs.labels(job.kind, "cancelled").inc()
                if self.is_api:
                    self.listings.refresh([job_key(job_id)])
            return self.jobs.get(job_id)

    def model_of(self, dataset: str) -> str | None:
        """The version of the model that knows a data set's classes, if there is one.

        That is the live model if it was trained on the data set or has no other classes than it.
        Otherwise it is the newest that was trained on the data set.
        """
        own = [model.version for model in self.registry.models() if model.dataset == dataset]
        if live := self.serving.current:
            known = {name.casefold() for name in self.classes_of(dataset)}
            if live.card.version in own or known >= {c.casefold() for c in live.card.classes}:
                return live.card.version
        return next(iter(own), None)

    def classes_of(self, dataset: str) -> list[str]:
        background = self.catalogue.config(dataset).background
        return sorted({*self.listings.dataset(dataset).labels, *filter(None, [background])})

    def lock(self, subject: str) -> threading.Lock:
        """Makes requests that change one video, or other subject, take turns."""
        with self._locks_lock:
            return self._locks.setdefault(subject, threading.Lock())

    def collect_reports(self) -> None:
        """Brings what workers have finished into the index and the metrics."""
        with self._reports_lock:
            for key, job_id in self.jobs.notes("reports"):
                self.listings.refresh([job_key(job_id)])
                if is_video_id(subject := subject_of(job_id)):
                    self.search.touch(subject)
                with suppress(ValidationError):
                    self.metrics.count(Report.model_validate_json(self.store.find(key) or b""))
                self.store.delete(key)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs each chore in a thread of its own."""
        stop = threading.Event()
        chores: dict[Callable[[], object], float] = {self.serving.follow: _MODEL_POLL_SECONDS}
        if self.is_api and self.queues:
            sweepers = [
                Sweeper(self.store, queue, self.settings, name)
                for name, queue in self.queues.items()
            ]
            upkeep: list[Callable[[], object]] = [
                partial(self._sweep, sweepers),
                partial(self._unhurried, self.listings.resynchronise, stop),
                partial(self._unhurried, self.search.resynchronise, stop),
                self.collect_reports,
                self.events.catch_up,
                self._count_cameras,
            ]
            chores |= dict.fromkeys(upkeep, self.settings.sweep_seconds)
        for chore, seconds in chores.items():
            repeat(chore, seconds, stop)
        try:
            yield
        finally:
            stop.set()

    def _sweep(self, sweepers: list[Sweeper]) -> None:
        sweeps = [sweeper.sweep() for sweeper in sweepers]
        self.metrics.running.set(sum(sweep.running for sweep in sweeps))
        self.metrics.queue_depth.set(sum(sweep.waiting for sweep in sweeps))
        self.metrics.lost_workers.inc(sum(sweep.deaths for sweep in sweeps))

    def _count_cameras(self) -> None:
        self.metrics.describe(camera_statuses(self.store))

    def _unhurried(self, resynchronise: Callable[[], None], stop: threading.Event) -> None:
        began = time.monotonic()
        resynchronise()
        # However large the store, listing it takes at most a twentieth of the time.
        stop.wait(max(self.settings.index_seconds, 20 * (time.monotonic() - began)))


async def _service_of(request: Request) -> Service:
    return request.app.state.service


CurrentService = Annotated[Service, Depends(_service_of)]
