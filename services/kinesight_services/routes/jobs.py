"""Work that takes too long to wait for."""

from typing import Any, Self

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from kinesight.clips import Clip
from kinesight.errors import VideoError
from kinesight.features import Features
from kinesight.jobs.claims import up_to_date
from kinesight.jobs.records import Job, Problem, Status
from kinesight.jobs.subjects import SubjectType
from kinesight_services.failures import documented
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])


class JobAnswer(BaseModel):
    id: str
    kind: str = Field(description="`extraction`, `timeline`, `training` or `comparison`.")
    subject_type: SubjectType
    subject: str = Field(description="A video's id, or the name of a data set or camera.")
    video_id: str | None
    start: float | None
    end: float | None
    status: Status
    progress: float
    stage: str | None = Field(description="What a running training or comparison is doing.")
    error: Problem | None = Field(description="Why it failed, or what it is waiting for.")
    result: dict[str, Any] | None

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls.model_validate(job, from_attributes=True)


LATER: dict[int | str, dict[str, Any]] = {
    202: {"model": JobAnswer, "description": "Ask again when the job at `Location` is done."}
}


@router.get("/{id}", responses=documented(404))
def get_job(id: str, service: CurrentService) -> JobAnswer:
    """A job's status and progress, with its result or the reason for its failure."""
    return JobAnswer.of(up_to_date(service.store, service.jobs.get(id)))


@router.delete("/{id}", responses=documented(404))
def cancel_job(id: str, service: CurrentService) -> JobAnswer:
    """Cancels a queued or running job. One that has ended stays as it is."""
    return JobAnswer.of(service.cancel(id))


def later(job: Job) -> JSONResponse:
    """The answer while a job is under way. For one that has failed, raises its reason."""
    if job.status == "failed" and job.error:
        error = VideoError(job.error.message)
        error.code = job.error.code
        raise error
    headers = {"Location": f"/v1/jobs/{job.id}", "Retry-After": "1"}
    return JSONResponse(JobAnswer.of(job).model_dump(), 202, headers)


def until_extracted(service: Service, features: Features, clip: Clip) -> JSONResponse | None:
    """None once the clip's features are stored."""
    if features.has(clip):
        return None
    wanted = Job.extraction(clip, features.preset)
    job = service.submit(wanted)
    if job.status != "done":
        return later(job)
    # Either it finished just now, or its features have since been pruned.
    return None if features.has(clip) else later(service.submit(wanted, again=True))
