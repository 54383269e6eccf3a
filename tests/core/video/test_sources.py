import hashlib
import io
import shutil

import cv2
import pytest

from kinesight.errors import VideoError
from kinesight.video import VideoFacts, inspect_video, is_frame_folder, open_video, video_id


@pytest.fixture
def folder(tmp_path, counter):
    for number, picture in enumerate(counter.pictures(12)):
        cv2.imwrite(str(tmp_path / f"img_{number + 1}.jpg"), picture)
        shutil.copy(tmp_path / "img_1.jpg", tmp_path / f"flow_x_{number + 1}.jpg")
    for stray in ("._img_1.jpg", "._img_2.jpg", "Thumbs.db", "poster2.png"):
        (tmp_path / stray).write_bytes(b"stray")
    return tmp_path


def test_a_folder_plays_in_order_of_number(folder, counter):
    assert is_frame_folder(folder)
    assert inspect_video(folder) == VideoFacts(12, 80, 48, 0.4)
    with open_video(folder) as video:
        assert [counter.number(frame) for frame in video.frames()] == list(range(12))
        assert [counter.number(frame) for frame in video.at_ticks([0, 5, 9])] == [0, 10, 11]


def test_a_cut_picture_is_named_though_no_tick_shows_it(folder):
    whole = (folder / "img_4.jpg").read_bytes()
    (folder / "img_4.jpg").write_bytes(whole[: len(whole) * 2 // 3])
    with open_video(folder) as video, pytest.raises(VideoError, match=r"img_4\.jpg is damaged"):
        list(video.at_ticks(range(2, 6), verify=True))


def test_two_series_in_one_folder_are_ambiguous(folder):
    for number in (1, 2):
        shutil.copy(folder / "img_1.jpg", folder / f"left_{number}.jpg")
    with pytest.raises(VideoError, match="two series"):
        open_video(folder)


def test_a_folder_id_follows_the_frames_and_not_their_names(folder):
    before = video_id(folder)
    (folder / "img_12.jpg").rename(folder / "img_99.jpg")
    assert video_id(folder) == before
    (folder / "img_99.jpg").rename(folder / "img_0.jpg")
    assert video_id(folder) != before


@pytest.mark.parametrize("name", ["-a b#%d.mp4", "concat:a|b", "跑步.jpg"])
def test_only_the_bytes_matter(name, tmp_path, write_video, counter):
    content = write_video(counter.pictures(5)).read_bytes()
    (tmp_path / name).write_bytes(content)
    for source in (tmp_path / name, str(tmp_path / name), io.BytesIO(content)):
        assert inspect_video(source) == VideoFacts(5, 80, 48, pytest.approx(0.2))
        assert video_id(source) == hashlib.sha256(content).hexdigest()


def test_inspect_agrees_with_the_facts(facts, kinesight):
    lines = kinesight("inspect", *facts, "--json", status=1).lines
    assert [line["video"] for line in lines] == list(facts)
    for line, row in zip(lines, facts.values(), strict=True):
        if row["expected"] == "ok":
            expected = {key: float(row[key]) for key in ("frames", "width", "height", "seconds")}
            assert {key: line[key] for key in expected} == pytest.approx(expected, abs=0.002)
        else:
            assert line["error"]["code"] == "bad_video"
            assert row["file"] in line["error"]["message"]
