"""Labels, and the data sets that they form."""

from typing import Annotated

from fastapi import APIRouter, Query

from kinesight.errors import NotFoundError
from kinesight.jobs.records import Job
from kinesight.storage.catalogue import (
    DEFAULT_DATASET,
    DatasetConfig,
    DatasetName,
    LabelledClip,
    StoredVideo,
    Text,
    label_key,
)
from kinesight_services.failures import documented
from kinesight_services.schemas import Cursor, Dataset, Labelling, Limit, Page, TimeRange
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Labels and data sets"])


class RowQuery(TimeRange):
    dataset: DatasetName = DEFAULT_DATASET


def save_labels(
    service: Service, labelling: Labelling, video: StoredVideo, name: str, *, replace: bool = True
) -> LabelledClip:
    dataset, clip = labelling.dataset or DEFAULT_DATASET, labelling.clip_of(video)
    known = service.catalogue.find_labels(dataset, clip)
    changes = labelling.model_dump(include={"labels", "split", "group"}, exclude_unset=True)
    if "labels" in changes:
        changes["labels"] = tuple(dict.fromkeys(changes["labels"]))
    row = known or LabelledClip(
        dataset=dataset, video_id=video.id, name=name, start=clip.start, end=clip.end
    )
    if replace or not known:
        row = row.model_copy(update=changes)
    if row != known:
        service.catalogue.put_labels(row)
        service.index.refresh([row.key])
    return row


@router.put("/videos/{id}/labels", responses=documented(404))
def set_labels(
    id: str,
    labelling: Labelling,
    service: CurrentService,
    replace: Annotated[bool, Query(description="With false, an existing row stays.")] = True,
) -> LabelledClip:
    """Adds a video, or a range of it, to a data set, or corrects its row there."""
    with service.lock(id):
        video = service.catalogue.video(id)
        row = save_labels(service, labelling, video, video.name, replace=replace)
        service.submit(Job.extraction(row.clip, service.features.preset))
    return row


@router.delete("/videos/{id}/labels", status_code=204, responses=documented(404))
def remove_from_dataset(
    id: str, row: Annotated[RowQuery, Query()], service: CurrentService
) -> None:
    """Takes a clip out of a data set. The video stays."""
    with service.lock(id):
        video = service.catalogue.video(id)
        key = label_key(row.dataset, row.clip_of(video))
        if not service.store.exists(key):
            raise NotFoundError(f"The data set {row.dataset!r} has no such clip of {video.name}.")
        service.store.delete(key)
        service.index.refresh([key])


@router.get("/datasets")
def list_datasets(
    service: CurrentService, limit: Limit = 100, cursor: Cursor = None
) -> Page[Dataset]:
    """The data sets, with the number of clips under each label."""
    return service.index.datasets(cursor=cursor, limit=limit)


@router.patch("/datasets/{name}")
def set_meaning(
    name: DatasetName, changes: DatasetConfig, service: CurrentService
) -> DatasetConfig:
    """Sets a data set's task or background label, and answers with both."""
    with service.lock(name):
        return service.catalogue.change_config(name, changes)


@router.get("/datasets/{name}", responses=documented(404))
def list_clips(
    name: DatasetName,
    service: CurrentService,
    label: Text | None = None,
    unlabelled: bool = False,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[LabelledClip]:
    """A data set's clips: all, those with a label, or those with none."""
    return service.index.clips(name, label=label, unlabelled=unlabelled, cursor=cursor, limit=limit)
