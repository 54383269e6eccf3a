"""The CSV files of Kinetics, Charades and EPIC-Kitchens."""

import re
from pathlib import Path

from kinesight.labels.locate import VideoFinder
from kinesight.labels.rows import Hints, LabelSet, Row
from kinesight.labels.table import Record, Table, find_table
from kinesight.labels.text import parse_seconds, parse_split, read_text, tidy


def read_kinetics(table: Table, hints: Hints) -> LabelSet:
    finder = VideoFinder(table.file, hints.videos)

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


def read_charades(table: Table, hints: Hints) -> LabelSet:
    finder = VideoFinder(table.file, hints.videos)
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
    found.task = "multi_label"
    return found


def read_epic(table: Table, hints: Hints) -> LabelSet:
    finder = VideoFinder(table.file, hints.videos)
    verbs, nouns = _epic_class_names(table, "verb"), _epic_class_names(table, "noun")

    def to_rows(record: Record, origin: str) -> list[Row]:
        words = [
            names.get(record.get(f"{part}_class", ""), record.get(part, ""))
            for part, names in (("verb", verbs), ("noun", nouns))
        ]
        labels = (" ".join(tidy(word).replace(" ", "-") for word in words),) if all(words) else ()
        start, end = (parse_seconds(record[f"{edge}_timestamp"]) for edge in ("start", "stop"))
        path = finder.search(f"{record['video_id']}.MP4")
        return [Row(path, labels, None, record["participant_id"] or None, start, end, origin)]

    found = table.read(to_rows)
    found.task = "verb_noun"
    return found


def _epic_class_names(table: Table, part: str) -> dict[str, str]:
    """ "take" and "pick-up" share a class, and need one name in every file of the data set.

    That is the official key if its file is at hand, or else the class's first word in the folder.
    """
    names: dict[str, str] = {}
    for file in sorted({table.file, *table.file.parent.glob("EPIC*.csv")}):
        official = file.stem.endswith(f"{part}_classes")
        number, word = ("id", "key") if official else (f"{part}_class", part)
        pairs = _column_pairs(file, number, word)
        names = names | pairs if official else pairs | names
    return names


def _column_pairs(file: Path, key: str, value: str) -> dict[str, str]:
    table = find_table(file, read_text(file), lambda columns: {key, value} <= set(columns))
    if table is None:
        return {}
    records = (dict(zip(table.columns, cells, strict=False)) for _, cells in reversed(table.lines))
    return {record[key]: record[value] for record in records if record.get(key) and value in record}
