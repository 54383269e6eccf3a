"""Nothing that could change the result is passed over in silence."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from kinesight.clips import Clip, Example
from kinesight.datasets.labels import read_labels, write_labels
from kinesight.errors import DataError, UsageError
from kinesight.video import AtRate

PICTURE = Image.fromarray(np.zeros((16, 16), np.uint8))


def read(folder, text, name="labels.csv", **options):
    (folder / name).write_text(text)
    return read_labels(folder / name, **options)


def spans(labels):
    return [(*row.labels, row.start, row.end) for row in labels.rows]


def codes(labels):
    return [problem.code for problem in labels.problems]


def frames(folder, count):
    folder.mkdir(parents=True)
    for number in range(count):
        PICTURE.save(folder / f"frame_{number + 1:05}.jpg")
    return folder


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("onset_time,offset_time", "70,110"),
        ("In,Out", "1:10,1:50"),
        ("Time in,Time out", "70,110"),
        ("time,duration", "70,40"),
        ("timestamp,length (ms)", "70,40000"),
        ("t_start,t_end", "70,110"),
        ("start in seconds,end in seconds", "70,110"),
        ("start (mm.ss),end (mm.ss)", "1.10,1.50"),
        ("start (m.ss),end (m.ss)", "1.1,1.5"),
        ("start (h.mm.ss),end (h.mm.ss)", "0.01.10,0.01.50"),
        ("start (min:sec),end (min:sec)", "1:10,1:50"),
        ("start (min),end (min)", "1.16666667,1.83333333"),
        ("startMs,endMs", "70000,110000"),
        ("start_frame,end_frame,fps", "700,1100,10"),
        ("frame_start,frame_end,start,end", "700,1100,70,110"),
        ("Begin Time - hh:mm:ss.ms,Begin Time - msec,End Time - ss.msec", "0:01:10.0,70000,110"),
        ("start,end,duration,score,notes", "70,,40,0.9,at 1:10"),
    ],
)
def test_ranges_in_other_words_and_units(tmp_path, header, cells):
    labels = read(tmp_path, f"video,label,{header}\na.mp4,groom,{cells}")
    assert (spans(labels), codes(labels)) == ([("groom", 70, 110)], [])


def test_hours_and_minutes(tmp_path):
    text = "path,label,start (hh:mm),end (hh:mm)\na.mp4,x,0:01,1:00"
    assert spans(read(tmp_path, text)) == [("x", 60, 3600)]


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("start,end", ",65", "an end and no start"),
        ("start (mm.ss),end (mm.ss)", "1.10,1.75", "as its header says"),
        ("start (mm:ss),end (mm:ss)", "1.10,1.50", "as its header says"),
        ("start (mm:ss),end (mm:ss)", "01:10:00,01:50:00", "spreadsheet"),
        ("start_ms,end_ms", "1:10,1:50", "as its header says"),
        ("group", "g" * 301, "301 characters"),
    ],
)
def test_a_line_that_cannot_be_right_is_rejected(tmp_path, header, cells, cause):
    labels = read(tmp_path, f"video,label,{header}\na.mp4,groom,{cells}")
    assert labels.rows == []
    assert cause in labels.problems[0].message


def test_a_label_has_at_most_300_characters(tmp_path):
    labels = read(tmp_path, f"a.mp4,{'x' * 300}\nb.mp4,{'x' * 301}")
    assert (len(labels.rows), codes(labels)) == (1, ["bad_row"])


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("von,bis", "2,5", "8,10"),
        ("t0,t1", "2,5", "8,10"),
        ("debut", "0:02", "0:08"),
        ("when", "2-5", "8-10"),
        ("where", '"[2.0, 5.0]"', '"[8.0, 9.5]"'),
        ("notes", "0:02-0:05", "0:08-0:10"),
        ("von,duration", "2,3", "8,2"),
        ("time", "2", "8"),
        ("frame", "2", "8"),
        ("offset,duration", "2,3", "8,2"),
        ("start,fin", "2,5", "8,10"),
        ("bout_start,bout_end", "2,5", "8,10"),
        ("start,end,start2,end2", "2,5,20,25", "8,10,,"),
        ("start_min,start_sec,end_min,end_sec", "1,10,1,50", "2,5,2,45"),
        (",", "2,5", "8,10"),
    ],
)
def test_unread_times_stop_the_run(tmp_path, header, first, second):
    with pytest.raises(DataError, match="looks like times") as stop:
        read(tmp_path, f"path,label,{header}\na.mp4,x,{first}\nb.mp4,y,{second}")
    assert any(f'"{name or "column 3"}"' in str(stop.value) for name in header.split(","))


def test_other_columns_are_named_and_stop_nothing(tmp_path):
    header = ",path,label,animal,height,width,duration,n_frames,recorded time,score"
    labels = read(tmp_path, f"{header}\n0,a.mp4,x,m1,480,640,0:12,300,2024-01-02 10:00:00,0.5")
    assert (spans(labels), codes(labels)) == ([("x", None, None)], ["unread_column"])
    assert '"animal"' in labels.problems[0].message


def test_any_column_can_be_given_its_meaning(tmp_path):
    text = "Film;Tun;Auch;Von (ms);Bis;Uhr;class\na.mp4;x;y;2000;0.05;10:30;z"
    columns = {"Film": "path", "tun": "label", "Auch": "label", "Von (ms)": "start"}
    columns |= {"Bis": "end (mm.ss)", "Uhr": "ignore", "class": "ignore"}
    labels = read(tmp_path, text, columns=columns)
    assert (spans(labels), codes(labels)) == ([("x", "y", 2, 5)], ["several_labels"])
    with pytest.raises(UsageError, match=r'no column called "Flim", only "Film"'):
        read(tmp_path, text, columns={"Flim": "path"})
    with pytest.raises(UsageError, match="use one of path, label"):
        read(tmp_path, text, columns={"Film": "movie"})
    with pytest.raises(UsageError, match="cannot all be the start"):
        read(tmp_path, text, columns=columns | {"Uhr": "start"})


def test_start_and_stop_events_are_paired(tmp_path):
    events = [
        "x,2,START",
        "y,3,start",
        "x,5,STOP",
        "y,6,stop",
        "x,7,STOP",
        "x,8,POINT",
        "y,9,START",
    ]
    labels = read(tmp_path, "\na.mp4,".join(["video,behavior,time,event", *events]))
    assert spans(labels) == [("x", 2, 5), ("y", 3, 6)]
    assert [problem.origin[-1] for problem in labels.problems] == ["6", "7", "8"]


def test_boris(tmp_path):
    header = (
        "Observation id,Observation date,Time offset (s),Media duration (s),FPS (frame/s),Subject,"
        "Behavior,Behavioral category,Behavior type,Start (s),Stop (s),Duration (s),"
        "Media file name,Image index start,Image index stop"
    )
    line = "o,2024-01-02 10:00,0.0,180.0,25.0,No focal subject,groom,,STATE,2.000,5.000,3.000"
    [row] = read(tmp_path, f"{header}\n{line},a.mp4,50,125").rows
    assert (row.labels, row.group, row.start, row.end) == (("groom",), None, 2, 5)


@pytest.mark.parametrize("cell", ["a;b", "a | b", "a, b", "['a', 'b']"])
def test_several_labels_in_one_cell(tmp_path, cell):
    labels = read(tmp_path, f'video,labels\na.mp4,"{cell}"\nb.mp4,b')
    assert ([row.labels for row in labels.rows], labels.task) == ([("a", "b"), ("b",)], "multi")


def test_a_class_that_joins_two_others_is_reported(tmp_path):
    assert codes(read(tmp_path, "video,label\na.mp4,a+b\nb.mp4,b")) == ["joined_labels"]


def test_seconds_in_a_folder_of_frames_need_its_rate(tmp_path):
    folder, text = frames(tmp_path / "a", 3), "path,label,start,end\na,x,1,2"
    assert codes(read(tmp_path, text)) == ["unknown_frame_rate"]
    [row] = read(tmp_path, text, frame_rate=50).rows
    assert row.source == AtRate(folder, 50)
    write_labels(tmp_path / "out.csv", [(row.source, Example(Clip("0", 1, 2), "a", ("x",)))])
    assert read_labels(tmp_path / "out.csv").rows[0].source == row.source


def test_epic_gives_each_folder_its_own_rate(tmp_path):
    folders = [frames(tmp_path / "rgb_frames" / name, 2) for name in ("P01_01", "P01_101")]
    header = "participant_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame"
    lines = ["P01,P01_01,0:00:00.14,0:00:03.37,8,202", "P01,P01_101,0:00:02.86,0:00:03.87,143,193"]
    labels = read(tmp_path, "\n".join([header, *lines]))
    assert [row.source for row in labels.rows] == list(map(AtRate, folders, (60, 50)))
    assert labels.problems == []


def test_mmaction2_offsets(tmp_path):
    frames(tmp_path / "d", 180)
    (tmp_path / "classes.txt").write_text("\n".join("abcdefgh"))
    labels = read(tmp_path, "d 120 45 7\nd 180 1 2\nd 170 45 7", "list.txt")
    assert spans(labels) == [("h", 4, 5.5), ("b", "c", None, None)]
    assert codes(labels) == ["bad_row"]


def label_studio(folder, *result):
    task = {"data": {"video": "a.mp4"}, "annotations": [{"result": result}]}
    return read(folder, json.dumps([task]), "export.json")


def test_label_studio_seconds_and_choices_on_one_region(tmp_path):
    labels = label_studio(
        tmp_path,
        {"id": "a", "value": {"start": 2, "end": 5, "labels": ["groom"]}},
        {"id": "a", "value": {"start": 2, "end": 5, "choices": ["fast"]}},
        {"id": "b", "value": {"start": 8, "end": 9, "choices": ["rear"]}},
        {"id": "c", "type": "rating", "value": {"rating": 3}},
    )
    assert spans(labels) == [("groom", "fast", 2, 5), ("rear", 8, 9)]
    assert sorted(codes(labels)) == ["several_labels", "unread_annotation"]


def test_label_studio_boxes(tmp_path):
    box = {"x": 10, "y": 20, "width": 30, "height": 90}
    keys = [(26, True), (50, False), (101, True)]
    sequence = [box | {"frame": n, "time": n / 25, "enabled": on} for n, on in keys]
    labels = label_studio(tmp_path, {"value": {"labels": ["walk"], "sequence": sequence}})
    assert (spans(labels), codes(labels)) == (
        [("walk", 1, 2), ("walk", 4, None)],
        [],
    )
    assert labels.rows[0].boxes == ((1.04, 0.1, 0.2, 0.4, 1), (2, 0.1, 0.2, 0.4, 1))


def test_class_folders_of_bare_streams_stacks_and_unknown_endings(tmp_path):
    for name in ("walk", "jack", "sit"):
        (tmp_path / name).mkdir()
    for number in (1, 2):
        (tmp_path / f"walk/ev{number}.h264").touch()
        PICTURE.save(tmp_path / f"walk/ev{number}.jpg")
        PICTURE.save(tmp_path / f"jack/t{number}.tif", save_all=True, append_images=[PICTURE])
        PICTURE.save(tmp_path / f"sit/c{number}.jpg")
        with av.open(tmp_path / f"sit/c{number}.cam", "w", "avi") as file:
            stream = file.add_stream("mpeg4", width=16, height=16)
            file.mux(stream.encode(av.VideoFrame(16, 16)) + stream.encode())
    labels = read_labels(tmp_path)
    assert [row.labels[0] for row in labels.rows] == 2 * ["jack"] + 2 * ["sit"] + 2 * ["walk"]
    assert labels.problems == []


def test_class_folders_name_what_they_skip(tmp_path):
    (frames(tmp_path / "run" / "a", 3) / "flow").mkdir()
    (frames(tmp_path / "run" / "b", 3) / "b.xyz").write_text("?")
    (tmp_path / "run" / "c.mp4").touch()
    (tmp_path / "ranges.csv").write_text("path,label,start,end\nrun/c.mp4,run,1,2")
    origins = {problem.origin for problem in read_labels(tmp_path).problems}
    assert origins == {str(tmp_path / name) for name in ("run/a", "run/b/b.xyz", "ranges.csv")}
