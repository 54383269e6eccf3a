"""The report's account of timelines on the test recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from shlex import quote

from kinesight.timeline.metrics import Figures, Recording, seconds_agreed

_SHOWN_RECORDINGS = 12
_ROW_SECONDS, _MOST_ROWS = 240, 5
_CURVE_CLASSES = 8
_WEAK_RECALL = 0.85
_FEW_EVENTS = 30


@dataclass(frozen=True)
class Bar:
    """`left` and `width` are shares of the row."""

    label: str
    start: float
    end: float
    left: float
    width: float


@dataclass(frozen=True)
class Row:
    """Some minutes of a recording. Each side has a lane for each label that holds at once."""

    start: float
    end: float
    truth: list[list[Bar]]
    found: list[list[Bar]]
    unscored: list[Bar]


@dataclass(frozen=True)
class Strip:
    name: str
    accuracy: float
    rows: list[Row]


def strips(recordings: Sequence[Recording]) -> list[Strip]:
    """Truth above prediction, for the recordings that the model did worst on."""
    scored = [(seconds_agreed(r) / r.scored_seconds, r) for r in recordings if r.scored_seconds > 0]
    scored.sort(key=lambda pair: pair[0])
    return [Strip(r.name, share, [*_rows(r)]) for share, r in scored[:_SHOWN_RECORDINGS]]


def curves(figures: Figures) -> dict[str, list[tuple[float, float, float]]]:
    """For all classes and for the weakest: each threshold, its false alarms an hour and recall."""
    rows = figures["thresholds"]
    lines = {"all": [(r["threshold"], r["false_alarms_per_hour"], r["event_recall"]) for r in rows]}
    for label, _ in weakest_first(figures)[:_CURVE_CLASSES] if figures["events"] else ():
        own = [(row["threshold"], row["classes"][label]) for row in rows]
        lines[f"“{label}”"] = [
            (t, each["false_alarms_per_hour"], each["recall"]) for t, each in own
        ]
    return lines if figures["events"] else {}


def weakest_first(figures: Figures) -> list[tuple[str, Figures]]:
    """The classes that have test events."""
    tested = [(label, each) for label, each in figures["classes"].items() if each["events"]]
    return sorted(tested, key=lambda pair: (pair[1]["recall"], -pair[1]["events"]))


def advice(
    figures: Figures, background: str | None, classes: Sequence[str]
) -> list[tuple[str, str]]:
    """Pairs of what to do and why, the most pressing first."""
    found = []
    for label, own in weakest_first(figures)[:1]:
        if own["recall"] < _WEAK_RECALL:
            count = (
                f"It found {round(own['recall'] * own['events'])} of {own['events']} test events."
            )
            found.append((f"Label more ranges of “{label}”.", count))
        lower = next(row for row in figures["thresholds"] if row["threshold"] == 0.2)
        if label in classes and lower["classes"][label]["recall"] > own["recall"]:
            flag = f"--threshold {quote(f'{label}=0.2')}"
            why = f"Add “{flag}” to “kinesight predict” or “kinesight evaluate --timeline”."
            found.append((f"To find more of “{label}” now, accept more false alarms.", why))
    if figures["false_alarms"]:
        what = (
            f"Some are one action taken for another. Where nothing happens, add “{background}”."
            if background
            else "If every action is labelled, train again with “--background nothing”."
        )
        found.append(("Watch the false alarms that are listed below.", what))
    if figures["events"] < _FEW_EVENTS:
        why = f"These figures rest on {figures['events']} events."
        found.append(("Test on more recordings before you rely on it.", why))
    last = "Run “kinesight predict VIDEO --model FOLDER --timeline”."
    return [*found, ("Try it on new video.", last)]


def _rows(recording: Recording) -> Iterator[Row]:
    """Unscored time at either end is left out."""
    first = next((end for start, end in recording.unscored if start <= 0), 0.0)
    last = next((s for s, end in recording.unscored if end >= recording.seconds), recording.seconds)
    count = min(_MOST_ROWS, max(1, round((last - first) / _ROW_SECONDS)))
    length = (last - first) / count
    for start in (first + number * length for number in range(count)):
        truth, found = (
            _lanes(_bars([(s.label, s.start, s.end) for s in segments], start, length))
            for segments in (recording.truth, recording.found)
        )
        unscored = _bars([("", *span) for span in recording.unscored], start, length)
        yield Row(start, start + length, truth, found, unscored)


def _bars(spans: list[tuple[str, float, float]], first: float, length: float) -> list[Bar]:
    edges = ((span, max(0, span[1] - first), min(length, span[2] - first)) for span in spans)
    return [Bar(*span, a / length, (b - a) / length) for span, a, b in edges if a < b]


def _lanes(bars: list[Bar]) -> list[list[Bar]]:
    lanes: list[list[Bar]] = [[]]
    for bar in sorted(bars, key=lambda bar: bar.start):
        free = next((lane for lane in lanes if not lane or lane[-1].end <= bar.start + 0.1), None)
        if free is None:
            lanes.append(free := [])
        free.append(bar)
    return lanes
