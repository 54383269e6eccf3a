"""Extraction of uploaded videos by the service's Celery workers."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

from kinesight.clips import Clip
from kinesight.errors import KinesightError, LimitError, UnavailableError, VideoError
from kinesight.features import Features
from kinesight.jobs.claims import up_to_date
from kinesight.jobs.crashes import CrashError
from kinesight.jobs.records import Job, Jobs
from kinesight.jobs.subjects import display_name, revision
from kinesight.jobs.sweeper import Sweeper
from kinesight.settings import ServiceSettings, Settings
from kinesight_workflows.executors.celery_queue import CeleryQueue

# Jobs end in about the order of their submission, so only this many are asked after at a time.
_JOBS_POLLED = 64
_POLL_SECONDS = 0.5
_CLIP_FAULTS = {error.code: error for error in (VideoError, LimitError, CrashError)}


def extract_on_workers(
    clips: Sequence[Clip],
    features: Features,
    settings: Settings,
    on_progress: Callable[[Sequence[Clip], float], None],
    remark: Callable[[str], None],
) -> dict[Clip, KinesightError]:
    """Submits a job for each clip, waits for them all, and returns the failures."""
    service, store = ServiceSettings(**dict(settings)), features.store
    queue, jobs = CeleryQueue(service), Jobs(store)
    unfinished = {clip: Job.extraction(clip, features.preset) for clip in clips}
    for wanted in unfinished.values():
        if jobs.submit(wanted, again=True)[1]:
            queue.send(wanted.id)

    failures = {}
    # No API need be running, so this process also sends lost jobs again.
    sweeper, next_sweep = Sweeper(store, queue, service), 0.0
    while unfinished:
        try:
            if time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + service.sweep_seconds
                if not sweeper.sweep().running and not queue.worker_answers(anywhere=True):
                    remark("No worker answers at KINESIGHT_BROKER_URL: start `kinesight worker`.")
            for clip, wanted in list(islice(unfinished.items(), _JOBS_POLLED)):
                job = jobs.find(wanted.id)
                if job and job.status == "queued":
                    job = up_to_date(store, job)
                    on_progress([clip], job.progress)
                    if job.error:
                        remark(f"The workers are waiting: {job.error.message}")
                    continue
                if error := _failure(job, clip, features):
                    failures[clip] = error
                del unfinished[clip]
                on_progress([clip], 1)
        except UnavailableError as error:
            remark(f"Waiting: {error}")
        time.sleep(_POLL_SECONDS if unfinished else 0)
    return failures


def _failure(job: Job | None, clip: Clip, features: Features) -> KinesightError | None:
    """Of a job that has ended. Raises an error that would fail every clip."""
    if job and job.status == "done":
        return None
    if not job or not job.error or revision(features.store, clip.video_id) is None:
        name = display_name(features.store, clip.video_id)
        return KinesightError(f"The extraction of {name} was cancelled.")
    if job.error.code in _CLIP_FAULTS:
        return _CLIP_FAULTS[job.error.code](job.error.message)
    raise KinesightError(f"A worker failed: {job.error.message}")
