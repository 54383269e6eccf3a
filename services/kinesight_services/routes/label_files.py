"""A data set's labels as a file: downloading them, and reading in those of other programs."""

import re
import shutil
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import quote, unquote

import numpy as np
from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import BaseModel, Field

from kinesight.clips import Example
from kinesight.datasets.labels import LabelSet, read_labels, write_labels
from kinesight.datasets.labels.formats import LABEL_ENDINGS
from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.errors import DataError, NotFoundError
from kinesight.storage.catalogue import DatasetConfig, DatasetName, LabelledClip
from kinesight.video.frame_times import frame_times
from kinesight_services import labelling
from kinesight_services.failures import documented
from kinesight_services.guard import accept_upload
from kinesight_services.schemas import TimeRange
from kinesight_services.service import CurrentService, Service

router = APIRouter(
    prefix="/v1/datasets/{name}", tags=["Labels and data sets"], responses=documented(404)
)
_MOST_PROBLEMS = 100


class Imported(BaseModel):
    added: int = Field(description="Rows that are new, or had no label.")
    kept: int = Field(description="Rows that keep the other labels which they had.")
    left_out: int
    problems: list[str] = Field(description="Why rows were left out, and then warnings.")


@router.get("/labels.csv", response_class=Response)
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


@router.post("/labels", responses=documented(413))
def import_labels(
    name: DatasetName,
    file: UploadFile,
    service: CurrentService,
    frame_rate: Annotated[float | None, Form(gt=0, lt=1e6)] = None,
    names: Annotated[str | None, Form(description="The text of AVA's list of actions.")] = None,
) -> Imported:
    """Adds the labels in a file to the data set's videos of those names. It replaces no label."""
    service.listings.dataset(name)
    shown, rows = accept_upload(file, service.settings), service.catalogue.rows(name)
    if (ending := PurePosixPath(shown).suffix.lower()) not in LABEL_ENDINGS:
        raise DataError(
            f"{shown} is not a label file: these end in .csv, .tsv, .xlsx, .eaf, .xml or .json."
        )
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"labels{ending}")
        finder = _StoredVideos(service, copy, shown, _distinct_paths(rows))
        with copy.open("wb") as target:
            shutil.copyfileobj(file.file, target)
        if names_file := finder.made_up("the list of actions") if names else None:
            names_file.write_text(names or "", "utf-8", "replace")
        try:
            found = read_labels(copy, names=names_file, frame_rate=frame_rate, finder=finder)
        except DataError as error:
            raise DataError(finder.as_written(str(error))) from None
    for problem in found.problems:
        # An import replaces no label, so numbers could not be given their names by a second one.
        if problem.severity == "fatal" or (problem.code == "unnamed_classes" and not names):
            raise DataError(finder.as_written(f"{problem.origin}: {problem.message}"))
    added, kept = _add_rows(service, name, found, finder, rows)
    problems = sorted(found.problems, key=lambda problem: problem.severity)
    return Imported(
        added=added,
        kept=kept,
        left_out=sum(problem.severity == "error" for problem in problems),
        problems=[finder.as_written(str(problem)) for problem in problems[:_MOST_PROBLEMS]],
    )


class _StoredVideos(VideoFinder):
    """Matches what a label file names with a data set's videos, and never looks at the disk.

    Each video gets a made-up path beside the label file, so no reader opens a client's path.
    """

    def __init__(
        self, service: Service, label_file: Path, shown: str, paths: Mapping[str, PurePosixPath]
    ) -> None:
        super().__init__(label_file.parent, label_file.parent)
        self._service = service
        self.ids: dict[Path, str] = {}
        self._names = {label_file: shown}
        self._missing: dict[str, Path] = {}
        self._namesakes: dict[str, dict[Path, list[str]]] = defaultdict(dict)
        for id, path in paths.items():
            self.ids[made_up := self.made_up(str(path))] = id
            parts = _parts(str(path))
            self._namesakes[parts[-1]][made_up] = parts

    def search(self, *names: str) -> Path:
        # The BORIS reader passes the paths that it has found on to the CSV reader.
        if Path(names[0]) in self._names:
            return Path(names[0])
        for name in (*names, *map(unquote, names)):
            parts = _parts(name)
            found = self._namesakes.get(parts[-1], {})
            if len(found) > 1:
                closer = [path for path, known in found.items() if known[-2:] == parts[-2:]]
                if len(closer) != 1:
                    raise ValueError(f"Several of the data set's videos could be {name}.")
                return closer[0]
            if found:
                return next(iter(found))
        if names[0] not in self._missing:
            self._missing[names[0]] = self.made_up(names[0])
        return self._missing[names[0]]

    def names_of(self, label_file: Path) -> list[str]:
        return [PurePosixPath(self._names[label_file]).stem]

    def measure(self, path: Path, frame_rate: float | None = None) -> tuple[int, int, float]:
        if path not in self.ids:
            raise NotFoundError(f"{path} is not among the data set's videos.")
        video = self._service.catalogue.video(self.ids[path])
        return video.width, video.height, video.seconds

    def times(self, path: Path) -> np.ndarray:
        with self._service.catalogue.open(self.ids[path]) as source:
            return frame_times(source, self._names[path], self._service.settings)

    def as_written(self, message: str) -> str:
        """With the names that the user knows in place of the made-up paths."""
        made_up = re.escape(str(self._root)) + r"[/\\]\w+\.\w+"
        return re.sub(made_up, lambda match: self._names.get(Path(match[0]), match[0]), message)

    def made_up(self, name: str) -> Path:
        self._names[path := self._root / f"{len(self._names)}.mp4"] = name
        return path


def _parts(written: str) -> list[str]:
    """A path's folders and its name, without a video's ending."""
    *folders, name = re.split(r"[/\\]", unicodedata.normalize("NFC", written))
    return [*folders, name.rpartition(".")[0] if is_video_name(name) else name]


def _add_rows(
    service: Service, dataset: str, found: LabelSet, finder: _StoredVideos, rows: list[LabelledClip]
) -> tuple[int, int]:
    """Returns how many were added and kept. Rows that cannot be used join the problems."""
    known, names = {row.key: row.labels for row in rows}, {row.video_id: row.name for row in rows}
    video_of, edits, kept = cache(service.catalogue.video), [], 0
    for row in found.rows:
        try:
            if row.path not in finder.ids:
                raise DataError(f"{row.path} is not among the videos of {dataset}.")
            if row.end is not None and row.end - (row.start or 0) < 0.001:
                raise DataError("The range does not end after its start.")
            video = video_of(finder.ids[row.path])
            clip = TimeRange(start=row.start, end=row.end).clip_of(video)
            clip = replace(clip, subject=row.subject, boxes=row.boxes)
        except (DataError, NotFoundError) as error:
            found.reject(row.origin, str(error))
            continue
        blank = labelling.blank_row(dataset, clip, names[video.id])
        if labels := known.get(blank.key):
            kept += bool(row.labels) and set(labels) != set(row.labels)
            continue
        known[blank.key] = row.labels
        given = {"labels": row.labels, "split": row.split, "group": row.group}
        edits.append(labelling.Edit(blank, {name: each for name, each in given.items() if each}))
    labelling.save(service, edits)
    if edits and found.task != "single":
        service.catalogue.change_config(dataset, DatasetConfig(task=found.task))
    return sum("labels" in (edit.fields or {}) for edit in edits), kept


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
