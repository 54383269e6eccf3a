"""Small people, several people and zones, with the real detector and a model of plain clips."""

import csv
import io
import shutil

import numpy as np
import pytest

from kinesight import Client, Predictor
from kinesight.clips import Clip, Example
from kinesight.settings import Settings
from kinesight.subjects.detector import Detector, Patch
from kinesight.video import open_video
from kinesight_workflows.action_size import action_is_small

from ..services.stack import local_server

SMALL = {"jack_640": "jack", "wide_walk": "walk", "far_bend_1080p": "bend"}
HALVES = {
    "left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]],
    "=right": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]],
}
ZONE_FLAGS = [f"--zone={name}={','.join(map(str, np.ravel(z)))}" for name, z in HALVES.items()]


@pytest.fixture(scope="module")
def predictor(weizmann_model):
    return Predictor.load(weizmann_model, Settings(threads=1))


@pytest.fixture(scope="module")
def pair(data):
    """One person bends in the left half, and one walks in the right."""
    return data / "faults" / "bend_and_walk.mp4"


@pytest.mark.parametrize("name", SMALL)
def test_a_small_person_is_named_with_no_flag(predictor, data, name):
    video = data / "faults" / f"{name}.mp4"
    answer = predictor.predict(video)
    assert (answer[0].label, answer.unknown) == (SMALL[name], False)
    [segment] = predictor.timeline(video)
    assert (segment.label, segment.end - segment.start > 2) == (SMALL[name], True)


@pytest.mark.parametrize("flags", [["--subjects"], ["--subject-kind", "motion"]])
def test_two_people_get_a_timeline_and_boxes_each(kinesight, weizmann_model, pair, flags):
    arguments = "predict", pair, "--model", weizmann_model, "--timeline", "--json"
    [found] = kinesight(*arguments, *flags, *ZONE_FLAGS).lines
    boxes = {subject["id"]: np.array(subject["boxes"]) for subject in found["subjects"]}
    bending, walking = sorted(found["segments"], key=lambda each: each["label"])
    assert (bending["label"], bending["zones"]) == ("bend", ["left"])
    assert (walking["label"], walking["zones"]) == ("walk", ["=right"])
    assert min(each["end"] - each["start"] for each in found["segments"]) > 1.8
    assert len(boxes) == 2
    assert boxes[bending["subject"]][:, 3].max() < 0.5
    assert np.ptp(boxes[walking["subject"]][:, 3]) > 0.15
    assert np.diff(boxes[walking["subject"]][:, 0]).max() <= 0.5


def test_zones_alone_have_a_timeline_each(kinesight, weizmann_model, pair):
    done = kinesight("predict", pair, "--model", weizmann_model, "--format", "summary", *ZONE_FLAGS)
    rows = [row for row in csv.DictReader(io.StringIO(done.stdout)) if row["count"] != "0"]
    assert [(row["zone"], row["label"]) for row in rows] == [("left", "bend"), ("'=right", "walk")]


def test_a_zone_leaves_out_the_other_person_and_the_csv_is_a_label_file(
    kinesight, weizmann_model, pair, tmp_path
):
    arguments = pair, "--model", weizmann_model, "--subjects", ZONE_FLAGS[0], "--format", "csv"
    (tmp_path / "found.csv").write_text(text := kinesight("predict", *arguments).stdout)
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["label"], row["zones"], row["subject"]) == ("bend", "left", "1")
    assert "Usable clips: 1" in kinesight("check", tmp_path / "found.csv").stdout


def test_one_who_lies_still_is_kept(predictor, data):
    for name, first, last in (("lying_real", 0, 4.9), ("fall_then_still", 10, 27.9)):
        *_, subject = predictor.timeline(data / "faults" / f"{name}.mp4", subjects=True).subjects
        assert subject.boxes[0][0] <= first
        assert subject.boxes[-1][0] >= last
        assert subject.boxes[-1][1:] == pytest.approx([0.33, 0, 0.52, 0.7], abs=0.1)


def test_a_crowd_is_counted_and_walks(predictor, data):
    with open_video(data / "crowd" / "campus.avi") as video:
        frames = [frame.rgb() for frame in video.at_ticks(range(570, 615))]
    found = predictor.timeline(frames, frame_rate=15, subjects=True)
    # Three people cross the picture in these seconds, and a fourth is leaving it.
    assert sum(subject.boxes[-1][0] - subject.boxes[0][0] > 2 for subject in found.subjects) == 3
    assert predictor.timeline(frames[:8], frame_rate=15, subjects="dog").subjects == []


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_the_detector_gives_the_same_box_however_a_patch_is_turned(weizmann_model, data, turns):
    with open_video(data / "faults" / "jack_640.mp4") as video:
        upright = next(video.frames()).rgb()
    marks = np.zeros(upright.shape[:2], bool)
    marks[210:290, 465:495] = True
    rows, columns = np.nonzero(np.rot90(marks, -turns))
    expected = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    with open_video([np.rot90(upright, -turns).copy()] * 2) as video:
        patch = Patch(expected + np.array([-30.0, -40, 70, 50]), 1.5, turns)
        [box], _ = Detector(weizmann_model, "person", Settings())(next(video.frames()), [patch])
    assert box == pytest.approx(expected, abs=14)


def test_show_draws_each_subject_and_a_lane_for_it(kinesight, weizmann_model, pair, tmp_path):
    kinesight("show", pair, "--model", weizmann_model, "--subjects", cwd=tmp_path)
    with open_video(tmp_path / "bend_and_walk-timeline.mp4") as video:
        assert video.seconds == pytest.approx(2.44, abs=0.1)
        picture = next(video.at_ticks([18])).rgb().astype(int)
    is_blue, is_orange = (
        np.abs(picture - colour).max(axis=2) < 40 for colour in ((86, 180, 233), (255, 176, 0))
    )
    assert is_blue[:256, :320].sum() > 200 > 20 > is_blue[:256, 320:].sum()
    assert is_orange[:256, 320:].sum() > 200 > 20 > is_orange[:256, :320].sum()
    assert min(is_blue[256:].mean(axis=1).max(), is_orange[256:].mean(axis=1).max()) > 0.7


def test_http_gives_what_python_gives_at_once_and_as_a_job(predictor, pair, tmp_path):
    expected = predictor.timeline(pair, subjects=True, zones=HALVES).as_json()
    expected["segments"] = [each | {"zones": [*each["zones"]]} for each in expected["segments"]]
    server = local_server(
        tmp_path, "serve", "--model", predictor.folder, preset="fast", threads=1
    ).ready()
    try:
        client, asked = Client(server.url), {"timeline": True, "subjects": True, "zones": HALVES}
        answers = [client.predict(pair, **asked)]
        answers.append(client.predictions(client.upload(pair)["id"], as_job=True, **asked))
    finally:
        server.kill()
    assert len(expected["segments"]) == 2
    assert [{key: answer[key] for key in expected} for answer in answers] == [expected] * 2


def test_a_model_with_no_detector_borrows_the_workers(weizmann_model, pair, tmp_path):
    ignore = shutil.ignore_patterns("subject-detector.onnx")
    shutil.copytree(weizmann_model, tmp_path / "old", ignore=ignore)
    assert len(Predictor.load(tmp_path / "old").timeline(pair, subjects=True).subjects) == 2


def test_small_actions_are_told_from_large_ones(data):
    def examples(paths):
        return [Example(Clip(""), path.name, path=path) for path in paths]

    assert action_is_small(examples(data / "faults" / f"{n}.mp4" for n in SMALL), Settings())
    assert not action_is_small(examples(sorted(data.glob("room/*.mp4"))[:3]), Settings())


def test_one_who_bends_and_straightens_beside_others_is_kept(predictor, data):
    def frames_of(action, name):
        with open_video(data / "weizmann" / action / f"{name}_{action}.avi") as video:
            return [frame.rgb() for frame in video.at_ticks(range(60))]

    frames = np.concatenate([frames_of("bend", "ira"), frames_of("jack", "moshe")], axis=2)
    found = predictor.timeline(frames, frame_rate=15, subjects=True)
    assert [subject.boxes[-1][0] > 3.8 for subject in found.subjects] == [True, True]
