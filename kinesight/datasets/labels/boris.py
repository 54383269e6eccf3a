"""BORIS's exports of tabular and aggregated events, from version 7 on.

BORIS plays an observation's videos one after another on one clock, and adds an offset to it.
This puts each event on its video's own clock, and leaves the other columns to the CSV reader.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kinesight.datasets.labels.columns import given_meaning, header_names
from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.native import read_native
from kinesight.datasets.labels.playlist import Playlist
from kinesight.datasets.labels.rows import Hints, LabelSet
from kinesight.datasets.labels.table import Line, Record, Table, column_names
from kinesight.datasets.labels.text import NOT_AVAILABLE, listed, parse_seconds, tidy

_MEDIA = ("media_file_name", "media_file_path", "media_file")
_MEANINGS = {
    "behavior": "label",
    "subject": "group",
    "fps": "frame_rate",
    "fps_frame_s": "frame_rate",
}
# These are used here, or only repeat the times and the behaviour.
_SETTLED = re.compile(
    r"observation_(id|date|type|duration.*)|description|source|time(_offset_s)?|status|comment.*"
    r"|(start|stop|duration)(_s)?|(coding|total|media)_(length|duration)(_s)?|media_file.*"
    r"|behavior_type|behavioral_category|(image|frame)_(index|file_path).*"
)
_STATUSES = ("START", "STOP", "POINT")
_NO_VIDEO = ("", "live", "not found", *NOT_AVAILABLE)


@dataclass(frozen=True)
class _Event:
    number: int
    cells: list[str]
    record: Record


def is_boris(headers: list[str]) -> bool:
    names = set(column_names(headers))
    return (
        "behavior" in names
        and not names.isdisjoint(_MEDIA)
        and ({"start_s", "stop_s"} <= names or {"start", "stop"} <= names or "time" in names)
        and not names.isdisjoint(("observation_id", "behavior_type", "total_length"))
    )


def read_boris(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    reader = _Reader(table, hints, finder)
    lines = sorted(
        (line for events in reader.observations() for line in reader.ranges(events)),
        key=lambda line: line[0],
    )
    reader.found.skip_points(table.place, reader.points)
    headers, given = header_names(table), set(reader.meanings.values())
    mapping = {"BORIS video": "path", "BORIS start": "start", "BORIS stop": "end"}
    added = list(mapping)
    for header, name in zip(headers, table.columns, strict=True):
        if meaning := reader.meanings[header]:
            mapping[header] = "ignore" if meaning == "path" else meaning
        elif name in _MEANINGS and _MEANINGS[name] not in given:
            mapping[header] = _MEANINGS[name]
        elif _SETTLED.fullmatch(name) or header == reader.unnamed_status:
            mapping[header] = "ignore"
    ranges = replace(table, headers=[*headers, *added], lines=lines, above=[])
    found = read_native(ranges, replace(hints, columns=mapping), finder)
    found.extend(reader.found)
    return found


class _Reader:
    def __init__(self, table: Table, hints: Hints, finder: VideoFinder) -> None:
        self._table, self._finder = table, finder
        self.found = LabelSet()
        self.points: list[str] = []
        headers = header_names(table)
        self.meanings = {header: given_meaning(header, hints.columns) for header in headers}
        self._keys = list(table.columns)
        for index, header in enumerate(headers):
            if self.meanings[header] == "path":
                self._keys[index] = "given_path"
            elif self.meanings[header] == "ignore" and self._keys[index] == "time_offset_s":
                self._keys[index] = ""
        # One version wrote a header too few, which leaves the status in a column with no name.
        self.unnamed_status = headers[-1] if table.columns[-2:] == ["status", ""] else None
        if self.unnamed_status and any(cells[-1] in _STATUSES for _, cells in table.lines):
            self._keys[-2:] = ["", "status"]
        self._state = [key for key in self._keys if re.match("subject$|behavior$|modifier", key)]

    def observations(self) -> Iterator[list[_Event]]:
        """Before version 8, a tabular export describes its observation above the header."""
        events = defaultdict(list)
        preamble: Record = defaultdict(str)
        for number, cells in [*self._table.above, *self._table.lines]:
            name, value = column_names(cells[:1])[0], "".join(cells[1:2])
            if name == "observation_id":  # Exports may be pasted one below another.
                preamble = defaultdict(str, observation_id=f"{value} {number}")
            elif name == "time_offset_s":
                preamble[name] = value
            elif (name, value) == ("variable", "value"):
                message = "The independent variables above the header are not read."
                self.found.warn_once("unread_line", f"{self._table.place}:{number}", message)
            elif re.fullmatch(r"player_\d+", name) and self._keys[0] == "time":
                preamble["source"] += f"{cells[0]}:{value};"
            elif self._table.lines and number >= self._table.lines[0][0]:
                try:
                    cells = self._table.padded(cells)
                except ValueError as error:
                    self._reject(number, error)
                    continue
                record = {**preamble, **dict(zip(self._keys, cells, strict=True))}
                if record["behavior"] or _media(record):
                    key = tuple(map(record.get, ("observation_id", "source", "given_path")))
                    events[key].append(_Event(number, cells, record))
        return iter(events.values())

    def ranges(self, events: list[_Event]) -> Iterator[Line]:
        spans = sorted(self._spans(events), key=lambda span: span[1])
        try:
            playlist = self._playlist([event for event, *_ in spans]) if spans else Playlist([])
        except ValueError as error:
            self._reject(events[0].number, f"The observation is left out. {error}")
            return
        for event, start, end in spans:
            try:
                parts = playlist.parts(start, end, _media(event.record))
            except ValueError as error:
                self._reject(event.number, error)
                continue
            for path, *times in parts:
                video = json.dumps(str(path.absolute()))
                yield event.number, [*event.cells, video, *(f"{time:.6f}" for time in times)]

    def _spans(self, events: list[_Event]) -> Iterator[tuple[_Event, float, float]]:
        """Each state's first line, and its times less the offset."""
        started: dict[tuple[str, ...], tuple[_Event, float]] = {}
        for event in events:
            record = event.record
            status = (record.get("behavior_type") or record.get("status", "")).upper()
            try:
                if status == "POINT":
                    self.points.append(record["behavior"])
                elif "start_s" in record or ("start" in record and "stop" in record):
                    start, end = (record.get(f"{e}_s", record.get(e)) for e in ("start", "stop"))
                    yield event, _event_seconds(record, start), _event_seconds(record, end)
                else:
                    seconds = _event_seconds(record, record["time"])
                    state = tuple(tidy(record.get(key, "")).casefold() for key in self._state)
                    if status not in _STATUSES:
                        raise ValueError("The line is not a START, a STOP or a POINT.")
                    first = started.pop(state, None)
                    if status == "START":
                        started[state] = event, seconds
                        if first:
                            message = "The action starts here, and again before it stops."
                            self._reject(first[0].number, message)
                    elif first:
                        yield *first, seconds
                    else:
                        raise ValueError("The action stops here and has not started.")
            except ValueError as error:
                self._reject(event.number, error)
        for event, _ in started.values():
            self._reject(event.number, "The action starts here and never stops.")

    def _playlist(self, events: list[_Event]) -> Playlist:
        """The videos of the first player, in order. `events` are in order of time."""
        record, origin = events[0].record, f"{self._table.place}:{events[0].number}"
        players: dict[str, list[str]] = defaultdict(list)
        _, *parts = re.split(r"(?i)\|?player #(\d+):", record.get("source", ""))
        for player, names in zip(parts[::2], parts[1::2], strict=True):
            players[player] += filter(None, map(str.strip, names.split(";")))
        stated = [] if "given_path" in record else players.pop("1", [])
        if others := [name for names in players.values() for name in names if stated]:
            message = f"Only the videos of player 1 are read, not {listed(others)}."
            self.found.warn_once("unread_video", origin, message)
        names = stated or list(dict.fromkeys(filter(None, (_media(e.record) for e in events))))
        if not names:
            raise ValueError(
                "It is live or made of pictures, and names no video. If a column does, "
                'give it with --column "HEADER=path".'
            )
        videos = [(name, self._finder.linked(self._table.file, name)) for name in names]
        if stated:
            lengths = record.get("media_duration_s", "").partition("|")[0].split(";")
            return Playlist(videos, list(map(_length, lengths)))
        # Older aggregated exports name only the videos in which an event starts.
        playlist = Playlist(videos, is_guessed=True)
        if "total_length" in record and "time_offset_s" not in record:
            message = (
                "This export does not state the observation's time offset, which is taken as 0. "
                "If it has one, export it as tabular events."
            )
            self.found.warn_once("unknown_offset", origin, message)
        total = _length(record.get("total_length", ""))
        if total and (missing := playlist.shortfall(total)):
            message = (
                f"The observation is {missing:.0f} s longer than the videos that it names. If it "
                "has another before them, its times are wrong: export it as tabular events."
            )
            self.found.warn("unread_video", origin, message)
        return playlist

    def _reject(self, number: int, reason: object) -> None:
        self.found.reject(f"{self._table.place}:{number}", str(reason))


def _media(record: Record) -> str:
    name = next((record[key] for key in ("given_path", *_MEDIA) if key in record), "")
    return "" if name.lower() in _NO_VIDEO else name


def _event_seconds(record: Record, text: str | None) -> float:
    return _seconds(text or "") - _seconds(record.get("time_offset_s") or "0")


def _seconds(text: str) -> float:
    """BORIS never groups thousands. An offset can be negative, or a date in seconds since 1970."""
    if re.fullmatch(r"-?\d{1,10}([.,]\d+)?", text):
        return float(text.replace(",", "."))
    if (seconds := parse_seconds(text)) is None:
        raise ValueError("The event has no time.")
    return seconds


def _length(text: str) -> float | None:
    try:
        return _seconds(text.strip())
    except ValueError:
        return None
