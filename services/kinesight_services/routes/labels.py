"""Changing labels: one row, many rows, a recording's gaps, or a whole class."""

from contextlib import ExitStack
from typing import Annotated

from fastapi import APIRouter, Body, Query

from kinesight.datasets.recordings import subject_pieces
from kinesight.errors import NotFoundError
from kinesight.jobs.records import Job
from kinesight.storage.catalogue import DEFAULT_DATASET, DatasetName, LabelledClip, Text
from kinesight_services import labelling
from kinesight_services.failures import documented
from kinesight_services.labelling import Edit, blank_row, given_fields
from kinesight_services.schemas import LabelEdit, RowChange, RowQuery, VideoChange
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1", tags=["Labels and data sets"], responses=documented(404))


@router.put("/videos/{id}/labels", responses=documented(409))
def set_labels(
    id: str,
    edit: LabelEdit,
    service: CurrentService,
    replace: Annotated[bool, Query(description="With false, an existing row stays.")] = True,
) -> LabelledClip:
    """Adds a video, or a range of it, to a data set, or corrects its row there."""
    with service.lock(id):
        video = service.catalogue.video(id)
        blank = blank_row(edit.dataset or DEFAULT_DATASET, edit.clip_of(video), video.name)
        [row] = labelling.save(
            service, [Edit(blank, given_fields(edit), edit.expected_labels, replace)]
        )
        for clip in subject_pieces((row or blank).clip, video.seconds):
            service.submit(Job.extraction(clip, service.features.preset))
    return row or blank


@router.delete("/videos/{id}/labels", status_code=204)
def remove_from_dataset(
    id: str, row: Annotated[RowQuery, Query()], service: CurrentService
) -> None:
    """Takes a clip out of a data set. The video stays."""
    with service.lock(id):
        video = service.catalogue.video(id)
        blank = blank_row(row.dataset, row.clip_of(video), video.name)
        if not service.store.exists(blank.key):
            raise NotFoundError(f"The data set {row.dataset!r} has no such clip of {video.name}.")
        labelling.save(service, [Edit(blank, None)])


@router.patch("/datasets/{name}/clips", status_code=204, responses=documented(409))
def change_clips(
    name: DatasetName,
    changes: Annotated[list[RowChange], Body(embed=True, max_length=5000)],
    service: CurrentService,
) -> None:
    """Adds, corrects and removes many rows at once. After a conflict, nothing is changed."""
    ids = sorted({change.video_id for change in changes})
    with ExitStack() as held:
        for id in ids:
            held.enter_context(service.lock(id))
        videos = dict(zip(ids, service.catalogue.each(service.catalogue.video, ids), strict=True))
        edits = {}
        for change in changes:
            video = videos[change.video_id]
            blank = blank_row(name, change.clip_of(video), video.name)
            fields = None if change.remove else given_fields(change)
            # Times are kept to the millisecond, so a small move removes and adds the same row.
            if fields is not None or blank.key not in edits:
                edits[blank.key] = Edit(blank, fields, change.expected_labels)
        labelling.save_together(service, list(edits.values()))


@router.put("/datasets/{name}/videos/{id}", status_code=204)
def add_video(
    name: DatasetName, id: str, service: CurrentService, changes: VideoChange | None = None
) -> None:
    """Adds a video to a data set unless it is there, and sets what holds for all its rows."""
    with service.lock(id):
        video = service.catalogue.video(id)
        labelling.add_video(service, name, video, video.name)
        if changes and (fields := given_fields(changes)):
            rows = service.catalogue.clips(id, name)
            labelling.save(service, [Edit(row, fields) for row in rows])
        if changes and changes.fully_labelled is not None:
            labelling.mark_fully_labelled(service, name, video, changes.fully_labelled)


@router.delete("/datasets/{name}/videos/{id}", status_code=204)
def remove_video(name: DatasetName, id: str, service: CurrentService) -> None:
    """Takes a video and all its ranges out of a data set. The video stays."""
    with service.lock(id):
        rows = service.catalogue.clips(service.catalogue.video(id).id, name)
        labelling.save(service, [Edit(row, None) for row in rows])


@router.patch("/datasets/{name}/classes", status_code=204)
def rename_class(
    name: DatasetName,
    old: Annotated[Text, Body()],
    new: Annotated[Text, Body()],
    service: CurrentService,
) -> None:
    """Renames a class in all rows. If the new name is that of another class, the two merge."""
    labelling.rename_class(service, name, old, new)
