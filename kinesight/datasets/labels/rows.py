"""What every label format is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kinesight.clips import Boxes, Split, TaskName
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.text import listed
from kinesight.errors import NotFoundError
from kinesight.video import AtRate

# fatal: nothing can run. error: a clip is left out. warning: nothing is lost.
Severity = Literal["fatal", "error", "warning"]
SEVERAL_LABELS = "the model will allow several labels a clip"


@dataclass(frozen=True)
class Row:
    """One clip as the user listed it. `origin` is "file:line", or its path in a class folder."""

    path: Path
    labels: tuple[str, ...] = ()
    split: Split | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None
    origin: str = ""
    # Only for video that states no rate of its own.
    frame_rate: float | None = None
    subject: str | None = None
    boxes: Boxes = ()

    @property
    def source(self) -> Path | AtRate:
        """What to give `open_video`, `video_id` and `write_labels`."""
        return AtRate(self.path, self.frame_rate) if self.frame_rate else self.path


@dataclass(frozen=True)
class Problem:
    severity: Severity
    code: str
    origin: str
    message: str

    def __str__(self) -> str:
        place = "" if self.message.startswith(self.origin) else f"{self.origin}: "
        return f"{self.severity}: {place}{self.message}"


@dataclass
class LabelSet:
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    task: TaskName = "single"
    _said: set[tuple[str, str]] = field(default_factory=set, repr=False, compare=False)

    def extend(self, other: "LabelSet") -> None:
        self.rows += other.rows
        self.problems += other.problems
        if other.task != "single":
            self.task = other.task

    def reject(self, origin: str, message: str) -> None:
        self.problems.append(Problem("error", "bad_row", origin, message))

    def reject_video(self, origin: str, error: Exception) -> None:
        """For all the labels of a video that could not be found, or measured."""
        code = getattr(error, "code", "bad_row")
        code = "missing_video" if isinstance(error, NotFoundError) else code
        self.problems.append(Problem("error", code, origin, str(error)))

    def warn(self, code: str, origin: str, message: str) -> None:
        self.problems.append(Problem("warning", code, origin, message))

    def warn_once(self, code: str, origin: str, message: str) -> None:
        if (code, message) not in self._said:
            self._said.add((code, message))
            self.warn(code, origin, message)

    def skip_points(self, origin: str, labels: list[str]) -> None:
        """`labels` has one for each event that is a moment and not a range."""
        if labels:
            message = (
                f"Point events have no length, and are not read: {len(labels):,} of "
                f"{listed(labels)}. With --background, their moments count as background."
            )
            self.warn("point_events", origin, message)

    def need_frame_rate(self, origin: str, message: str) -> None:
        self.problems.append(Problem("fatal", "unknown_frame_rate", origin, message))


@dataclass(frozen=True)
class Hints:
    """What a label file may leave unsaid."""

    videos: Path | None = None
    names: Path | None = None
    frame_rate: float | None = None
    # A meaning for each header that the user has mapped.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Names worked out for class numbers, so that a test list gets those of the training list.
    inferred_names: dict[str, str] = field(default_factory=dict)
    # For videos that are not on this disk.
    finder: VideoFinder | None = None
