"""What requests and answers hold."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from fastapi import Query, UploadFile
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from kinesight.clips import Boxes, Clip, Split
from kinesight.datasets.boxes import MAX_BOXES, clipped, during, in_order
from kinesight.errors import DataError
from kinesight.inference.predictor import ActionPrediction, LabelPrediction, Prediction
from kinesight.jobs.records import Problem, Status
from kinesight.storage.catalogue import (
    DEFAULT_DATASET,
    DatasetName,
    LabelledClip,
    Seconds,
    StoredVideo,
    Text,
)
from kinesight.timeline.scope import Scope, parse_zones
from kinesight.timeline.segments import PlacedSegment, Segment, Subject

Item = TypeVar("Item")
Limit = Annotated[int, Query(ge=1, le=1000, description="How many items a page holds at most.")]
Edge = Annotated[float, Field(ge=-0.5, le=1.5)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]


class ErrorAnswer(BaseModel):
    error: Problem


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")


class TimeRange(BaseModel):
    start: Seconds | None = Field(None, description="In seconds. The video's start if left out.")
    end: Seconds | None = Field(None, description="In seconds. The video's end if left out.")

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError("end must come after start")
        return self

    def clip_of(self, video: StoredVideo) -> Clip:
        if self.start and self.start >= video.seconds:
            raise DataError(
                f"{video.name} lasts {video.seconds:.2f} s, so no clip of it starts at "
                f"{self.start:g} s."
            )
        # One clip has one name, or a correction could add a second row beside the first.
        to_the_end = self.end is None or self.end >= video.seconds
        return Clip(video.id, self.start, None if to_the_end else self.end)


class SubjectRange(TimeRange):
    subject: Text | None = Field(None, description="Whose range it is. Else the whole picture's.")

    def clip_of(self, video: StoredVideo) -> Clip:
        return replace(super().clip_of(video), subject=self.subject)


class RowQuery(SubjectRange):
    dataset: DatasetName = DEFAULT_DATASET


class PlacedRange(SubjectRange):
    boxes: list[tuple[Seconds, Edge, Edge, Edge, Edge]] = Field(
        [],
        max_length=MAX_BOXES,
        description="Where the subject is: seconds, x0, y0, x1 and y1, as fractions of the frame.",
    )

    @model_validator(mode="after")
    def _places_a_subject(self) -> Self:
        if self.boxes and not self.subject:
            raise ValueError("boxes need the name of their subject")
        self._checked_boxes()
        return self

    def clip_of(self, video: StoredVideo) -> Clip:
        clip = super().clip_of(video)
        return replace(clip, boxes=during(self._checked_boxes(), clip.start, clip.end))

    def _checked_boxes(self) -> Boxes:
        return in_order((row[0], *clipped(row[1:])) for row in self.boxes)


class Labelling(PlacedRange):
    model_config = ConfigDict(extra="forbid")

    dataset: DatasetName | None = Field(None, description="`default` if left out.")
    labels: list[Text] = Field([], max_length=1000)
    split: Split | None = None
    group: Text | None = Field(None, description="Clips of a group stay on one side of a split.")


class LabelEdit(Labelling):
    """A field that is left out keeps its value."""

    expected_labels: list[Text] | None = Field(
        None,
        max_length=1000,
        description="The labels as last read. If the row has others by now, the answer is 409.",
    )


class RowChange(PlacedRange):
    """Adds or corrects a row, or removes it. A field that is left out keeps its value."""

    model_config = ConfigDict(extra="forbid")

    video_id: str
    remove: bool = False
    labels: list[Text] = Field([], max_length=1000)
    split: Split | None = None
    group: Text | None = None
    expected_labels: list[Text] | None = Field(None, max_length=1000)


class VideoChange(BaseModel):
    """A field that is left out keeps its value."""

    model_config = ConfigDict(extra="forbid")

    fully_labelled: bool | None = Field(None, description="Whether its gaps are background.")
    split: Split | None = None
    group: Text | None = None


class Upload(TimeRange):
    # A misspelt field would otherwise lose its label without a word.
    model_config = ConfigDict(extra="forbid")

    file: UploadFile
    dataset: DatasetName | None = Field(None, description="`default` if only a label is given.")
    label: list[Text] = Field([], description="Repeat the field for several labels.")
    split: Split | None = None
    group: Text | None = Field(None, description="Clips of a group stay on one side of a split.")

    @field_validator("label", mode="before")
    @classmethod
    def _blank_means_unlabelled(cls, labels: list[Any]) -> list[Any]:
        return [label for label in labels if str(label).strip()]

    def labelling(self) -> Labelling:
        given: dict[str, Any] = {"labels": self.label, "split": self.split, "group": self.group}
        return Labelling(
            dataset=self.dataset,
            start=self.start,
            end=self.end,
            **{name: value for name, value in given.items() if value},
        )


class Accepted(BaseModel):
    id: str = Field(description="The SHA-256 of the video's bytes.")
    status: Status


class ListedVideo(StoredVideo):
    status: Status


class VideoAnswer(ListedVideo):
    progress: float
    error: Problem | None = Field(description="Why it failed, or what it is waiting for.")
    clips: list[LabelledClip]


class Dataset(BaseModel):
    name: str
    clips: int
    unlabelled: int
    labels: dict[str, int]


class DatasetVideo(BaseModel):
    video_id: str
    name: str
    seconds: float | None = Field(description="Null if the video is lost.")
    split: Split | None
    ranges: int
    whole: LabelledClip | None = Field(description="The row of the whole video, if it has one.")
    fully_labelled: bool = Field(description="Whether its gaps count as background.")
    is_recording: bool = Field(description="Whether it has ranges, or is long and awaits them.")


class PredictionQuery(TimeRange):
    model: str | None = Field(None, description="A version. The live model if left out.")
    top: int = Field(5, ge=1, description="How many classes to list.")
    timeline: bool = Field(False, description="Segments in time instead of classes.")
    format: Literal["json", "csv", "vtt", "summary"] = Field("json", description="Of a timeline.")
    threshold: list[str] = Field([], description="Of a timeline: `0.6`, or `fall=0.3`. Repeatable.")
    subjects: str = Field(
        "false", description="Of a timeline: `true` for people, a class such as `dog`, or `motion`."
    )
    zone: list[str] = Field([], description="Of a timeline: `name=x,y,x,y,...`. Repeatable.")
    as_job: bool = Field(False, description="Even a short stored video's timeline is a job.")
    mode: Literal["rgb", "exact"] = Field("rgb", description="`exact` uses stored descriptors.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.timeline and (self.mode == "exact" or self.start or self.end):
            raise ValueError("a timeline covers the whole video, and has no exact mode")
        if self.format != "json" and not self.timeline:
            raise ValueError(f"format={self.format} needs timeline=true")
        for name in ("threshold", "subjects", "zone"):
            if getattr(self, name) not in ([], "false") and not self.timeline:
                raise ValueError(f"{name} needs timeline=true")
        return self

    @property
    def scope(self) -> Scope:
        subjects: bool | str = self.subjects
        with suppress(ValidationError):
            subjects = TypeAdapter(bool).validate_python(subjects)
        return Scope.of(subjects, parse_zones(self.zone))


class Predictions(BaseModel):
    video: str = Field(description="The name under which it was sent.")
    model: str = Field(description="The version that answered.")
    predictions: list[Prediction | LabelPrediction | ActionPrediction]
    unknown: bool = Field(description="True where the video shows none of the model's classes.")


class Timeline(BaseModel):
    video: str
    model: str
    segments: list[PlacedSegment | Segment]
    unknown_seconds: float = Field(description="For how long it showed none of the classes.")
    subjects: list[Subject] | None = Field(None, description="Only where they were asked for.")


class ListedModel(BaseModel):
    version: str
    live: bool
    previous: bool = Field(default=False, description="Whether it was live before the live one.")
    dataset: str | None = Field(default=None, description="The data set that it was trained on.")
    published: datetime | None = Field(description="Null for a model that is not in the store.")
    classes: list[str]
    metrics: dict[str, Any] | None
    has_report: bool
