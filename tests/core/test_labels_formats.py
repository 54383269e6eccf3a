import json
import shutil

import pytest

from kinesight.datasets.labels import read_labels
from kinesight.errors import UsageError


def lay_out(folder, *names, **texts):
    for name, text in (dict.fromkeys(names, "") | texts).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def brief(labels, *fields):
    return [(row.path.name, *(getattr(row, field) for field in fields)) for row in labels.rows]


def test_class_folders_ignore_strays_and_take_folders_of_frames(tmp_path):
    strays = [".DS_Store", "run/._a.mp4", "run/Thumbs.db", "run/notes.txt", "__MACOSX/run/a.mp4"]
    clips = ["run/a.MP4", "run/day 2/-b.mov", "test/c/01.jpg", "test/c/02.jpg", "loose.avi"]
    labels = read_labels(lay_out(tmp_path, *strays, *clips))
    assert brief(labels, "labels", "split") == [
        ("loose.avi", (), None),
        ("a.MP4", ("run",), None),
        ("-b.mov", ("run",), None),
        ("c", ("test",), None),
    ]
    assert labels.problems == []


def test_class_folders_under_split_folders(tmp_path):
    lay_out(tmp_path, "Train/run/a.mp4", "valid/run/b.mp4", "test/走る/c.mp4", "test/d.mp4")
    assert brief(read_labels(tmp_path), "labels", "split") == [
        ("a.mp4", ("run",), "train"),
        ("d.mp4", (), "test"),
        ("c.mp4", ("走る",), "test"),
        ("b.mp4", ("run",), "val"),
    ]


def test_ucf101_lists_and_their_folder(data, tmp_path):
    for name in ("classInd.txt", "trainlist01.txt", "testlist01.txt"):
        shutil.copy(data / "labels" / f"ucf101_{name}", tmp_path / name)
    labels = read_labels(tmp_path / "trainlist01.txt", test=tmp_path / "testlist01.txt")
    rows = brief(labels, "labels", "split", "group")
    name = "ApplyEyeMakeup"
    assert rows[0] == (f"v_{name}_g08_c01.avi", (name,), "train", f"{name}_g08")
    assert rows[40] == (f"v_{name}_g01_c01.avi", (name,), "test", f"{name}_g01")
    assert set(read_labels(tmp_path, split=1).rows) == set(labels.rows)
    with pytest.raises(UsageError, match="split 2"):
        read_labels(tmp_path, split=2)


def test_hmdb_lists_find_reencoded_videos_and_agree_with_the_known_split(data, tmp_path):
    for file in (data / "labels").glob("*_test_split1.txt"):
        shutil.copy(file, tmp_path)
    rows = read_labels(tmp_path, videos=data / "hmdb10").rows
    known = read_labels(data / "hmdb10" / "split1.csv").rows
    assert len(rows) == 58
    assert {(r.path, r.labels, r.split, r.group) for r in rows} <= {
        (r.path, r.labels, r.split, r.group) for r in known
    }


def test_kinetics_clips_that_are_cut_already_are_not_cut_again(data, tmp_path):
    lay_out(tmp_path, "abseiling/0wR5jVB-WPk_000417_000427.mp4", "-0OK3nbLKgM.webm")
    labels = read_labels(data / "labels" / "kinetics400_val_mixed.csv", videos=tmp_path)
    assert brief(labels, "labels", "split", "start", "end")[:2] == [
        ("0wR5jVB-WPk_000417_000427.mp4", ("abseiling",), "val", None, None),
        ("-0OK3nbLKgM.webm", ("baby waking up",), "val", 12, 22),
    ]
    assert not any(r.labels for r in read_labels(data / "labels" / "kinetics400_test.csv").rows)


def test_mmaction2_numbers_become_names(tmp_path):
    texts = {"list.txt": "my clip.mp4 0 2\nb 2 1\nc.mp4 3\n", "label_map.txt": "run\nsit\nwave\n"}
    labels = read_labels(lay_out(tmp_path, "b/1.jpg", "b/2.jpg", **texts) / "list.txt")
    assert brief(labels, "labels") == [("my clip.mp4", ("run", "wave")), ("b", ("sit",))]
    assert labels.task == "multi"
    assert [problem.origin[-10:] for problem in labels.problems] == ["list.txt:3"]


def test_a_test_list_names_its_classes_as_the_training_list_does(tmp_path):
    texts = {"a.txt": "run/a.mp4 0\nsit/b.mp4 1\n", "b.txt": "c.mp4 1\nd.mp4 0\n"}
    labels = read_labels(lay_out(tmp_path, **texts) / "a.txt", test=tmp_path / "b.txt")
    assert [row.labels for row in labels.rows] == [("run",), ("sit",), ("sit",), ("run",)]


def test_charades(tmp_path):
    table = (
        'id,subject,script,actions\nAB,S1,"Sits, eats",c092 11.90 21.20;c147 0.00 12.60\nCD,S2,,'
    )
    lay_out(tmp_path, **{"train.csv": table, "Charades_v1_classes.txt": "c092 Looking out\n"})
    labels = read_labels(tmp_path / "train.csv")
    assert brief(labels, "labels", "group", "start", "end") == [
        ("AB.mp4", ("Looking out",), "S1", 11.9, 21.2),
        ("AB.mp4", ("c147",), "S1", 0, 12.6),
        ("CD.mp4", (), "S2", None, None),
    ]
    assert labels.task == "multi"


def test_epic_kitchens_has_one_name_for_a_class_in_all_its_files(tmp_path):
    header = (
        "participant_id,video_id,start_timestamp,stop_timestamp,verb,verb_class,noun,noun_class"
    )
    texts = {
        "a.csv": f"{header}\nP01,P01_01,00:01:02.50,01:00:00.25,pick up,0,pan:frying,5",
        "b.csv": f"{header}\nP02,P02_01,00:00:00.14,00:00:03.37,take,0,pan,5",
    }
    lay_out(tmp_path, "P01/videos/P01_01.MP4", **texts)
    labels = read_labels(tmp_path / "a.csv", test=tmp_path / "b.csv")
    assert brief(labels, "labels", "group", "start", "end") == [
        ("P01_01.MP4", ("pick-up pan:frying",), "P01", 62.5, 3600.25),
        ("P02_01.MP4", ("pick-up pan:frying",), "P02", 0.14, 3.37),
    ]
    assert labels.task == "verb_noun"
    assert labels.rows[0].path.exists()
    lay_out(tmp_path, **{"EPIC_100_noun_classes.csv": "id,key,instances\n5,pan,x"})
    assert read_labels(tmp_path / "a.csv").rows[0].labels == ("pick-up pan",)


def test_label_studio_frames_count_from_one_at_the_projects_rate(data):
    labels = read_labels(data / "labels" / "labelstudio_timeline_webhook.json")
    assert brief(labels, "labels", "start", "end") == [
        ("opossum_snow_short.mp4", ("Car",), 0, 10 / 25),
        ("opossum_snow_short.mp4", ("croquet_ball",), 4 / 25, 15 / 25),
    ]


def test_label_studio_export(tmp_path):
    def task(video, value, **flags):
        return {"data": {"video": video}, "annotations": [{"result": [{"value": value}], **flags}]}

    tasks = [
        task("/data/upload/3/0a1b2c3d-my%20clip.mp4", {"choices": ["run"]}),
        task("/data/local-files/?d=x/b.mp4", {"choices": ["run"]}, was_cancelled=True),
        task(
            "s3://bucket/c.mp4", {"timelinelabels": ["sit"], "ranges": [{"start": 31, "end": 60}]}
        ),
        {"data": {"video": "d.mp4"}},
    ]
    file = lay_out(tmp_path, "my clip.mp4", **{"export.json": json.dumps(tasks)}) / "export.json"
    assert brief(read_labels(file, frame_rate=30), "labels", "start", "end") == [
        ("my clip.mp4", ("run",), None, None),
        ("b.mp4", (), None, None),
        ("c.mp4", ("sit",), 1, 2),
        ("d.mp4", (), None, None),
    ]
    [problem] = read_labels(file).problems
    assert (problem.severity, problem.code) == ("fatal", "unknown_frame_rate")
