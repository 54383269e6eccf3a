"""Training on a data set, and comparing models on it. Both are jobs."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from kinesight.jobs.records import Job
from kinesight.storage.catalogue import DatasetName
from kinesight_services.failures import documented
from kinesight_services.routes.jobs import JobAnswer
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1/datasets/{name}", tags=["Models"], responses=documented(404))


@router.post("/trainings", status_code=202)
def start_training(name: DatasetName, service: CurrentService, response: Response) -> JobAnswer:
    """Trains a model and publishes it. The job's `result` has its `version`."""
    wanted = Job.training(name, service.catalogue.revision(name), service.settings.preset)
    return _started(service, wanted, response)


@router.post("/comparisons", status_code=202)
def start_comparison(
    name: DatasetName,
    models: Annotated[list[str], Body(embed=True, min_length=1, max_length=2)],
    service: CurrentService,
    response: Response,
) -> JobAnswer:
    """Scores one model, or compares two, on the same test data, and lists their mistakes."""
    for version in models:
        if (live := service.serving.current) and live.card.version == version:
            with service.lock(version):
                service.serving.share(live)
        service.registry.get(version)
    return _started(
        service, Job.comparison(name, service.catalogue.revision(name), models), response
    )


def _started(service: Service, wanted: Job, response: Response) -> JobAnswer:
    """The same labels give the same job. It runs again if it failed, or its result is outdated."""
    with service.lock(wanted.id):
        known = service.jobs.find(wanted.id)
        result = (known.result if known else None) or {}
        is_current = result.get("revision") == wanted.parameters["revision"]
        is_pruned = "version" in result and not service.registry.find(result["version"])
        job = service.submit(wanted, again=is_pruned or not is_current)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return JobAnswer.of(job)
