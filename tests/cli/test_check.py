import shutil

import pytest

from kinesight.errors import DataError, UsageError
from kinesight.settings import Settings
from kinesight_workflows.dataset import read_dataset
from kinesight_workflows.terminal import show_progress

FAULTY = """\
path,label,split,group,start,end
a.avi,walk,train,ann,,
missing.avi,walk,train,,,
text.avi,walk,train,,,
b.avi,walk,train,,90,95
b.avi,Walk,test,ann,1,60
a copy.avi,walk,test,,,
c.avi,walk,train,,,
c copy.avi,run,train,,,
d.avi,run,train,,2,1
d.avi,run,train,,,
"""


@pytest.fixture
def folder(data, tmp_path):
    sources = {
        "a": "daria",
        "a copy": "daria",
        "b": "denis",
        "c": "eli",
        "c copy": "eli",
        "d": "ido",
    }
    for name, person in sources.items():
        shutil.copy(data / "weizmann" / "walk" / f"{person}_walk.avi", tmp_path / f"{name}.avi")
    (tmp_path / "text.avi").write_text("not a video")
    return tmp_path


def load_data(file, **options):
    return read_dataset(file, Settings(), show_progress, **options)


def labels(folder, text):
    (folder / "labels.csv").write_text(text)
    return folder / "labels.csv"


def test_everything_is_reported_at_once_with_its_line(kinesight, folder):
    [report] = kinesight("check", labels(folder, FAULTY), "--json", status=1).lines
    found = [
        (int(p["origin"].rpartition(":")[2]), p["severity"], p["code"]) for p in report["problems"]
    ]
    assert sorted(found) == [
        (2, "error", "duplicate_across_split"),
        (3, "error", "missing_video"),
        (4, "error", "bad_video"),
        (5, "error", "range_outside_video"),
        (6, "warning", "label_case"),
        (6, "warning", "range_outside_video"),
        (7, "warning", "small_class"),
        (8, "error", "conflicting_labels"),
        (9, "error", "conflicting_labels"),
        (10, "error", "empty_range"),
        (11, "warning", "small_class"),
    ]
    expected = {"path": str(folder / "b.avi"), "labels": ["walk"], "start": 90, "end": 95}
    assert len(report["clips"]) == 10
    assert report["clips"][3].items() >= expected.items()


def test_sound_data_passes(kinesight, data):
    output = kinesight("check", data / "weizmann" / "split.csv").stdout
    assert "      6      3  walk" in output
    assert "Usable clips: 90. Left out: 0. Warnings: 0." in output


def test_a_run_goes_on_without_the_bad_clips_and_names_them(folder, capsys):
    loaded = load_data(labels(folder, FAULTY))
    kept = [(example.name, *example.labels, example.split) for example in loaded.examples]
    assert kept == [
        ("a copy.avi", "walk", "test"),
        ("b.avi", "walk", "test"),
        ("d.avi", "run", "train"),
    ]
    assert loaded.left_out == 7
    assert "text.avi" in capsys.readouterr().err


def test_a_split_that_crosses_groups_or_videos_is_kept_with_a_warning(folder):
    lines = [
        "a.avi,x,train,ann,0,1",
        "b.avi,x,test,ann,0,1",
        "c.avi,x,train,,0,1",
        "c.avi,x,test,,1,2",
    ]
    loaded = load_data(labels(folder, "\n".join([FAULTY.split()[0], *lines])))
    assert [example.split for example in loaded.examples] == ["train", "test"] * 2
    assert {"group_crosses_split", "video_crosses_split"} < {p.code for p in loaded.problems}


def test_no_usable_clip_is_one_sentence(data):
    with pytest.raises(DataError, match="--videos"):
        load_data(data / "labels" / "ucf101_trainlist01.txt")


def test_stretches_between_ranges_count_as_background(folder):
    lines = ["a.avi,walk,test,0,0.5", "a.avi,run,test,0.25,1", "a.avi,,test,2.5,", "b.avi,walk,,,"]
    marked = ["c.avi,walk,,0,0.5", "c.avi,Idle,,0.5,1"]
    file = labels(folder, "\n".join(["path,label,split,start,end", *lines, *marked]))
    loaded = load_data(file, background="idle")
    added = [(e.name, e.labels, e.split, e.clip.start, e.clip.end) for e in loaded.examples[6:]]
    assert ("a.avi", ("Idle",), "test", 1.25, 2.25) in added
    # Marking one stretch does not cost a video the rest of its background.
    assert {(name, start) for name, _, _, start, _ in added} >= {("c.avi", 1.25)}
    assert {name for name, *_ in added} == {"a.avi", "c.avi"}
    assert loaded.background == "Idle"


@pytest.mark.parametrize(
    ("lines", "error"),
    [("a.avi,walk,,", UsageError), ("a.avi,walk,0,1\na.avi,run,two,3", DataError)],
)
def test_background_is_refused_where_it_is_absent_or_would_be_wrong(folder, lines, error):
    with pytest.raises(error, match="idle"):
        load_data(labels(folder, f"path,label,start,end\n{lines}"), background="idle")


def test_an_action_that_fills_most_of_a_range_is_among_its_labels(folder):
    loaded = load_data(labels(folder, "id,subject,actions\na,s,c001 0 3;c002 1 2"))
    assert [example.labels for example in loaded.examples] == [("c001",), ("c002", "c001")]


def test_an_action_is_cut_out_of_a_range_that_is_marked_as_background(folder):
    file = labels(folder, "path,label,start,end\na.avi,idle,0,3\na.avi,walk,1,2")
    found = [(*e.labels, *e.clip.span) for e in load_data(file, background="idle").examples]
    assert found == [("idle", 0, 0.75), ("idle", 2.25, 3), ("walk", 1, 2)]


def test_too_many_classes_are_refused_before_any_video_is_opened(tmp_path):
    rows = (f"absent.mp4,class {number}" for number in range(10_000))
    with pytest.raises(DataError, match="10,000 classes, over the limit of 4,096"):
        load_data(labels(tmp_path, "\n".join(["path,label", *rows])))


def test_a_newline_in_a_name_forges_no_line(kinesight, tmp_path):
    (tmp_path / "walk").mkdir()
    (tmp_path / "walk" / "a\nUsable clips: 99.mp4").write_text("not a video")
    done = kinesight("check", tmp_path, status=1)
    assert r"a\nUsable clips: 99.mp4" in done.stdout
    assert "\nUsable clips: 99" not in done.stdout
