"""Labels, and the data sets that they form."""

from typing import Annotated

from fastapi import APIRouter, Query

from kinesight.errors import ConflictError, NotFoundError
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
from kinesight_services.schemas import Cursor, Dataset, LabelEdit, Labelling, Limit, Page, TimeRange
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Labels and data sets"])


class RowQuery(TimeRange):
    dataset: DatasetName = DEFAULT_DATASET


def save_labels(
    service: Service,
    labelling: Labelling,
    video: StoredVideo,
    name: str,
    *,
    replace: bool = True,
    expected_labels: list[str] | None = None,
) -> LabelledClip:
    dataset, clip = labelling.dataset or DEFAULT_DATASET, labelling.clip_of(video)
    changes = labelling.model_dump(include={"labels", "split", "group"}, exclude_unset=True)
    if "labels" in changes:
        changes["labels"] = tuple(dict.fromkeys(changes["labels"]))
    blank = LabelledClip(
        dataset=dataset, video_id=video.id, name=name, start=clip.start, end=clip.end
    )

    def edited(known: LabelledClip | None) -> LabelledClip:
        row = known or blank
        # Finding the new labels in place is no conflict, so that a request can be repeated.
        accepted = set(expected_labels or ()), set(changes.get("labels", expected_labels or ()))
        if expected_labels is not None and set(row.labels) not in accepted:
            now = ", ".join(f"“{label}”" for label in row.labels) or "no label"
            raise ConflictError(f"Someone else has changed {row.name}, which now has {now}.")
        return row.model_copy(update=changes) if replace or not known else row

    # Only a request that gives the labels can stand in for a row that is damaged.
    try:
        row = service.catalogue.change_row(
            dataset, clip, edited, replace_damaged="labels" in changes
        )
    finally:
        # After a conflict too, as the other edit may have come through another API.
        service.listings.refresh([blank.key])
    return row or blank


@router.put("/videos/{id}/labels", responses=documented(404, 409))
def set_labels(
    id: str,
    edit: LabelEdit,
    service: CurrentService,
    replace: Annotated[bool, Query(description="With false, an existing row stays.")] = True,
) -> LabelledClip:
    """Adds a video, or a range of it, to a data set, or corrects its row there."""
    with service.lock(id):
        video = service.catalogue.video(id)
        row = save_labels(
            service, edit, video, video.name, replace=replace, expected_labels=edit.expected_labels
        )
        service.submit(Job.extraction(row.clip, service.features.preset))
    return row


@router.delete("/videos/{id}/labels", status_code=204, responses=documented(404))
def remove_from_dataset(
    id: str, row: Annotated[RowQuery, Query()], service: CurrentService
) -> None:
    """Takes a clip out of a data set. The video stays."""
    with service.lock(id):
        video = service.catalogue.video(id)
        clip = row.clip_of(video)
        key = label_key(row.dataset, clip)
        if not service.store.exists(key):
            raise NotFoundError(f"The data set {row.dataset!r} has no such clip of {video.name}.")
        service.catalogue.change_row(row.dataset, clip, lambda _: None, replace_damaged=True)
        service.listings.refresh([key])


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
    return service.listings.clips(
        name, label=label, unlabelled=unlabelled, cursor=cursor, limit=limit
    )
