"""VIA 3 projects and ActivityNet's annotations."""

import json

import pytest

from kinesight.datasets.labels import read_labels
from kinesight.errors import DataError


def read(folder, content, **options):
    text = content if isinstance(content, str) else json.dumps(content)
    (folder / "labels.json").write_text(text, "utf-8-sig")
    labels = read_labels(folder / "labels.json", **options)
    rows = [(row.path.name, *row.labels, row.split, row.start, row.end) for row in labels.rows]
    return rows, [problem.code for problem in labels.problems]


def project(*entries):
    return {
        "attribute": {
            "1": {"aname": "action", "type": 2, "options": {"0": "groom", "1": "rear"}},
            "2": {"aname": "light", "type": 1, "options": {}},
        },
        "file": {
            "7": {"fname": "a 1.mp4", "type": 4, "loc": 3, "src": "file:///D:/day/a%201.mp4"},
            "8": {"fname": "b.mp4", "type": 4, "loc": 1, "src": ""},
        },
        "view": {"1": {"fid_list": [7]}, "2": {"fid_list": ["8"]}},
        "metadata": {f"m{n}": {"vid": "1", "z": [], "xy": []} | e for n, e in enumerate(entries)},
    }


def test_via_values_are_options_or_text(tmp_path):
    (tmp_path / "a 1.mp4").touch()
    values = ["0", "0,1", "sit, then lie", "_DEFAULT"]
    entries = [{"z": [n, n + 0.5], "av": {"1": value}} for n, value in enumerate(values)]
    assert read(tmp_path, project(*entries)) == (
        [
            ("a 1.mp4", "groom", None, 0, 0.5),
            ("a 1.mp4", "groom", "rear", None, 1, 1.5),
            ("a 1.mp4", "sit, then lie", None, 2, 2.5),
            ("a 1.mp4", None, 3, 3.5),
            ("b.mp4", None, None, None),
        ],
        ["several_labels"],
    )


def test_via_names_what_it_does_not_read(tmp_path):
    content = project(
        {"vid": "2", "z": [2, 5], "av": {"1": "1"}},
        {"vid": "2", "z": [6, 7], "av": {"1": "0"}, "flg": 1},
        {"vid": "2", "z": [8], "av": {"1": "0"}},
        {"vid": "2", "z": [8], "xy": [2, 0, 0, 9, 9], "av": {"1": "0"}},
        {"vid": "2", "av": {"2": "dim"}},
        {"vid": "3", "z": [1, 2], "av": {"1": "0"}},
    )
    rows, codes = read(tmp_path, content)
    assert rows[1:] == [("b.mp4", "rear", None, 2, 5)]
    assert codes == ["unread_annotation", "unread_annotation", "bad_row", "point_events"]
    rows, _ = read(tmp_path, content, columns={"light": "label"})
    assert rows[1:] == [("b.mp4", "dim", None, None, None)]


@pytest.mark.parametrize("wrap", [dict, lambda videos: {"version": "1.3", "database": videos}])
def test_activitynet(tmp_path, wrap):
    for name in ("v_x.y.mkv", "z.mp4"):
        (tmp_path / name).touch()
    annotations = [
        {"segment": [8, 9.5], "label": "rear", "actor": "m1"},
        {"segment": ["2.0", "5"], "label": 7},
        {"segment": [2], "label": "rear"},
        {"segment": [-1, 2], "label": "rear"},
    ]
    videos = {
        "x.y": {"subset": "validation", "duration": 10, "annotations": annotations},
        "z": {"subset": "testing", "annotations": []},
    }
    assert read(tmp_path, wrap(videos)) == (
        [
            ("v_x.y.mkv", "rear", "val", 8, 9.5),
            ("v_x.y.mkv", "7", "val", 2, 5),
            ("z.mp4", "test", None, None),
        ],
        ["bad_row", "bad_row", "unread_annotation"],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"database": {"a": {"annotations": []}, "a": {"annotations": []}}}', '"a" twice'),
        ({"results": {"a": [{"segment": [1, 2], "label": "x", "score": 1}]}}, "no known format"),
        (project() | {"metadata": {"m": []}}, "damaged VIA project"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["repeated", "predictions", "damaged", "deep"],
)
def test_refusals_name_the_file(tmp_path, content, cause):
    with pytest.raises(DataError, match=rf"labels\.json .*{cause}"):
        read(tmp_path, content)
