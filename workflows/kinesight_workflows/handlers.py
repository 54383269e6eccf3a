"""Does the service's jobs in a worker process, be it a local one or Celery's."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from kinesight.errors import UnavailableError, UsageError
from kinesight.inference.predictor import Predictor
from kinesight.jobs.attempts import Attempt, Paused
from kinesight.jobs.records import Job
from kinesight.presets import Preset
from kinesight.settings import ServiceSettings
from kinesight.storage.catalogue import Catalogue, StoredVideo
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight.timeline.recording import PartialTimeline, extended

if TYPE_CHECKING:
    from kinesight_worker.pipeline import Pipeline

log = logging.getLogger("kinesight.jobs")


class Runner:
    """Connects and loads nothing until its first job, and then each model once."""

    def __init__(self, settings: ServiceSettings, process_number: int) -> None:
        self._settings = settings.with_threads(1)
        self._process_number = process_number
        self._pipeline = lru_cache(maxsize=2)(self._load_pipeline)
        self._predictor = lru_cache(maxsize=1)(self._load_predictor)

    def run(self, job_id: str) -> Job | None:
        """Does one task of a job, and returns the job if it should be queued again."""
        try:
            return Attempt(self._store, job_id, self._settings).run(self._work)
        except UnavailableError as error:
            log.warning("video=%s job=%s has to wait: %s", *job_id.split("-"), error)
            return None

    def _work(
        self, job: Job, video: StoredVideo, on_progress: Callable[[float], None]
    ) -> dict[str, Any] | Paused:
        with Catalogue(self._store).open(video.id) as source, _needing_the_extra():
            if job.kind == "timeline":
                version = job.settings["model"]
                found = extended(
                    PartialTimeline.model_validate(job.bookmark),
                    self._predictor(version),
                    source,
                    name=video.name,
                    stop_after_seconds=self._settings.task_seconds,
                    on_progress=on_progress,
                )
                if found.tracker:
                    return Paused(found.model_dump(mode="json"))
                segments = [asdict(segment) for segment in found.segments]
                return {"video": video.name, "model": version, "segments": segments}
            finished = self._pipeline(Preset.model_validate(job.settings)).extract(
                source,
                [job.clip],
                name=video.name,
                stop_after_seconds=self._settings.task_seconds,
                on_progress=on_progress,
            )
            return {} if finished else Paused()

    @cached_property
    def _store(self) -> Store:
        return Store(self._settings.store_url)

    def _load_pipeline(self, preset: Preset) -> "Pipeline":
        # A plain install has neither, and can still do timelines.
        from kinesight_worker.networks.network import cuda_devices
        from kinesight_worker.pipeline import Pipeline

        if gpus := cuda_devices(self._settings):
            import torch

            torch.cuda.set_device(self._process_number % gpus)
        return Pipeline(self._store, preset, self._settings)

    def _load_predictor(self, version: str) -> Predictor:
        folder = Registry(self._store).folder(version, self._settings.cache_dir)
        return Predictor.load(folder, self._settings)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'The server lacks {error.name} for extraction: pip install "kinesight[worker]"'
        ) from None
