"""The headers are those that BORIS 7 and BORIS 8 to 10 write."""

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.datasets.labels import read_labels
from kinesight.errors import DataError

AGGREGATED = (
    "Observation id,Source,Time offset (s),Media duration (s),FPS (frame/s),Subject,Behavior,"
    "Behavioral category,Modifier #1,Behavior type,Start (s),Stop (s),Media file name"
)
TABULAR = (
    "Observation id,Source,Time offset (s),Media duration (s),FPS,Subject,Behavior,Modifier #1,"
    "Behavior type,Time,Media file name,Image index"
)
OLD_AGGREGATED = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)"
PLAYLIST = r"player #1:C:\day 1\a.mp4;C:\day 1\b.mp4"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two videos of 10 s."""
    folder = tmp_path_factory.mktemp("boris")
    for name in ("a.mp4", "b.mp4"):
        with av.open(folder / name, "w") as file:
            stream = file.add_stream("mpeg4", rate=2, width=16, height=16)
            for _ in range(20):
                file.mux(stream.encode(av.VideoFrame(16, 16)))
            file.mux(stream.encode())
    return folder


def read(folder, *lines, **options):
    (folder / "events.csv").write_text("\n".join(lines))
    labels = read_labels(folder / "events.csv", **options)
    rows = [(row.path.name, *row.labels, row.group, row.start, row.end) for row in labels.rows]
    return rows, [problem.code for problem in labels.problems]


def test_times_lose_the_offset_and_the_earlier_videos(folder):
    start = f"o,{PLAYLIST}|player #2:top.mp4,100,10.000;10.000|20.000,2.000;2.000|25.000"
    events = [
        'm1,groom,,,STATE,"102,000",105',
        "m1,peck,,,POINT,106,106",
        "m2,rear,,,STATE,108,113",
    ]
    assert read(folder, AGGREGATED, *(f"{start},{event},Not found" for event in events)) == (
        [
            ("a.mp4", "groom", "m1", 2, 5),
            ("a.mp4", "rear", "m2", 8, 10),
            ("b.mp4", "rear", "m2", 0, 3),
        ],
        ["unread_video", "point_events"],
    )


def test_states_are_paired_by_observation_subject_and_modifier(folder):
    events = [
        *("o,m1,head,START,1", "o,m2,head,START,2", "o,m1,tail,START,3", "p,m1,head,STOP,4"),
        *("o,M1,head,STOP,5", "o,m1,tail,STOP,6", "o,m2,head,STOP,7", "o,m2,tail,START,8"),
    ]
    lines = [
        "{},player #1:a.mp4,0,10,2,{},groom,{},{},{},a.mp4,NA".format(*event.split(","))
        for event in events
    ]
    rows, codes = read(folder, TABULAR, *lines)
    assert [row[2:] for row in rows] == [("m1", 1, 5), ("m2", 2, 7), ("m1", 3, 6)]
    assert codes == ["unread_column", "bad_row", "bad_row"]
    rows, _ = read(folder, TABULAR, *lines, columns={"Modifier #1": "label"})
    assert [row[1] for row in rows] == ["head", "head", "tail"]


@pytest.mark.parametrize("last", ["Behavioral category,Comment,Status", "Comment,Status,"])
def test_version_7_describes_the_observation_above_the_header(folder, last):
    lines = [
        *(
            "Observation id,o",
            "Media file(s)",
            "Player #1,/home/ann/a.mp4",
            "Player #1,/home/ann/b.mp4",
        ),
        *("Time offset (s),-20.0", "independent variables", "variable,value", "video,good"),
        f"Time,Media file path,Total length,FPS,Subject,Behavior,{last}",
        "-8.000,/home/ann/b.mp4,20.000,2.0,,groom,,,START",
        "-5.500,/home/ann/b.mp4,20.000,2.0,,groom,,,STOP",
    ]
    assert read(folder, *lines) == ([("b.mp4", "groom", None, 2, 4.5)], ["unread_line"])


def test_version_7_aggregated_names_only_the_videos_with_events(folder):
    first, second = "o,a.mp4,20,groom,STATE,2,5", "o,b.mp4,20,rear,STATE,12,15"
    assert read(folder, OLD_AGGREGATED, second, first) == (
        [("b.mp4", "rear", None, 2, 5), ("a.mp4", "groom", None, 2, 5)],
        ["unknown_offset"],
    )
    assert read(folder, OLD_AGGREGATED, first)[1] == ["unknown_offset", "unread_video"]
    assert read(folder, OLD_AGGREGATED, first.replace("a.mp4", "lost.mp4"), second) == (
        [],
        ["bad_row"],
    )


def test_a_live_observation_needs_a_column_that_names_its_video(folder):
    line = "a.mp4,NA,0,NA,NA,,groom,,,STATE,2,5,NA"
    assert read(folder, AGGREGATED, line) == ([], ["bad_row"])
    rows, _ = read(folder, AGGREGATED, line, columns={"Observation id": "path"})
    assert rows == [("a.mp4", "groom", None, 2, 5)]


def test_one_video_for_links_into_two_folders_is_reported(folder):
    lines = [f"o{n},player #1:D:/day{n}/a.mp4,0,10,2,,groom,,,STATE,{n},5,NA" for n in (1, 2)]
    assert read(folder, AGGREGATED, *lines)[1] == ["same_video"]


def test_what_cannot_be_read_says_why(folder, tmp_path):
    with pytest.raises(DataError, match="Point events have no length"):
        read(folder, AGGREGATED, f"o,{PLAYLIST},0,10;10,2;2,,peck,,,POINT,6,6,a.mp4")
    (tmp_path / "study.boris").write_text("{}")
    with pytest.raises(DataError, match="Export events"):
        read_labels(tmp_path / "study.boris")


@given(
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    offset=st.integers(-99, 1_700_000_000),
    data=st.data(),
)
def test_a_state_covers_the_same_seconds_in_both_exports(folder, lengths, offset, data):
    seconds = [(f"{n}.mp4", second) for n, length in enumerate(lengths) for second in range(length)]
    start = data.draw(st.integers(0, len(seconds) - 1))
    stop = data.draw(st.integers(start + 1, len(seconds)))
    names = ";".join(f"{n}.mp4" for n in range(len(lengths)))
    known = f"o,player #1:{names},{offset},{';'.join(map(str, lengths))},NA,,groom"
    times = start + offset, stop + offset
    for lines in (
        [AGGREGATED, f"{known},,,STATE,{times[0]},{times[1]},NA"],
        [TABULAR, f"{known},,START,{times[0]},NA", f"{known},,STOP,{times[1]},NA"],
    ):
        rows, _ = read(folder, *lines)
        covered = [(name, s) for name, _, _, a, b in rows for s in range(int(a), int(b))]
        assert covered == seconds[start:stop]
