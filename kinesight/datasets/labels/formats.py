"""Tells the formats of label files apart, and hands each to its reader."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from kinesight.datasets.labels.activitynet import is_activitynet, read_activitynet
from kinesight.datasets.labels.ava import is_ava, read_ava
from kinesight.datasets.labels.boris import is_boris, read_boris
from kinesight.datasets.labels.columns import (
    given_meaning,
    header_names,
    names_the_label,
    names_the_video,
)
from kinesight.datasets.labels.cvat import cvat_attributes, read_cvat
from kinesight.datasets.labels.elan import read_elan, tier_names
from kinesight.datasets.labels.label_studio import is_label_studio, read_label_studio
from kinesight.datasets.labels.lists import HMDB_FILE, looks_like_list, read_hmdb, read_list
from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.native import read_native
from kinesight.datasets.labels.published import read_charades, read_epic, read_kinetics
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.table import (
    Grid,
    Table,
    column_names,
    find_table,
    headless_table,
    text_grids,
)
from kinesight.datasets.labels.text import SPLIT_WORDS, listed, read_text
from kinesight.datasets.labels.via import attribute_names, is_via, read_via
from kinesight.datasets.labels.workbook import WORKBOOK_ENDINGS, read_sheets
from kinesight.errors import DataError
from kinesight.video.stacks import is_stack

LABEL_ENDINGS = (".csv", ".tsv", ".json", ".eaf", ".xml", ".boris", *WORKBOOK_ENDINGS)
_PUBLISHED_TABLES = [
    ({"youtube_id", "time_start", "time_end"}, read_kinetics),
    ({"id", "subject", "actions"}, read_charades),
    ({"video_id", "participant_id", "start_timestamp", "stop_timestamp"}, read_epic),
]


def read_file(file: Path, hints: Hints, finder: VideoFinder) -> LabelSet:
    ending = file.suffix.lower()
    if _is_footage(file):
        return LabelSet([Row(file, origin=str(file))])
    if ending == ".boris":
        raise DataError(
            f"{file} is a BORIS project: in BORIS, choose Observations > Export events > "
            "Aggregated events, and save as TSV, CSV or XLSX."
        )
    if ending == ".eaf":
        return read_elan(file, hints, finder)
    if ending == ".xml":
        return read_cvat(file, hints, finder)
    if ending == ".zip":
        raise DataError(f"{file} is an archive: unpack it, and give the label file that it holds.")
    if ending in WORKBOOK_ENDINGS:
        return _read_workbook(file, hints, finder)
    text = read_text(file)
    if HMDB_FILE.fullmatch(file.name):
        return read_hmdb(file, text, finder)
    if ending == ".json":
        return _read_json(file, text, hints, finder)
    if text.startswith("# Exported using VGG"):
        raise DataError(f"{file} is an export from VIA: save the project, and give its JSON file.")
    grids = text_grids(file, text)
    if grid := next(filter(is_ava, grids), None):
        return read_ava(grid, hints, finder)
    if table := _table(grids, hints):
        return _read_table(table, hints, finder)
    if looks_like_list(text):
        return read_list(file, text, hints)
    raise _no_table(file)


def mappable_names(file: Path, hints: Hints) -> list[str]:
    """The headers, sheets, tiers or attributes that `--column` may name."""
    ending = file.suffix.lower()
    if _is_footage(file):
        return []
    if ending == ".eaf":
        return tier_names(file)
    if ending == ".xml":
        return cvat_attributes(file)
    if ending == ".json":
        content = _parse_json(file, read_text(file))
        return attribute_names(content) if is_via(content) else []
    if ending in WORKBOOK_ENDINGS:
        sources = [[sheet] for sheet, _ in read_sheets(file)]
    else:
        sources = [text_grids(file, read_text(file))]
    # Where no header is recognised any line will do, so that a message can list its cells.
    tables = filter(None, (_table(grids, hints) or find_table(grids, bool) for grids in sources))
    return [name for table in tables for name in (*header_names(table), table.sheet) if name]


def _is_footage(file: Path) -> bool:
    return is_video_name(file.name) or is_stack(file)


def _table(grids: list[Grid], hints: Hints) -> Table | None:
    def is_header(cells: list[str]) -> bool:
        return _is_published(cells) or names_the_video(cells, hints.columns)

    return find_table(grids, is_boris) or find_table(grids, is_header) or headless_table(grids)


def _is_published(headers: list[str]) -> bool:
    return any(needs <= set(column_names(headers)) for needs, _ in _PUBLISHED_TABLES)


def _read_table(table: Table, hints: Hints, finder: VideoFinder) -> LabelSet:
    meanings = {given_meaning(name, hints.columns) for name in header_names(table)}
    meanings -= {None, "ignore"}
    if is_boris(table.headers) and not meanings & {"start", "end", "duration", "time", "status"}:
        return read_boris(table, hints, finder)
    readers = (read for needs, read in _PUBLISHED_TABLES if needs <= set(table.columns))
    return (read_native if meanings else next(readers, read_native))(table, hints, finder)


def _read_workbook(file: Path, hints: Hints, finder: VideoFinder) -> LabelSet:
    """Reads each visible sheet that has labels or, if none has, each that lists videos."""
    sheets = [
        (sheet, is_visible)
        for sheet, is_visible in read_sheets(file)
        if given_meaning(sheet.sheet, hints.columns) != "ignore"
    ]
    tables = [t for sheet, is_visible in sheets if is_visible and (t := _table([sheet], hints))]
    tables = [t for t in tables if names_the_label(t.headers, hints.columns)] or tables
    if not tables:
        raise _no_table(file)
    found, names = LabelSet(), [table.sheet for table in tables]
    for table in tables:
        part = _read_table(table, hints, finder)
        if len(tables) > 1 and (split := SPLIT_WORDS.get(table.sheet.strip().casefold())):
            part.rows = [replace(row, split=row.split or split) for row in part.rows]
        found.extend(part)
    if len(tables) > 1:
        message = f'The sheets {listed(names)} are all read. Skip one with --column "SHEET=ignore".'
        found.warn("several_sources", str(file), message)
    if unread := [sheet.sheet for sheet, _ in sheets if sheet.sheet not in names]:
        message = (
            f"Sheets that are hidden or have no table of labels are not read: {listed(unread)}."
        )
        found.warn("unread_sheet", str(file), message)
    return found


def _no_table(file: Path) -> DataError:
    return DataError(
        f'{file} is in no known format: a table needs the columns "path" and "label". '
        'If it calls them otherwise, use --column "HEADER=path" and --column "HEADER=label".'
    )


def _read_json(file: Path, text: str, hints: Hints, finder: VideoFinder) -> LabelSet:
    content = _parse_json(file, text)
    if is_via(content):
        return read_via(file, content, hints, finder)
    if is_activitynet(content):
        return read_activitynet(file, content, finder)
    if is_label_studio(content):
        return read_label_studio(file, text, content, hints, finder)
    raise DataError(
        f"{file} is in no known format: JSON must be a Label Studio export, a VIA 3 project, "
        'or annotations with "segment" and "label" as in ActivityNet.'
    )


def _parse_json(file: Path, text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise DataError(f'{file} has "{key}" twice in one object: merge the two.')
        return members

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not valid JSON: {error}.") from None
