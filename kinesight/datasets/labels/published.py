"""The CSV files of Kinetics, Charades and EPIC-Kitchens."""

import re
from dataclasses import replace
from pathlib import Path

from kinesight.datasets.labels.locate import VideoFinder
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.table import Record, Table, split_lines
from kinesight.datasets.labels.text import parse_seconds, parse_split, read_text, tidy


def read_kinetics(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    def to_rows(record: Record, origin: str) -> list[Row]:
        video = record["youtube_id"]
        start, end = parse_seconds(record["time_start"]), parse_seconds(record["time_end"])
        cut_name = f"{video}_{int(start or 0):06}_{int(end or 0):06}"
        path = finder.search(f"{cut_name}.mp4", f"{video}.mp4")
        if path.name.startswith(cut_name):
            start = end = None
        labels = (tidy(record["label"]),) if record.get("label") else ()
        return [Row(path, labels, parse_split(record.get("split", "")), video, start, end, origin)]

    return table.read(to_rows)


def read_charades(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    names_file = hints.names or table.file.with_name("Charades_v1_classes.txt")
    listed = read_text(names_file) if hints.names or names_file.exists() else ""
    names = dict(re.findall(r"^(c\d+) +(.+)", listed, re.MULTILINE))

    def to_rows(record: Record, origin: str) -> list[Row]:
        path, group = finder.search(f"{record['id']}.mp4"), record["subject"] or None
        rows = []
        for action in filter(None, record["actions"].split(";")):
            if len(action.split()) != 3:
                raise ValueError(f'The action "{action}" is not a class, a start and an end.')
            code, *times = action.split()
            start, end = map(parse_seconds, times)
            rows.append(Row(path, (tidy(names.get(code, code)),), None, group, start, end, origin))
        return rows or [Row(path, group=group, origin=origin)]

    found = table.read(to_rows)
    found.task = "multi"
    return found


def read_epic(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    keys = {part: _epic_keys(table.file, part) for part in ("verb", "noun")}

    def class_name(record: Record, part: str) -> str:
        """Many words share a class, which is named by its official key or else the first."""
        number, word = record.get(f"{part}_class"), record.get(part, "")
        if number:
            word = keys[part].get(number) or hints.inferred_names.setdefault(part + number, word)
        return tidy(word).replace(" ", "-")

    def to_rows(record: Record, origin: str) -> list[Row]:
        words = [class_name(record, part) for part in keys]
        labels = (" ".join(words),) if all(words) else ()
        start, end = (parse_seconds(record[f"{edge}_timestamp"]) for edge in ("start", "stop"))
        path = finder.search(f"{record['video_id']}.MP4")
        if end and (frame := record.get("stop_frame", "")).isdecimal():
            last_stops[path] = max(last_stops.get(path, (0, 0)), (end, int(frame)))
        return [Row(path, labels, None, record["participant_id"] or None, start, end, origin)]

    last_stops: dict[Path, tuple[float, int]] = {}
    found = table.read(to_rows)
    rates = {path: _frame_rate(*stop) for path, stop in last_stops.items()}
    found.rows = [replace(row, frame_rate=rates.get(row.path)) for row in found.rows]
    found.task = "verb_noun"
    return found


def _frame_rate(seconds: float, frame: int) -> float:
    """A whole rate, such as 50 or 60, if the rounding of both numbers explains the difference."""
    whole = round(frame / seconds)
    return whole if abs(whole * seconds - frame) <= 2 else round(frame / seconds, 3)


def _epic_keys(label_file: Path, part: str) -> dict[str, str]:
    """From `EPIC_100_verb_classes.csv` or the same for nouns, if it lies beside the labels."""
    files = sorted(label_file.parent.glob(f"EPIC*_{part}_classes.csv"))[:1]
    lines = (cells for file in files for _, cells in split_lines(file, read_text(file), ","))
    return {cells[0]: cells[1] for cells in lines if len(cells) > 1}
