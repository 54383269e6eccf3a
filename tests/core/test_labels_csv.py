import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.clips import Clip, Example
from kinesight.datasets.labels import read_labels, write_labels
from kinesight.errors import DataError

CLEAN = """\
path,label,split,group,start,end
clips/#1 100%.mp4,préparer,train,José,0.5,62.5
clips/-b.mp4,walk,test,007,,
"""
EXPECTED = [
    ("clips/#1 100%.mp4", ("préparer",), "train", "José", 0.5, 62.5),
    ("clips/-b.mp4", ("walk",), "test", "007", None, None),
]


def read(folder, content, name="labels.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(folder / name)


def values(labels, folder):
    return [
        (
            row.path.relative_to(folder).as_posix(),
            row.labels,
            row.split,
            row.group,
            row.start,
            row.end,
        )
        for row in labels.rows
    ]


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".5", ",5"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "title and blank rows": "Video\nWeek 3,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "totals and comments": CLEAN + "# checked\nTotal,,,,0.5,62.5\n",
    "synonyms": "File Name,Class,Subset,Subject,Start time (s),END" + CLEAN[CLEAN.index("\n") :],
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "clock times": CLEAN.replace("62.5", "1:02.5").replace("0.5", "00:00:00.500"),
    "split words": CLEAN.replace("train", "Training").replace("test", "TEST"),
    "saved from R": CLEAN.replace(",,", ",NA,NA"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    labels = read(tmp_path, content)
    assert (values(labels, tmp_path), labels.problems) == (EXPECTED, [])


@pytest.mark.parametrize(("label", "encoding"), [("ходьба", "cp1251"), ("歩く", "cp932")])
def test_excel_of_other_countries(tmp_path, label, encoding):
    labels = read(tmp_path, f"path,label\na.mp4,{label}\nb.mp4,{label}\n".encode(encoding))
    assert labels.rows[0].labels == (label,)


def test_a_short_french_file_from_excel(tmp_path):
    labels = read(tmp_path, "path;label\na.mp4;tête\nb.mp4;pêche".encode("cp1252"))
    assert [row.labels for row in labels.rows] == [("tête",), ("pêche",)]


def test_bad_lines_are_named_and_the_others_kept(tmp_path):
    lines = ["path,label,split,end", "", "a.mp4,x,later,", 'b.mp4,x,,"1,234"', "c.mp4,x,,2"]
    labels = read(tmp_path, "\n".join([*lines, "d.mp4,sit, stand,,2", ",x,,", "e.mp4,x,,-1"]))
    assert [row.path.name for row in labels.rows] == ["c.mp4"]
    assert [problem.origin[-5:] for problem in labels.problems] == [f"csv:{n}" for n in "34678"]
    assert "1.234 or 1234" in labels.problems[1].message


@pytest.mark.parametrize(
    ("start", "end", "seconds"),
    [
        ("0,5", "1.234", 1234),
        ("0.5", "1.234", 1.234),
        ("0,5", "1,234", 1.234),
        ("0", "1.234,5", 1234.5),
    ],
)
def test_other_times_settle_what_a_separator_means(tmp_path, start, end, seconds):
    assert read(tmp_path, f"path;label;start;end\na.mp4;x;{start};{end}").rows[0].end == seconds


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("path,kind\na.mp4,x", 'no column called "label"'),
        ("path,label,start_frame,end_frame\na.mp4,x,1,9", "in seconds"),
        ("path,label,Label\na.mp4,x,y", "two columns"),
        ("path,label\n", "lists no videos"),
        (b"PK\3\4" + bytes(range(256)), "save the labels as CSV"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content)


def test_lines_for_one_clip_give_it_several_labels(tmp_path):
    labels = read(tmp_path, "a.mp4,run\nb.mp4,run\na.mp4,wave\nc.mp4,")
    assert [row.labels for row in labels.rows] == [("run", "wave"), ("run",), ()]
    assert labels.task == "multi"
    assert [problem.code for problem in labels.problems] == ["several_labels"]


def test_spreadsheets_are_given_no_formula(tmp_path):
    example = Example(Clip("0"), "", ("=1+1",), group="@home")
    write_labels(tmp_path / "out.csv", [(tmp_path / "-a.mp4", example)])
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split()[1] == "'-a.mp4,'=1+1,,'@home,,"


awkward = st.sampled_from(
    ["NA", "total", "#", '"a"', "['a']", "a;b", " a", "a\\b", "e\u0301", "a\r\nb"]
)
names = (
    st.from_regex(r"[a-c=+@'\",;#é走-]([a-c ,;\"|]?[a-c'é]){0,3}", fullmatch=True)
    | st.text(min_size=1, max_size=6)
    | st.binary(min_size=1, max_size=6).map(os.fsdecode)
    | awkward
)
files = st.tuples(names, st.sampled_from(["", ".mp4"])).map("".join)
files = files.filter(lambda name: not {"/", "\0"} & set(name) and name not in (".", ".."))
times = st.integers(0, 10**7).map(lambda ms: ms / 1000)
spans = st.just((None, None)) | st.tuples(times, st.none() | times)
splits = st.sampled_from([None, "train", "val", "test"])


@given(
    st.lists(
        st.tuples(files, st.none() | names, splits, st.none() | names, spans),
        min_size=1,
        unique_by=lambda r: r[0],
    )
)
def test_what_is_written_reads_back_unchanged(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("written").resolve()
    expected = [
        (name, (label,) if label else (), split, group, *span)
        for name, label, split, group, span in rows
    ]
    for name, *_ in rows:
        (folder / name).touch()
    clips = [
        (folder / path, Example(Clip("0", start, end), path, labels, split, group))
        for path, labels, split, group, start, end in expected
    ]
    write_labels(folder / "groups.csv", clips)
    assert values(read_labels(folder / "groups.csv"), folder) == expected


@given(
    st.sampled_from(["a.csv", "a.txt", "a.json", "trainlist01.txt", "run_test_split1.txt"]),
    st.sampled_from(
        [
            CLEAN,
            "video,label,time (mm.ss),status,x\na.mp4,b,1.10,START,1\na.mp4,b,1.50,STOP,2\n",
            "a/b.avi 1\nc d.avi 2 3\n",
            "label,youtube_id,time_start,time_end\nrun,abc,1,11\n",
            "id,subject,actions\nA,B,c001 1.5 2;c002 0 1\n",
            "video_id,participant_id,start_timestamp,stop_timestamp\nP1_1,P1,0:00:01.5,0:00:02\n",
            '[{"data": {"video": "a.mp4"}, "annotations": [{"result": [{"value": {}}]}]}]',
        ]
    ),
    st.lists(st.tuples(st.integers(0, 150), st.binary(max_size=3)), max_size=4),
)
def test_a_damaged_file_gives_rows_or_a_message(tmp_path_factory, name, text, edits):
    content = bytearray(text.encode())
    for place, replacement in edits:
        content[place : place + 2] = replacement
    folder = tmp_path_factory.mktemp("damaged")
    try:
        labels = read(folder, bytes(content), name)
        told = [item.origin for item in (*labels.rows, *labels.problems)]
    except DataError as error:
        told = [str(error)]
    assert told
    assert all(text.startswith(str(folder / name)) for text in told)


@pytest.mark.parametrize("rows", [3, 10, 50])
def test_french_labels_are_right_or_refused_but_never_cyrillic(tmp_path, rows):
    words = ["marche", "arrêt", "chute", "levé"]
    text = "".join(f"clip{n}.mp4;{words[n % 4]}\r\n" for n in range(rows))
    found = read(tmp_path, f"path;label\r\n{text}".encode("cp1252"))
    is_right = {row.labels[0] for row in found.rows} <= set(words)
    assert is_right != any(problem.code == "mixed_alphabets" for problem in found.problems)


@pytest.mark.parametrize("header", ["start (mm.ss);duration", "start (mm.ss);end", "start_ms;end"])
def test_a_time_with_no_unit_beside_one_with_a_unit_is_refused(tmp_path, header):
    with pytest.raises(DataError, match="add it to the header"):
        read(tmp_path, f"path;label;{header}\na.mp4;walk;1.10;1.40")


def test_units_are_read_in_other_languages(tmp_path):
    [row] = read(tmp_path, "path;label;start (Minuten);end (Minuten)\na.mp4;gehen;1;2").rows
    assert (row.start, row.end) == (60, 120)
