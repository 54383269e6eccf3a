"""What each column of a label CSV means, and whether those left unread could matter."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from kinesight.datasets.labels.box_columns import BOX_FORMS, box_meanings
from kinesight.datasets.labels.table import Table, column_names
from kinesight.datasets.labels.text import NOT_AVAILABLE, decimal_mark, listed, tidy
from kinesight.datasets.labels.units import Unit, split_unit
from kinesight.errors import DataError, UsageError

# Where a file has two names for one column, the earlier one here is read.
_SYNONYMS = {
    "path": "path file_path filepath video_path clip_path file filename file_name video_file "
    "video video_name clip clip_name recording video_id name media_file_path media_file_name "
    "media_file",
    "label": "label labels class_name classname label_name class action action_name activity "
    "category behaviour behavior gesture event tag target annotation classes actions tags "
    "behaviours behaviors",
    "split": "split subset partition set",
    "group": "group group_id subject subject_id person participant participant_id session scene",
    "start": "start starttime begin onset from in",
    "end": "end endtime stop finish offset to out until",
    "duration": "duration dur length",
    "time": "time",
    "status": "",
    "frame_rate": "frame_rate framerate fps",
    "subject": "track track_id tracklet object_id animal_id individual animal person_id subject "
    "subject_id person participant participant_id",
    **{meaning: "" for form in BOX_FORMS for meaning in form},
    "ignore": "",
}
_NAMES = {meaning: names.split() for meaning, names in _SYNONYMS.items()}
_MEANING_OF = {name: meaning for meaning, names in _NAMES.items() for name in names}
_TIMES = ("start", "end", "duration", "time")
_TIME_WORDS = {"time", "timestamp", "timecode", "tc", "t"}
_FILLERS = {*_TIME_WORDS, "point", "at", "number", "index", "idx"}
OPENS = {"start", "begin", "on", "onset", "state start"}
CLOSES = {"stop", "end", "off", "offset", "state stop"}

_EDGE_NAME = re.compile(
    r"start|begin|onset|offset|stop|finish|\b(end|from|to|in|out|until|t|frame (no|num|id))\d*\b"
)
_TIME_NAME = re.compile(r"time|\b(tc|ts|frame|range|interval|span|sec\w*|ms|min\w*)\d*\b")
_NOT_A_MOMENT = re.compile(
    r"\b(ids?|index|idx|n|no|num|count|total|length|duration|dur|size|bytes|width|height|[xywh]\d?"
    r"|[xy]m(in|ax)|fps|rate|age|weight|year|day|date|trial|take|rep|fold|camera|rating|quality)\b"
)
_HARMLESS = re.compile(
    r"\b(score|confidence|prob\w*|notes?|comments?|remarks?|description|annotator|unnamed|row)\b"
    r"|^(id|index|column 1|observation \w+|behavior type)$"
)
_NUMBER = r"\d[\d.,]*"
_TIME_VALUE = (
    rf"\d+:\d\d.*|{_NUMBER} ?(s|secs?|ms|m|min)\b.*|\d+(m|min|')\d+.*"
    rf"|\W*{_NUMBER} ?(-|\u2013|to|;|, ) ?{_NUMBER}\W*"
)
_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{8}).*"


@dataclass(frozen=True)
class Column:
    """`name` is the header in one spelling, less its unit. `cells` has one for each line."""

    index: int
    header: str
    name: str
    unit: Unit
    cells: list[str]

    @property
    def values(self) -> list[str]:
        return list(filter(None, self.cells))

    @property
    def words(self) -> str:
        return column_names([self.header])[0].replace("_", " ")


@dataclass(frozen=True)
class Layout:
    """The columns that are read, by meaning. Only "label" can have several."""

    read: dict[str, list[Column]]
    decimal_mark: str | None
    unread: list[str]

    @property
    def box(self) -> dict[str, Column]:
        """The four columns of a box by their meanings, or none."""
        return _box_columns(self.read)

    @property
    def subjects_may_be_groups(self) -> bool:
        named = self.read.get("subject", [])
        return "group" not in self.read and any(each.name in _NAMES["group"] for each in named)


def names_the_video(headers: list[str], mapping: Mapping[str, str]) -> bool:
    mapped = {_key(header) for header in mapping}
    return any(_key(header) in mapped for header in headers) or any(
        name in _NAMES["path"] for name in column_names(headers)
    )


def names_the_label(headers: list[str], mapping: Mapping[str, str]) -> bool:
    return any(given_meaning(header, mapping) == "label" for header in headers) or any(
        name in _NAMES["label"] for name in column_names(headers)
    )


def given_meaning(header: str, mapping: Mapping[str, str]) -> str | None:
    """What `--column` says that a column, sheet, tier or attribute is."""
    given = (meaning for name, meaning in mapping.items() if _key(name) == _key(header))
    return next((_name_and_unit(meaning)[0] for meaning in given), None)


def check_mapping(mapping: Mapping[str, str], data: Path, headers: list[str]) -> None:
    for header, meaning in mapping.items():
        if _name_and_unit(meaning)[0] not in _NAMES:
            raise UsageError(f'--column "{header}={meaning}": use one of {", ".join(_NAMES)}.')
        if _key(header) not in map(_key, headers):
            has = f"only {listed(headers)}" if headers else "and is no CSV file"
            raise UsageError(f'--column: {data} has no column called "{header}", {has}.')


def choose_columns(table: Table, mapping: Mapping[str, str]) -> Layout:
    meanings = {_key(header): _name_and_unit(meaning) for header, meaning in mapping.items()}
    read: dict[str, list[Column]] = defaultdict(list)
    unread = []
    for index, header in enumerate(header_names(table)):
        cells = [line[index] if index < len(line) else "" for _, line in table.lines]
        cells = ["" if cell.lower() in NOT_AVAILABLE else cell for cell in cells]
        name, unit = _name_and_unit(header)
        if _key(header) in meanings:
            meaning, given = meanings[_key(header)]
            unit = given if given.parts else split_unit(header, _words(header))[1]
            read[meaning].append(Column(index, header, name, unit, cells))
        else:
            unread.append(Column(index, header, name, unit, cells))
    read.pop("ignore", None)
    for meaning, columns in read.items():
        if len(columns) > 1 and meaning != "label":
            both = listed([column.header for column in columns])
            raise UsageError(f"--column: {both} cannot all be the {meaning} of {table.place}.")
    _match_box(table.place, read, unread)
    _match_names(table.place, read, unread)

    times = [column for meaning in _TIMES for column in read.get(meaning, [])]
    _check_units(table.place, times)
    # A sheet's numbers always have points, whatever its cells of text have.
    mark = None if table.sheet else decimal_mark(cell for column in times for cell in column.cells)
    unread = [column for column in unread if _may_matter(column)]
    for meaning in ("path", "label"):
        if meaning not in read and (meaning == "path" or unread):
            raise DataError(
                f'{table.place} has no column called "{meaning}", only '
                f'{listed(header_names(table))}: say which it is with --column "HEADER={meaning}".'
            )
    unread = [column for column in unread if not _repeats(column, read, mark)]
    if suspects := [column.header for column in _like_times(unread, read)]:
        raise DataError(
            f"{table.place} has what looks like times in {listed(suspects)}, which would not be "
            f'read: say what each column is with --column "{suspects[0]}=start" (or end, '
            f'duration, or time with a status), or skip it with --column "{suspects[0]}=ignore".'
        )
    return Layout(dict(read), mark, [column.header for column in unread])


def _check_units(file: str, times: list[Column]) -> None:
    """After a start in minutes or frames, a bare end or duration may be in that unit or seconds."""
    if len(times) > 1:
        start, other = times[:2]
        has_unit = start.unit.dotted or start.unit.parts in (("h",), ("min",), ("ms",), ("frame",))
        if has_unit and not other.unit.parts and _mostly(other, _NUMBER):
            raise DataError(
                f'{file} gives a unit for "{start.header}" and none for "{other.header}": '
                f'add it to the header, as in "{other.header} (s)".'
            )


def _box_columns(read: Mapping[str, list[Column]]) -> dict[str, Column]:
    form = next((form for form in BOX_FORMS if read.keys() >= set(form)), ())
    return {meaning: read[meaning][0] for meaning in form}


def _match_box(file: str, read: dict[str, list[Column]], unread: list[Column]) -> None:
    """Moves the columns of a box into `read`. `--column` may have named some of them."""
    given = [meaning for meaning in read if any(meaning in form for form in BOX_FORMS)]
    if not _box_columns(read):
        columns = [*(read[meaning][0] for meaning in given), *unread]
        for meaning, at in box_meanings([*given, *(each.words for each in unread)]).items():
            if at >= len(given) and meaning not in read:
                read[meaning].append(columns[at])
                unread.remove(columns[at])
    box = _box_columns(read)
    if any(meaning not in box for meaning in given) or ("subject" in read and not box):
        raise UsageError(
            f"--column: a subject of {file} needs a box, which is x0, y0, x1 and y1, or else x0 "
            "and y0 (or cx and cy) with width and height."
        )


def _match_names(file: str, read: dict[str, list[Column]], unread: list[Column]) -> None:
    """Moves into `read` the columns whose headers tell their meaning."""

    def take(meaning: str, names_of: str = "") -> None:
        names = _NAMES[names_of or meaning]
        found = [column for column in unread if column.name in names]
        found.sort(key=lambda column: (column.unit.is_frames, names.index(column.name)))
        if found and meaning not in read:
            if any(other.words == found[0].words for other in found[1:]):
                name = found[0].header
                raise DataError(f'{file} has two columns called "{name}": remove or rename one.')
            read[meaning].append(found[0])
            unread.remove(found[0])

    has_time = "time" in read or any(column.name == "time" for column in unread)
    for column in unread if has_time and "status" not in read else []:
        words = {value.lower() for value in column.values} - {"point", "state point"}
        if words & OPENS and words & CLOSES and words <= OPENS | CLOSES:
            read["status"].append(column)
            unread.remove(column)
            break
    has_box = bool(_box_columns(read))
    for meaning in ("path", "label", "split", *["subject"] * has_box, "group", "frame_rate"):
        take(meaning)
    if "status" in read:
        take("time")
        if "time" not in read:
            raise DataError(f'{file} has a status and no time: use --column "HEADER=time".')
        return
    take("start")
    take("end")
    has_end = (
        "end" in read or "duration" in read or any(c.name in _NAMES["duration"] for c in unread)
    )
    if "time" in read and "start" not in read and (has_end or not has_box):
        read["start"] = read.pop("time")
    if has_end:
        take("start", "time")
    if has_box:  # Any other time is that of the box.
        take("time")
    if "start" in read:
        if "end" not in read or any(c.name == "duration" and not c.unit.is_frames for c in unread):
            take("duration")
    elif "duration" in read:
        raise DataError(f'{file} has a duration and no start: use --column "HEADER=start".')
    elif "end" in read and read["end"][0].name in ("offset", "to", "out"):
        unread += read.pop("end")  # Alone, these may mean something else.


def _like_times(unread: list[Column], read: dict[str, list[Column]]) -> list[Column]:
    """The columns that may hold ranges, by their names or their values."""
    numeric = [c for c in unread if _mostly(c, r"\W*\d.*") and "".join(c.cells).strip("0.,:")]
    if "time" in read or ("start" in read and ("end" in read or "duration" in read)):
        return [c for c in numeric if _is_edge(c) and not _mostly(c, _DATE)]
    others = [c for c in unread if not _NOT_A_MOMENT.search(c.words) and not _mostly(c, _DATE)]
    numbers = {c.index: values for c in others if (values := _numbers(c))}
    found = {c.index for c in numeric if _is_edge(c)}
    found |= {
        c.index
        for c in others
        if (c in numeric and _TIME_NAME.search(c.words)) or _mostly(c, _TIME_VALUE)
    }
    if "start" in read or "end" in read or any(column.name == "duration" for column in unread):
        found |= set(numbers)  # Any numbers may be the missing half of a range.
    for first, second in combinations(numbers, 2):
        pairs = [
            (a, numbers[second][at]) for at, a in numbers[first].items() if at in numbers[second]
        ]
        if sum(a < b for a, b in pairs) > 0.8 * len(pairs):
            found |= {first, second}
    paths = read["path"][0].cells
    for index, values in numbers.items():  # Numbers that tell the lines of one video apart.
        if len({(paths[at], value) for at, value in values.items()}) > len(
            {paths[at] for at in values}
        ):
            found.add(index)
    return [column for column in unread if column.index in found]


def _may_matter(column: Column) -> bool:
    is_harmless = not column.values or _HARMLESS.search(column.words)
    return not is_harmless or _is_edge(column) or _mostly(column, _TIME_VALUE)


def _is_edge(column: Column) -> bool:
    """Whether its name speaks of where a range starts or ends."""
    return bool(column.values and _EDGE_NAME.search(re.sub(r" in (?=\w)", " ", column.words)))


def _repeats(column: Column, read: dict[str, list[Column]], mark: str | None) -> bool:
    """Whether it only gives again, in frames or another unit, times that are read."""
    if not {"start", "end"} <= read.keys() and "time" not in read:
        return False
    meaning = _MEANING_OF.get(column.name)
    if meaning in _TIMES and column.unit.is_frames:
        return True
    if meaning not in ("start", "end") or meaning not in read:
        return False
    [other] = read[meaning]
    try:
        return all(
            abs(
                (column.unit.seconds(own, mark, None) or 0)
                - (other.unit.seconds(its, mark, None) or 0)
            )
            < 1
            for own, its in zip(column.cells, other.cells, strict=True)
        )
    except ValueError:
        return False


def _numbers(column: Column) -> dict[int, float]:
    """Its numbers by line, if it holds little else."""
    pattern = r"\d{1,7}([.,]\d+)?"
    cells = enumerate(column.cells if _mostly(column, pattern) else [])
    return {at: float(cell.replace(",", ".")) for at, cell in cells if re.fullmatch(pattern, cell)}


def _mostly(column: Column, pattern: str) -> bool:
    values = column.values
    return 2 * sum(bool(re.fullmatch(pattern, value)) for value in values) > len(values)


def _name_and_unit(header: str) -> tuple[str, Unit]:
    """`Onset time (ms)` is "onset" in milliseconds. A header that is no time keeps its words."""
    words = _words(header)
    rest, unit = split_unit(header, words)
    name = "_".join(word for word in rest if word not in _FILLERS)
    if not name and (
        _TIME_WORDS & set(rest) or (unit.parts and words not in (["frames"], ["image"]))
    ):
        name = "time"
    return (name, unit) if _MEANING_OF.get(name) in _TIMES else ("_".join(words), Unit())


def _words(header: str) -> list[str]:
    return column_names([header])[0].split("_")


def header_names(table: Table) -> list[str]:
    return [header or f"column {number}" for number, header in enumerate(table.headers, start=1)]


def _key(header: str) -> str:
    return tidy(header).casefold()
