"""The `familiarity` of real models, through the graphs that `predict` runs."""

import json

import pytest

from kinesight import Predictor
from kinesight.inference import model_card
from kinesight.inference.runtime import Graph
from kinesight.settings import Settings
from kinesight.video import open_video
from kinesight_worker.zero_shot import zero_shot_model

SUTURING = "suturing/Suturing_B001_capture1.avi"


def unknown_clips(folder, data, names):
    """Those of the videos whose first three seconds the model calls unknown."""
    predictor = Predictor.load(folder)

    def end(name):
        with open_video(data / name) as video:
            return min(3, video.seconds)

    return {name for name in names if predictor.predict(data / name, end=end(name)).unknown}


def test_a_trained_model_knows_its_actions_and_nothing_else(weizmann_model, data):
    empty = {f"faults/{name}.mp4" for name in ("curtain", "pan_empty", "clock_millis")}
    taught = {"faults/walk_grey_control.mp4", "faults/bend_and_walk.mp4"}
    assert unknown_clips(weizmann_model, data, {SUTURING} | empty | taught) == {SUTURING} | empty
    metrics = json.loads((weizmann_model / model_card.METRICS_FILE).read_text())
    assert metrics["unknown_test_share"] <= 0.05
    assert "familiarity" in Graph(weizmann_model / model_card.EXACT_FILE).outputs


@pytest.mark.slow
def test_zero_shot_labels_do_not_fit_a_curtain_or_surgery(data):
    folder = zero_shot_model(["falling down", "walking"], Settings(), background=" walking")
    card = model_card.read_card(folder)
    assert (card.classes, card.background) == (("falling down", "walking"), "walking")
    others = {SUTURING, "faults/curtain.mp4"}
    assert unknown_clips(folder, data, others | {"weizmann/walk/daria_walk.avi"}) == others


@pytest.mark.slow
def test_a_zero_shot_background_joins_the_labels_in_a_model_of_its_own():
    plain = zero_shot_model(["falling down", "walking"], Settings())
    card = model_card.read_card(zero_shot_model(["falling down"], Settings(), background="walking"))
    assert (card.classes, card.background) == (("falling down", "walking"), "walking")
    assert model_card.read_card(plain).background is None
