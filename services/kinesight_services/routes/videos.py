"""Uploading, listing and deleting videos, and how far their extraction has come."""

import logging
from contextlib import suppress
from statistics import fmean
from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from kinesight.clips import Clip
from kinesight.errors import NotFoundError
from kinesight.jobs.claims import up_to_date
from kinesight.jobs.records import Job, Status, job_key, overall
from kinesight.jobs.subjects import subject_of
from kinesight.storage.catalogue import DEFAULT_DATASET, record_key
from kinesight.video import video_id
from kinesight_services import labelling
from kinesight_services.failures import documented
from kinesight_services.guard import accept_upload
from kinesight_services.schemas import (
    Accepted,
    Cursor,
    Limit,
    ListedVideo,
    Page,
    Upload,
    VideoAnswer,
)
from kinesight_services.service import CurrentService, Service

log = logging.getLogger("kinesight.service")
router = APIRouter(prefix="/v1/videos", tags=["Videos"])


@router.post("", status_code=202, responses=documented(413))
def upload_video(
    form: Annotated[Upload, Form(media_type="multipart/form-data")],
    service: CurrentService,
    response: Response,
) -> Accepted:
    """Stores a video and queues its extraction. The same bytes again cost no work."""
    name, content = accept_upload(form.file, service.settings), form.file.file
    with service.metrics.stage_seconds.labels("upload").time():
        identity = video_id(content)
        with service.lock(identity):
            known = service.catalogue.find(identity)
            video = known or service.examine(content, identity, name)
            clip = form.clip_of(video)
            if not known or not service.catalogue.is_whole(known):
                service.add_video(video, content)
            fields, dataset = labelling.given_fields(form.labelling()), form.dataset
            blank = labelling.blank_row(dataset or DEFAULT_DATASET, clip, name)
            if fields or (dataset and not blank.is_whole_video):
                labelling.save(service, [labelling.Edit(blank, fields)])
            elif dataset:
                labelling.add_video(service, dataset, video, name)
            job = service.submit(Job.extraction(clip, service.features.preset))
    response.headers["Location"] = f"/v1/videos/{video.id}"
    response.headers["Kinesight-Known"] = "true" if known else "false"
    return Accepted(id=video.id, status=job.status)


@router.get("")
def list_videos(
    service: CurrentService, status: Status | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Page[ListedVideo]:
    """The stored videos, newest first."""
    claimed = {job_id for _, job_id in service.jobs.notes("claims")}
    # A job that has ended has a report, or else still has its claim.
    service.listings.refresh(map(job_key, claimed))
    service.collect_reports()
    running = set(map(subject_of, claimed))
    page = service.listings.videos(status=status, running=running, cursor=cursor, limit=limit)
    # A video whose job was lost in a power cut would otherwise be listed as queued for ever.
    for id in service.listings.without_jobs([video.id for video in page.items]):
        with suppress(NotFoundError):
            service.listings.refresh(job_key(job.id) for job in _extractions(service, id))
    return page


@router.get("/{id}", responses=documented(404))
def get_video(
    id: str,
    service: CurrentService,
    clips: Annotated[bool, Query(description="With false, its rows are not read.")] = True,
) -> VideoAnswer:
    """A video's labels, and the status of its extraction with the progress or the reason."""
    video = service.catalogue.video(id)
    jobs = [up_to_date(service.store, job) for job in _extractions(service, id)]
    return VideoAnswer(
        **video.model_dump(),
        status=overall(job.status for job in jobs),
        progress=round(fmean(job.progress for job in jobs), 3),
        error=next((job.error for job in jobs if job.error), None),
        clips=service.catalogue.clips(id) if clips else [],
    )


def _extractions(service: Service, id: str) -> list[Job]:
    def recorded() -> list[Job]:
        return [job for job in service.jobs.of_video(id) if job.kind == "extraction"]

    if jobs := recorded():
        return jobs
    # An upload is under way, or was cut short between the video's record and its job's.
    with service.lock(id):
        whole = Clip(service.catalogue.video(id).id)
        return recorded() or [service.submit(Job.extraction(whole, service.features.preset))]


@router.post("/{id}/retry", status_code=202, responses=documented(404))
def retry_video(id: str, service: CurrentService) -> Accepted:
    """Starts the video's failed and cancelled jobs again, each with three tries."""
    with service.lock(id):
        service.catalogue.video(id)
        for job in service.jobs.of_video(id):
            if job.status in ("failed", "cancelled"):
                service.submit(job.afresh(), again=True)
    return Accepted(id=id, status=get_video(id, service).status)


@router.delete("/{id}", status_code=204, responses=documented(404))
def delete_video(id: str, service: CurrentService) -> None:
    """Deletes a video with its features, labels and jobs."""
    with service.lock(id):
        service.catalogue.video(id)
        keys = service.catalogue.label_keys(id)
        keys += [job_key(job.id) for job in service.jobs.of_video(id)]
        service.catalogue.delete(id)
        service.listings.refresh([record_key(id), *keys])
        service.search.touch(id)
    log.info("video=%s deleted", id)
