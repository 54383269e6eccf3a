"""Data sets: what they hold, and what their labels mean."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from kinesight.clips import TaskName
from kinesight.jobs.claims import up_to_date
from kinesight.storage.catalogue import DatasetConfig, DatasetName, LabelledClip, Text
from kinesight_services.failures import documented
from kinesight_services.routes.jobs import JobAnswer
from kinesight_services.schemas import Cursor, Dataset, DatasetVideo, Limit, Page
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1", tags=["Labels and data sets"])

Named = Annotated[str, Query(max_length=300, description="Part of a name, in any case.")]


class Summary(Dataset):
    task: TaskName | None
    background: str | None
    model: str | None = Field(description="The version of the model that knows its classes.")
    training: JobAnswer | None = Field(description="Its latest training.")


@router.get("/datasets")
def list_datasets(
    service: CurrentService, limit: Limit = 100, cursor: Cursor = None
) -> Page[Dataset]:
    """The data sets, with the number of clips under each label."""
    return service.listings.datasets(cursor=cursor, limit=limit)


@router.patch("/datasets/{name}")
def set_meaning(
    name: DatasetName, changes: DatasetConfig, service: CurrentService
) -> DatasetConfig:
    """Sets a data set's task or background label, and answers with both."""
    return service.catalogue.change_config(name, changes)


@router.get("/datasets/{name}", responses=documented(404))
def list_clips(
    name: DatasetName,
    service: CurrentService,
    label: Text | None = None,
    unlabelled: bool = False,
    named: Named = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[LabelledClip]:
    """A data set's clips: all, those with a label, or those with none."""
    return service.listings.clips(
        name, label=label, unlabelled=unlabelled, named=named, cursor=cursor, limit=limit
    )


@router.get("/datasets/{name}/videos", responses=documented(404))
def list_dataset_videos(
    name: DatasetName,
    service: CurrentService,
    unlabelled: bool = False,
    named: Named = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[DatasetVideo]:
    """A data set's videos, each with its number of ranges and whether it is fully labelled."""
    return service.listings.videos_in(
        name, unlabelled=unlabelled, named=named, cursor=cursor, limit=limit
    )


@router.get("/datasets/{name}/summary", responses=documented(404))
def get_summary(name: DatasetName, service: CurrentService) -> Summary:
    """A data set's counts and meaning, with its model and its latest training."""
    trainings = (job for job in service.jobs.of_dataset(name) if job.kind == "training")
    latest = next(trainings, None)
    return Summary(
        **service.listings.dataset(name).model_dump(),
        **service.catalogue.config(name).model_dump(),
        model=service.model_of(name),
        training=JobAnswer.of(up_to_date(service.store, latest)) if latest else None,
    )
