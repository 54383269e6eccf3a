from datetime import date, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from kinesight.datasets.labels import read_labels
from kinesight.errors import DataError

HEADER = ["video", "label", "start", "end"]
SHEET = "xl/worksheets/sheet1.xml"


def book(**sheets):
    """A cell is a value, or a value and its number format."""
    made = Workbook()
    made.remove(made.active)
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for number, row in enumerate(rows, start=1):
            for column, value in enumerate(row, start=1):
                cell = sheet.cell(number, column)
                cell.value, cell.number_format = (
                    value if type(value) is tuple else (value, "General")
                )
    return made


def read(folder, made, old="", new="", **options):
    """Replaces `old` with `new` in the first sheet's XML."""
    made.save(folder / "made.zip")
    with (
        ZipFile(folder / "made.zip") as source,
        ZipFile(folder / "a.xlsx", "w", ZIP_DEFLATED) as out,
    ):
        for name in source.namelist():
            text = source.read(name).decode()
            out.writestr(name, text.replace(old, new, 1) if name == SHEET else text)
    labels = read_labels(folder / "a.xlsx", **options)
    rows = [(row.path.name, *row.labels, row.split, row.start, row.end) for row in labels.rows]
    return rows, [problem.code for problem in labels.problems]


@pytest.mark.parametrize(
    ("start", "end", "seconds"),
    [
        (1.234, "1,5", (1.234, 1.5)),
        ((time(0, 1, 10), "h:mm:ss"), (time(0, 1, 50, 500_000), "mm:ss.0"), (70, 110.5)),
        ((time(1, 10), "h:mm"), (timedelta(hours=25, minutes=10), "[h]:mm:ss"), (70, 1510)),
        ((time(0, 1), "h:mm"), (time(0, 1, 50), "h:mm"), (60, 110)),
        ((time(1, 10), "h:mm:ss"), (time(1, 11), "[$-F400]h:mm:ss AM/PM"), (4200, 4260)),
    ],
)
def test_times_are_read_as_they_were_typed(tmp_path, start, end, seconds):
    made = book(labels=[HEADER, ["a.mp4", 1.0, start, end]])
    assert read(tmp_path, made) == ([("a.mp4", "1", None, *seconds)], [])


@settings(max_examples=10)
@given(st.integers(0, 10**8))
def test_any_time_cell_keeps_its_milliseconds(tmp_path_factory, ms):
    made = book(labels=[HEADER, ["a.mp4", "x", 0, (ms / 86_400_000, "h:mm:ss.000")]])
    [(*_, end)], _ = read(tmp_path_factory.getbasetemp(), made)
    assert end == ms / 1000


def test_titles_blank_rows_merged_cells_and_a_wrong_size(tmp_path):
    rows = [["Video"], [], HEADER, [(7, "000"), "x", 1, 2], [None, "y", 3, 4], [], ["Total"]]
    made = book(labels=rows)
    made.active.merge_cells("A1:D1")
    made.active.merge_cells("A4:A5")
    assert read(tmp_path, made, 'ref="A1:D7"', 'ref="A1"') == (
        [("007", "x", None, 1, 2), ("007", "y", None, 3, 4)],
        [],
    )


def test_formulas_give_their_results(tmp_path):
    made = book(labels=[HEADER, ["a.mp4", "x", 2, "=C2+3"]])
    assert read(tmp_path, made, "</f>", "</f><v>5</v>")[0] == [("a.mp4", "x", None, 2, 5)]
    for placeholder in ("", "<v>0</v>"):
        with pytest.raises(
            DataError, match=r"a\.xlsx\[labels\] has a formula with no result in D2"
        ):
            read(tmp_path, made, "</f>", f"</f>{placeholder}")


def test_failed_formulas_and_dates_are_no_labels_or_times(tmp_path):
    rows = [HEADER, ["a.mp4", "#N/A", 1, 2], ["a.mp4", "x", (date(2024, 5, 1), "d-mmm"), 2]]
    assert read(tmp_path, book(labels=rows)) == ([], ["bad_row", "bad_row"])


def test_every_sheet_is_read_or_named(tmp_path):
    sheets = {name: [HEADER[:2], [f"{name}.mp4", "x"]] for name in ("Train", "Test", "old")}
    made = book(cameras=[["video", "lens"], ["a.mp4", "wide"]], **sheets, empty=[])
    made["old"].sheet_state = "hidden"
    assert read(tmp_path, made) == (
        [("Train.mp4", "x", "train", None, None), ("Test.mp4", "x", "test", None, None)],
        ["several_sources", "unread_sheet"],
    )
    ignored = dict.fromkeys(["cameras", "Test", "old"], "ignore")
    assert read(tmp_path, made, columns=ignored) == ([("Train.mp4", "x", None, None, None)], [])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<sheetData>", "<sheetData>" + " " * 5_000_000, "over the limit"),
        ("<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet', "damaged"),
        ("</sheetData>", "", "damaged"),
        ("</sheetData>", '<row r="99999999999"/></sheetData>', "the limit for a sheet"),
    ],
    ids=["zip bomb", "entities", "cut short", "endless"],
)
def test_damaged_or_endless_workbooks_are_refused(tmp_path, old, new, cause):
    with pytest.raises(DataError, match=rf"a\.xlsx.*{cause}"):
        read(tmp_path, book(labels=[HEADER, ["a.mp4", "x", 1, 2]]), old, new)


@pytest.mark.parametrize("name", ["a.xls", "a.ods", "a.xlsx"])
def test_other_files_are_to_be_saved_as_xlsx(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(DataError, match=r"save it (again )?as \.xlsx"):
        read_labels(tmp_path / name)
