"""The public Python names, and the whole loop, on drawn clips that any clone can make."""

import csv
import json
import subprocess
import sys

import av
import numpy as np
import pytest

import kinesight as api
from kinesight import Predictor
from kinesight.errors import UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video import open_video

from ..services.stack import local_server


@pytest.fixture(scope="module")
def predictor(drawn_model):
    return Predictor.load(drawn_model)


def frames_of(path):
    with open_video(path) as video:
        return np.stack([frame.rgb() for frame in video.frames()])


def lossless(path, frames, rate):
    with av.open(path, "w") as file:
        height, width = frames.shape[1:3]
        stream = file.add_stream("ffv1", rate, width=width, height=height, pix_fmt="bgr0")
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    return path


def test_the_model_learns_the_figures_and_lists_its_clips(drawn_model, drawn):
    test = json.loads((drawn_model / "metrics.json").read_text())["test"]
    assert test["rgb_only"]["accuracy"] >= max(0.9, test["probe"]["accuracy"])
    assert test["rgb_only"]["majority_accuracy"] == 0.25
    rows = csv.DictReader((drawn_model / "clips.csv").read_text("utf-8-sig").splitlines())
    splits = {(drawn_model / row["path"]).resolve(): row["split"] for row in rows}
    assert splits == {
        clip.resolve(): "test" if int(clip.stem[-1]) > 5 else "train" for clip in drawn.glob("*/*")
    }


def test_evaluate_gives_the_commands_object_and_the_figures_of_training(
    kinesight, drawn, drawn_model, tmp_path
):
    nothing_stored = Settings(store_url=str(tmp_path))
    result = api.evaluate(drawn / "labels.csv", model=drawn_model, settings=nothing_stored)
    [printed] = kinesight(
        "evaluate", drawn / "labels.csv", "--model", drawn_model, "--json", store_url=tmp_path
    ).lines
    assert result == printed
    trained = json.loads((drawn_model / "metrics.json").read_text())["test"]["rgb_only"]
    assert result["test"]["rgb_only"]["per_class"] == trained["per_class"]


@pytest.mark.parametrize("rate", [15, 25])
def test_frames_in_memory_are_a_lossless_file(predictor, drawn, tmp_path, rate):
    frames = frames_of(drawn / "wave" / "wave7.mp4")
    expected = predictor.predict(lossless(tmp_path / "a.nut", frames, rate))
    given = {} if rate == 25 else {"frame_rate": rate}
    assert expected[0].label == "wave"
    for form in (frames, list(frames), iter(frames)):
        assert predictor.predict(form, **given) == expected


@pytest.mark.parametrize("frames", [np.zeros((9, 32, 32, 3)), np.zeros((32, 32, 3), np.uint8), []])
def test_other_arrays_get_a_clear_error(predictor, frames):
    with pytest.raises(api.KinesightError):
        predictor.predict(frames)


def test_a_timeline_names_each_action_in_turn(predictor, drawn, tmp_path):
    squat, jump = (frames_of(drawn / action / f"{action}8.mp4") for action in ("squat", "jump"))
    frames = np.concatenate([squat, squat[::-1], jump, jump[::-1]])
    segments = predictor.timeline(lossless(tmp_path / "a.nut", frames, 15))
    assert segments == predictor.timeline(frames, frame_rate=15)
    at = [next(s.label for s in segments if s.start <= time < s.end) for time in (1.5, 5)]
    assert at == ["squat", "jump"]


def test_an_embedding_is_nearest_to_the_same_action(predictor, drawn):
    clips = sorted(drawn.glob("*/*[678].mp4"))
    vectors = np.array([predictor.embed(clip) for clip in clips])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    nearest = (vectors @ vectors.T - np.eye(len(clips))).argmax(axis=1)
    assert (
        sum(clips[at].parent == clip.parent for clip, at in zip(clips, nearest, strict=True)) >= 9
    )


def test_extract_gives_the_arrays_of_the_command(
    kinesight, drawn, drawn_model, session_store, tmp_path
):
    clip, settings = drawn / "walk" / "walk0.mp4", Settings(store_url=str(session_store))
    [line] = kinesight("extract", clip, "--out", tmp_path, "--json").lines
    np.testing.assert_equal(api.extract(str(clip), settings=settings), dict(np.load(line["file"])))
    with pytest.raises(VideoError, match=r"absent\.mp4"):
        api.extract(tmp_path / "absent.mp4", settings=settings)


def test_a_script_with_no_main_guard_trains_and_prints_nothing_itself(drawn, tiny_recipe, tmp_path):
    (tmp_path / "script.py").write_text(
        "import json, sys, kinesight\n"
        "from kinesight.settings import Settings\n"
        "print('started')\n"
        "done = kinesight.train(sys.argv[1], out='m', recipe=sys.argv[2], seed=3,\n"
        "                       settings=Settings(store_url='store'))\n"
        "assert done.metrics == json.load(open('m/metrics.json'))\n"
        "print(done.metrics['recipe']['seed'], *done.predictor.card.classes)\n"
    )
    command = [sys.executable, "script.py", drawn, tiny_recipe]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "started\n3 jump squat walk wave\n", done.stderr
    assert "Extracting" in done.stderr


def test_wrong_keywords_are_refused(drawn, tmp_path):
    with pytest.raises(TypeError, match="alpah"):
        api.train(drawn, out=tmp_path, alpah=0)
    with pytest.raises(UsageError, match="alpha"):
        api.train(drawn, out=tmp_path, alpha=-1)


def test_the_server_answers_as_python_does(predictor, drawn, drawn_model, tmp_path):
    clip = drawn / "jump" / "jump7.mp4"
    server = local_server(tmp_path, "serve", "--model", drawn_model)
    try:
        with api.Client(server.ready().url) as client:
            answer, timeline = client.predict(clip), client.predict(clip, timeline=True)
    finally:
        server.kill()
    assert answer["predictions"] == [vars(each) for each in predictor.predict(clip)]
    assert [segment["label"] for segment in timeline["segments"]] == ["jump"]
