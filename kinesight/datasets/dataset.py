"""The one checked value that label files, class folders and uploads all become."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kinesight.clips import Example, TaskName
from kinesight.datasets.labels import Problem, Row
from kinesight.datasets.labels.rows import Severity


@dataclass
class Dataset:
    """All `rows` as they were listed, the usable clips among them, and the problems found.

    `seconds` has each video's length by its id. `background` is the class for nothing happening,
    spelt as in the labels. `stored_as` is the name of an uploaded data set, and
    `read_from` the folder or label file of any other.
    """

    rows: list[Row] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    task: TaskName = "single"
    background: str | None = None
    # The ids of recordings that are still being labelled, whose gaps are not background.
    partly_labelled: set[str] = field(default_factory=set)
    stored_as: str | None = None
    read_from: Path | None = None
    # CPU seconds for each second of video, where this run extracted enough to tell.
    extraction_cost: float | None = None

    @property
    def left_out(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)

    @property
    def has_subjects(self) -> bool:
        return any(example.clip.boxes for example in self.examples)

    def span(self, example: Example) -> tuple[float, float]:
        start, end = example.clip.span
        return start, min(end, self.seconds[example.clip.video_id])

    def actions(self, examples: Iterable[Example]) -> list[Example]:
        """Those that are labelled with more than the background."""
        return [example for example in examples if example.labels not in ((), (self.background,))]

    def by_video(self) -> list[list[Example]]:
        """Each video's clips, in order of time."""
        videos = grouped_by(self.examples, lambda example: example.clip.video_id)
        return [sorted(clips, key=self.span) for clips in videos]

    def by_subject(self) -> list[list[Example]]:
        """The same for each subject of each video. The whole picture counts as one."""
        return [own for clips in self.by_video() for own in grouped_by(clips, subject_of)]

    def report(self, severity: Severity, code: str, example: Example, message: str) -> None:
        self.problems.append(Problem(severity, code, example.origin, message))


def subject_of(example: Example) -> str | None:
    return example.clip.subject


def grouped_by(
    examples: Iterable[Example], key: Callable[[Example], Hashable]
) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[key(example)].append(example)
    return list(groups.values())
