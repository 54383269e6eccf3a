"""Data sets: what they hold, what their labels mean, and their labels as a file."""

import re
import tempfile
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from pydantic import Field

from kinesight.clips import Example, TaskName
from kinesight.datasets.labels import write_labels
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


@router.get("/datasets/{name}/labels.csv", response_class=Response, responses=documented(404))
def download_labels(name: DatasetName, service: CurrentService) -> Response:
    """A data set's rows as Kinesight's own label file, with each video's name as its path."""
    service.listings.dataset(name)
    rows = service.catalogue.rows(name)
    paths = _distinct_paths(rows)
    with tempfile.TemporaryDirectory() as folder:
        clips = [
            (Path(folder, paths[r.video_id]), Example(r.clip, r.name, r.labels, r.split, r.group))
            for r in rows
        ]
        write_labels(file := Path(folder, ".labels.csv"), clips)
        content = file.read_bytes()
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}.csv"}
    return Response(content, headers=headers, media_type="text/csv")


def _distinct_paths(rows: list[LabelledClip]) -> dict[str, PurePosixPath]:
    """A path below the label file for each video. Videos of one name get their ids in it."""
    paths = {}
    # A name with folders comes from `upload`, and says more than the file's name alone.
    for row in sorted(rows, key=lambda row: row.name.count("/")):
        parts = [part for part in re.split(r"[/\\]", row.name) if part.strip(".")]
        paths[row.video_id] = PurePosixPath(*parts or [row.video_id])
    counts = Counter(paths.values())
    return {
        id: path if counts[path] == 1 else path.with_stem(f"{path.stem} {id[:8]}")
        for id, path in paths.items()
    }
