"""What every label format is read into."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from kinesight.clips import Example, Split, TaskName

# fatal: nothing can run. error: a clip is left out. warning: nothing is lost.
Severity = Literal["fatal", "error", "warning"]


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

    def extend(self, other: "LabelSet") -> None:
        self.rows += other.rows
        self.problems += other.problems
        if other.task != "single":
            self.task = other.task

    def reject(self, origin: str, message: str) -> None:
        self.problems.append(Problem("error", "bad_row", origin, message))

    def warn(self, code: str, origin: str, message: str) -> None:
        self.problems.append(Problem("warning", code, origin, message))


@dataclass(frozen=True)
class Hints:
    """What a label file may leave unsaid."""

    videos: Path | None = None
    names: Path | None = None
    frame_rate: float | None = None
    # Names worked out for class numbers, so that a test list gets those of the training list.
    inferred_names: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CheckedClip:
    path: Path
    example: Example
    video_seconds: float
    origin: str

    @property
    def span(self) -> tuple[float, float]:
        return self.example.clip.start or 0.0, self.example.clip.end or self.video_seconds

    def with_labels(self, labels: Iterable[str]) -> "CheckedClip":
        return replace(self, example=replace(self.example, labels=tuple(dict.fromkeys(labels))))


@dataclass
class CheckedData:
    """The usable clips. `background` is the quiet class, spelt as in their labels."""

    clips: list[CheckedClip] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    task: TaskName = "single"
    background: str | None = None

    @property
    def examples(self) -> list[Example]:
        return [clip.example for clip in self.clips]

    @property
    def left_out(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)
