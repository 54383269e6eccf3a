"""Labels of single subjects: AVA, CVAT, and box columns in a CSV."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.clips import Clip, Example
from kinesight.datasets.boxes import during, in_order, thinned
from kinesight.datasets.check import check_files
from kinesight.datasets.intervals import labels_overlap, split_by_time
from kinesight.datasets.labels import read_labels, write_labels
from kinesight.datasets.recordings import with_background, with_short_subject_clips
from kinesight.datasets.splits import assign_splits
from kinesight.errors import DataError
from kinesight.settings import Settings
from kinesight.subjects.views import boxes_at

LEFT, RIGHT = (0.1, 0.2, 0.3, 0.8), (0.6, 0.2, 0.9, 0.8)


def write_video(path, milliseconds=range(0, 20_000, 100), shade=0):
    """200 by 150 pixels, with a frame at each of these times."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 10, {"preset": "ultrafast"}, width=200, height=150)
        stream.codec_context.time_base = Fraction(1, 1000)
        for stamp in milliseconds:
            frame = av.VideoFrame.from_ndarray(np.full((150, 200, 3), shade, np.uint8))
            frame.pts = stamp
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    for shade, name in enumerate("abcd"):
        write_video(folder / f"{name}.mp4", shade=40 * shade)
    return folder


@pytest.fixture
def read(folder, tmp_path):
    def read(text, name="labels.csv", **options):
        (tmp_path / name).write_text(text)
        return read_labels(tmp_path / name, videos=folder, **options)

    return read


def ranges(labels):
    return [(row.subject, ";".join(row.labels), row.start, row.end) for row in labels.rows]


def codes(labels):
    return [problem.code for problem in labels.problems]


def checked(labels):
    return check_files(labels, Settings())


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x0,y0,x1,y1", "0.1,0.2,0.3,0.8"),
        ("x1,y1,x2,y2", "20,30,60,120"),
        ("ymin,xmin,ymax,xmax", "30,20,120,60"),
        ("left (%),top,width,height", "10,20,20,60"),
        ("left,top,right,bottom", "10%,20%,30%,80%"),
        ("bb_left_px,bb_top_px,bb_width_px,bb_height_px", "20,30,40,90"),
        ("x_center,y_center,w,h", "0.2,0.5,0.2,0.6"),
        ("x0,y0,x1,y1", '"0,1","0,2","0,3","0,8"'),
    ],
)
def test_every_way_to_write_a_box_gives_the_same(read, header, cells):
    labels = read(f"path,label,start,end,{header}\na.mp4,wave,1,3,{cells}")
    assert [row.boxes for row in labels.rows] == [((1, *LEFT),)]
    assert labels.problems == []


def test_columns_of_other_names_are_mapped(read):
    columns = {"L": "x0", "O": "y0", "B": "width", "H": "height", "Tier": "subject"}
    labels = read("path,label,Tier,L,O,B,H\na.mp4,wave,Rex,0.1,0.2,0.2,0.6", columns=columns)
    assert [(row.subject, row.boxes) for row in labels.rows] == [("Rex", ((0, *LEFT),))]


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("x0,y0,x1,y1", "10,20,30,80", "in pixels or in percent"),
        ("x,y,w,h", "0.8,0.5,0.4,0.9", "their middle"),
        ("x0 (px),y0 (%),x1,y1", "10,20,30,80", "several units"),
    ],
)
def test_boxes_that_could_mean_two_things_are_refused(read, header, cells, cause):
    with pytest.raises(DataError, match=cause):
        read(f"path,label,{header}\na.mp4,wave,{cells}")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a.mp4,wave,1,20,30,60,120\na.mp4,bend,2,900,300,1000,700", "larger copy"),
        ("a.mp4,wave,1,0.3,0.2,0.1,0.8", "to the right"),
        ("a.mp4,wave,1,0.1,0.2,,0.8", "lacks an edge"),
        ("a.mp4,wave,1,,,,", "has no box"),
        ("gone.mp4,wave,1,20,30,60,120", "does not exist"),
    ],
)
def test_a_bad_box_never_becomes_the_whole_picture(read, lines, cause):
    labels = read(f"path,label,track,x0,y0,x1,y1\n{lines}\nb.mp4,sit,,,,,")
    assert ranges(labels) == [(None, "sit", None, None)]
    assert cause in labels.problems[0].message


def test_a_line_for_each_moment_becomes_ranges(read):
    lines = ["video,frame,track_id,behavior,x0,y0,x1,y1"]
    for frame in [*range(40), *range(100, 110)]:
        lines.append(
            f"a.mp4,{frame},7,{'walk' if frame < 25 else 'sit'},{frame},30,{frame + 40},120"
        )
    labels = read("\n".join(lines), frame_rate=10)
    assert ranges(labels) == [("7", "walk", 0, 2.5), ("7", "sit", 2.5, 4), ("7", "sit", 10, 11)]
    assert labels.rows[0].boxes == ((0, 0, 0.2, 0.2, 0.8), (2.4, 0.12, 0.2, 0.32, 0.8))


def pairs(videos="abcd", subjects=("1", "2"), header="subject"):
    lines = [f"path,label,start,end,{header},x0,y0,x1,y1"]
    for video in videos:
        for subject, label, box in zip(subjects, ("wave", "bend"), (LEFT, RIGHT), strict=True):
            for start in (2, 10):
                name = subject.format(video)
                lines.append(f"{video}.mp4,{label},{start},{start + 3},{name},{str(box)[1:-1]}")
    return "\n".join(lines)


def test_two_subjects_at_once_are_two_clips_on_one_side_of_the_split(read):
    data = checked(read(pairs()))
    assert (len(data.examples), data.task, data.left_out) == (16, "single", 0)
    assert not labels_overlap(data)
    for seed in range(5):
        sides = {(e.name, e.split) for e in assign_splits(data.examples, seed=seed)}
        assert len(sides) == 4
        assert {side for _, side in sides} == {"train", "test"}


def test_subjects_are_groups_unless_their_names_only_count_within_a_video(read):
    named = read(pairs(subjects=("Ann {}", "Bob {}")))
    assert all(row.group == row.subject for row in named.rows)
    assert not named.problems
    counted = read(pairs())
    assert {row.group for row in counted.rows} == {None}
    assert codes(counted) == ["subjects_recur"]


def test_one_subject_with_two_actions_has_several_labels(read):
    labels = read(pairs("a") + "\na.mp4,talk,2,5,1,0.1,0.2,0.3,0.8")
    assert (labels.task, ranges(labels)[0]) == ("multi", ("1", "wave;talk", 2, 5))


def test_a_split_by_time_trains_on_no_second_that_is_tested(read):
    data = checked(read(pairs("a") + "\na.mp4,sit,7,11,3,0.4,0.2,0.5,0.8"))
    assert {(e.clip.start, e.split) for e in split_by_time(data)} == {(2, "train"), (10, "test")}


def test_gaps_are_background_only_where_the_subject_is_known_to_be(read):
    text = """path,label,start,end,track,time,x0,y0,x1,y1
        a.mp4,wave,2,4,bed,,0.1,0.2,0.3,0.8
        a.mp4,walk,0,2,walker,0,0.5,0.2,0.6,0.8
        a.mp4,walk,0,2,walker,2,0.6,0.2,0.7,0.8
        a.mp4,,2,4,walker,2,0.6,0.2,0.7,0.8
        a.mp4,walk,8,20,walker,8,0.1,0.2,0.3,0.8
        a.mp4,walk,8,20,walker,20,0.1,0.2,0.3,0.8"""
    data = with_background(checked(read(text)), "idle")
    idle = sorted((e.clip.subject, *e.clip.span) for e in data.examples if e.labels == ("idle",))
    # From 8 s on, the walker is in the bed's box. Between 4 and 8 s, nothing says where it is.
    assert idle == [("bed", 0, 1.75), ("bed", 4.25, 6.219), ("walker", 2, 4)]
    pieces = with_short_subject_clips(data).examples
    assert [e.clip.span for e in pieces if e.clip.start >= 8] == [(8, 12), (12, 16), (16, 20)]


AVA = """a,0902,0.1,0.2,0.3,0.8,12,0
a,0902,0.1,0.2,0.3,0.8,79,0
a,0902,0.6,0.2,0.9,0.8,14,1
a,0903,0.2,0.2,0.4,0.8,79,0
a,0903,0.2,0.2,0.4,0.8,12,0
a,0904,0.2,0.2,0.4,0.8,12,0
a,0905
a,0906,0.2,0.2,0.4,0.8,12,0
"""


def test_ava_keyframes_become_ranges_of_a_film_that_is_cut_to_its_labelled_part(read, tmp_path):
    assert codes(read(AVA)) == ["unnamed_classes"]
    names = {12: "stand", 14: "walk", 79: "talk to (e.g., self)"}
    items = (f'label {{\n name: "{name}"\n label_id: {n}\n}}\n' for n, name in names.items())
    (tmp_path / "ava_action_list_v2.2.pbtxt").write_text("".join(items))
    labels = read(AVA)
    assert ranges(labels) == [
        ("0", "stand;talk to (e.g., self)", 1.5, 3.5),
        ("0", "stand", 3.5, 4.5),
        ("0", "stand", 5.5, 6.5),
        ("1", "walk", 1.5, 2.5),
    ]
    assert labels.rows[0].boxes == ((2, *LEFT), (3, 0.2, 0.2, 0.4, 0.8))
    assert (labels.task, labels.problems) == ("multi", [])
    untidy = read(AVA.replace("0.1", "n/a", 1).replace("\n", ",\n"))
    assert (codes(untidy), ranges(untidy)[0]) == (["bad_row"], ("0", names[79], 1.5, 2.5))
    assert ranges(read(AVA.replace(",090", ",")))[0][2:] == (1.5, 3.5)


def cvat(tracks, meta="<task><size>200</size><source>a.mp4</source>{}</task>", mutable=()):
    declared = "".join(
        f"<attribute><name>{name}</name><mutable>True</mutable></attribute>" for name in mutable
    )
    more = (
        f"<labels><label><name>Zebra</name><attributes>{declared}</attributes></label></labels>"
        "<original_size><width>400</width><height>300</height></original_size>"
    )
    return (
        f"<annotations><version>1.1</version><meta>{meta.format(more)}</meta>{tracks}</annotations>"
    )


def track(frames, number=0, label="Zebra", extra="", shape="box", **attributes):
    """It leaves the picture after its last frame. Each attribute is a function of the frame."""
    place = {"box": 'xtl="40" ytl="60" xbr="120" ybr="240"', "points": 'points="5,5"'}
    place["polygon"] = 'points="40,60;120,100;80,240"'
    shapes = (
        f'<{shape} frame="{frame}" outside="{int(frame not in frames)}" occluded="{frame % 2}" '
        f"{place[shape]}>"
        + "".join(f'<attribute name="{k}">{v(frame)}</attribute>' for k, v in attributes.items())
        + f"</{shape}>"
        for frame in sorted({*frames, *(frame + 1 for frame in frames)})
    )
    return f'<track id="{number}" label="{label}" {extra}>{"".join(shapes)}</track>'


def test_cvat_actions_are_attributes_of_a_species_or_else_the_labels(read):
    frames = [*range(10, 40), *range(60, 70)]

    def action(frame):
        return "Graze" if frame < 25 else "Walk" if frame < 65 else "__undefined__"

    expected = [("0", "Graze", 1, 2.5), ("0", "Walk", 2.5, 4), ("0", "Walk", 6, 6.5)]
    for name, mutable in (("Behavior", ()), ("state", ["state"])):
        labels = read(cvat(track(frames, **{name: action}), mutable=mutable), "x.xml")
        assert (ranges(labels), labels.problems) == ([*expected, ("0", "", 6.5, 7)], [])
    assert labels.rows[0].boxes == ((1, *LEFT), (2.4, *LEFT))

    ticks = {"eating": lambda f: str(f < 20).lower(), "walking": lambda f: str(f >= 15).lower()}
    labels = read(cvat(track(range(10, 30), **ticks), mutable=ticks), "x.xml")
    assert [each[1] for each in ranges(labels)] == ["eating", "eating;walking", "walking"]

    two = track(range(10), 0, "wave", sex=str) + track(range(5, 20), 1, "bend", shape="polygon")
    labels = read(cvat(two), "x.xml")
    assert ranges(labels) == [("0", "wave", 0, 1), ("1", "bend", 0.5, 2)]
    assert (labels.rows[1].boxes[0], codes(labels)) == ((0.5, *LEFT), ["unread_annotation"])
    assert len(read(cvat(two), "x.xml", columns={"sex": "label"}).rows) == 11


def test_cvat_frames_are_timed_by_the_video_even_if_its_rate_varies(tmp_path):
    write_video(tmp_path / "zoo.mp4", [*range(0, 1000, 100), *range(1000, 6000, 500)])
    job = cvat(track(range(5, 14), label="run"), "<job><size>20</size></job>{}")
    (tmp_path / "zoo.xml").write_text(job)
    (tmp_path / "camera.xml").write_text("<NonRealTimeMeta/>")
    assert ranges(read_labels(tmp_path)) == [("0", "run", 0.5, 3)]


def test_a_cvat_project_counts_its_frames_on_through_each_subset(read):
    tasks = "".join(
        f"<task><id>{n}</id><name>{name}</name><size>200</size><subset>{subset}</subset></task>"
        for n, (name, subset) in enumerate([("a", "Test"), ("b", "Train"), ("c", "Train")])
    )
    firsts = enumerate([10, 20, 230])
    tracks = "".join(track(range(f, f + 10), n, "run", f'task_id="{n}"') for n, f in firsts)
    tracks = tracks.replace('ybr="240"', 'ybr="140"')
    labels = read(cvat(tracks, f"<project><tasks>{tasks}</tasks></project>"), "x.xml")
    found = [(row.path.stem, row.split, row.start) for row in labels.rows]
    assert found == [("a", "test", 1), ("b", "train", 2), ("c", "train", 3)]


def test_cvat_files_that_do_not_fit_their_video_are_named(read):
    text = cvat(track(range(10)))
    assert "another copy" in read(text.replace(">200<", ">600<"), "x.xml").problems[0].message
    assert "another shape" in read(text.replace(">400<", ">168<"), "x.xml").problems[0].message
    alone = read(cvat(track(range(10), shape="points")), "x.xml")
    assert (ranges(alone), codes(alone)) == ([(None, "Zebra", 0, 1)], ["no_boxes"])
    both = read(cvat(track(range(10), shape="points") + track(range(10), 1)), "x.xml")
    assert (both.rows, codes(both)) == ([], ["bad_row"])
    with pytest.raises(DataError, match="CVAT for video"):
        read(cvat('<image id="0"/>'), "x.xml")


corners = st.tuples(*[st.floats(0, 0.45)] * 2, *[st.floats(0.55, 1)] * 2)
tracks = st.dictionaries(st.integers(0, 2000), corners, min_size=1, max_size=12).map(
    lambda rows: in_order((at / 100, *box) for at, box in rows.items())
)


@given(tracks, st.floats(0, 10), st.floats(0.1, 10))
def test_cutting_and_thinning_leave_the_subject_where_it_was(boxes, start, length):
    cut, times = during(boxes, start, start + length), np.linspace(start, start + length)[1:-1]
    assert during(cut, start, start + length) == cut
    assert np.allclose(boxes_at(cut, times), boxes_at(boxes, times), atol=0.002)
    assert np.allclose(boxes_at(thinned(boxes), times), boxes_at(boxes, times), atol=0.02)


@given(tracks, st.sampled_from(["1", "=A1", "NA", "a;b", " x"]), st.sampled_from([None, 7.25]))
def test_written_subjects_read_back_the_same(folder, boxes, subject, end):
    clips = [Clip("", 0.0, end, subject, during(boxes, 0, end)), Clip("", 1.0, 2.0)]
    examples = [Example(clip, "a.mp4", ("wave", "sit")) for clip in clips]
    write_labels(folder / "out.csv", [(folder / "a.mp4", example) for example in examples])
    rows = read_labels(folder / "out.csv").rows
    assert {(Clip("", r.start, r.end, r.subject, r.boxes), r.labels, r.group) for r in rows} == {
        (clip, ("wave", "sit"), None) for clip in clips
    }
