"""What each kind of job does, in a worker process of `serve` or of Celery."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

from kinesight.errors import KinesightError, UsageError
from kinesight.jobs.attempts import Attempt, OnFraction, Outcome, Paused, patiently
from kinesight.jobs.records import Job, pending_key
from kinesight.jobs.subjects import log_prefix
from kinesight.jobs.timelines import as_result
from kinesight.presets import Preset
from kinesight.settings import ServiceSettings
from kinesight.storage.catalogue import Catalogue
from kinesight.timeline.recording import PartialTimeline, extended
from kinesight.timeline.scope import Scope
from kinesight_workflows import dataset_jobs
from kinesight_workflows.executors.process import Process
from kinesight_workflows.loaded_models import LoadedModels, machine_faults

log = logging.getLogger("kinesight.jobs")
_POLL_SECONDS = 0.5


class Runner(LoadedModels):
    """Runs jobs, one task at a time."""

    settings: ServiceSettings

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__(settings.with_threads(1))
        self.on_all_cores = settings

    def run(self, job_id: str, owner: str | None = None) -> Job | None:
        """Does one task of a job, and returns the job if it should be queued again."""
        try:
            store = patiently(lambda: self.store, self.settings)
        except KinesightError as error:
            log.error("%s has to wait: %s", log_prefix(job_id), error)
            return None
        return Attempt(store, job_id, self.settings, owner).run(self._work)

    def _work(self, job: Job, on_progress: OnFraction) -> Outcome:
        if job.kind not in HANDLERS:
            raise UsageError(f"The worker knows no {job.kind} jobs: upgrade Kinesight there.")
        with machine_faults():
            return HANDLERS[job.kind](self, job, on_progress)


def _extraction(runner: Runner, job: Job, on_progress: OnFraction) -> Outcome:
    catalogue = Catalogue(runner.store)
    with catalogue.open(job.subject) as source:
        finished = runner.pipeline(Preset.model_validate(job.parameters)).extract(
            source,
            [job.clip],
            name=catalogue.video(job.subject).name,
            stop_after_seconds=runner.settings.task_seconds,
            on_progress=on_progress,
        )
    return {} if finished else Paused()


def _timeline(runner: Runner, job: Job, on_progress: OnFraction) -> Outcome:
    catalogue, version = Catalogue(runner.store), job.parameters["model"]
    name = catalogue.video(job.subject).name
    with catalogue.open(job.subject) as source:
        found = extended(
            PartialTimeline.model_validate(job.bookmark),
            runner.predictor(version),
            source,
            name=name,
            threshold=job.parameters.get("threshold"),
            scope=Scope.of(job.parameters.get("subjects"), job.parameters.get("zones")),
            stop_after_seconds=runner.settings.task_seconds,
            on_progress=on_progress,
        )
    if isinstance(found, PartialTimeline):
        return Paused(found.model_dump(mode="json"))
    return as_result(name, version, found)


def _in_own_process(
    work: dataset_jobs.Work, runner: Runner, job: Job, on_progress: OnFraction
) -> Outcome:
    """Such a process can have all cores, stops at once when cancelled, and frees its memory."""
    process, stages = Process(runner.on_all_cores, runner.on_all_cores), dataset_jobs.Stages()
    with ThreadPoolExecutor(1) as thread, closing(process):
        call = thread.submit(process.call, dataset_jobs.run, work, job, on_progress=stages.add)
        while not wait([call], _POLL_SECONDS).done:
            on_progress(stages.fraction, stages.current)
            # Waiting for the next heartbeat would give a cancelled training time to publish.
            if not runner.store.exists(pending_key(job.id)):
                return Paused()
        return call.result() | {"notes": stages.notes}


HANDLERS: dict[str, Callable[[Runner, Job, OnFraction], Outcome]] = {
    "extraction": _extraction,
    "timeline": _timeline,
    "training": partial(_in_own_process, dataset_jobs.training),
    "comparison": partial(_in_own_process, dataset_jobs.comparison),
}
