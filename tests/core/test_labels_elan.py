import pytest

from kinesight.datasets.labels import read_labels
from kinesight.errors import DataError, UsageError

VIDEO = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/Users/ann/a%201.mp4" MIME_TYPE="video/mp4"/>'


def aligned(id, start, end, value=""):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{id}" TIME_SLOT_REF1="ts{start}" '
        f'TIME_SLOT_REF2="ts{end}"><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
    )


def child(id, parent, value):
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{id}" ANNOTATION_REF="{parent}">'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


def tier(name, *annotations, more=""):
    return f'<TIER TIER_ID="{name}" {more}>{"".join(annotations)}</TIER>'


def write(file, *tiers, media=VIDEO, encoding="utf-8"):
    """The slot "ts3" is at 3 s, and "tsx" is not aligned."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{n}" TIME_VALUE="{n}000"/>' for n in range(10))
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        f'<?xml version="1.0" encoding="{encoding}"?><ANNOTATION_DOCUMENT><HEADER>{media}</HEADER>'
        f'<TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID="tsx"/></TIME_ORDER>{"".join(tiers)}'
        "</ANNOTATION_DOCUMENT>",
        encoding,
    )
    return file


def read(data, **options):
    labels = read_labels(data, **options)
    return [(*r.labels, r.start, r.end) for r in labels.rows], [p.code for p in labels.problems]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_first_video_is_found_and_its_offset_added(tmp_path, encoding):
    (tmp_path / "a 1.mp4").touch()
    sound = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="9"/>'
    media = sound + VIDEO.replace("/>", ' TIME_ORIGIN="1500"/>') + VIDEO.replace("a%201", "top")
    hands = tier("hands", aligned("a1", 2, 5, "tête"), more='PARTICIPANT="Ann"')
    labels = read_labels(write(tmp_path / "a.eaf", hands, media=media, encoding=encoding))
    [row], [problem] = labels.rows, labels.problems
    assert (row.path, row.group) == (tmp_path / "a 1.mp4", "Ann")
    assert (row.labels, row.start, row.end, problem.code) == (("tête",), 3.5, 6.5, "unread_video")


def test_tiers_are_chosen_and_the_others_named(tmp_path):
    kinds = child("b1", "a1", "fast"), child("b2", "a2", "up"), child("b3", "a2", "down")
    file = write(
        tmp_path / "a.eaf",
        tier("hands", aligned("a1", 2, 5, "wave"), aligned("a2", 6, 7), aligned("a3", 8, "x", "z")),
        tier("nod", aligned("a4", 1, 2)),
        tier("kind", *kinds, more='PARENT_REF="hands"'),
        tier("unused"),
    )
    assert read(file) == (
        [("wave", 2, 5), (6, 7), ("nod", 1, 2)],
        ["several_sources", "unread_annotation", "unread_annotation", "bad_row"],
    )
    assert read(file, columns={"hands": "ignore", "kind": "ignore"}) == ([("nod", 1, 2)], [])
    assert read(file, columns={"kind": "label"}) == (
        [("fast", 2, 5)],
        ["unread_annotation", "bad_row", "bad_row"],
    )
    with pytest.raises(UsageError, match='only "hands", "nod", "kind"'):
        read(file, columns={"feet": "label"})


def test_a_folder_of_files_is_one_data_set(tmp_path):
    (tmp_path / "videos").mkdir()
    for name in ("a", "b", "c"):
        (tmp_path / f"videos/{name}.mp4").touch()
    for name in ("a", "b"):
        media = VIDEO.replace("/>", f' RELATIVE_MEDIA_URL="../videos/{name}.mp4"/>')
        write(tmp_path / f"elan/{name}.eaf", tier("t", aligned("a1", 2, 5, name)), media=media)
    assert read(tmp_path / "elan") == ([("a", 2, 5), ("b", 2, 5)], [])
    assert read(tmp_path) == ([("a", 2, 5), ("b", 2, 5), (None, None)], [])
    (tmp_path / "elan/d.mp4").touch()  # With two classes, the folders are the labels.
    assert read(tmp_path)[1] == ["unread_file"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><a>&d;</a>', "declares a DTD"),
        ("<ANNOTATION_DOCUMENT><HEADER>", "not valid XML"),
        ("<annotations/>", "not an ELAN file"),
        ("<ANNOTATION_DOCUMENT><HEADER/></ANNOTATION_DOCUMENT>", "No video is linked"),
        ('<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="PAL-frames"/></ANNOTATION_DOCUMENT>', "PAL"),
    ],
)
def test_refusals_name_the_file(tmp_path, text, cause):
    (tmp_path / "a.eaf").write_text(text)
    with pytest.raises(DataError, match=rf"a\.eaf.*{cause}"):
        read_labels(tmp_path / "a.eaf")
