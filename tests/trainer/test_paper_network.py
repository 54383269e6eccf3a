from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kinesight.descriptors import count_sketch, sigme
from kinesight.inference.runtime import Graph
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.graphs import export_head
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import TrainingData
from kinesight_trainer.heads.paper.stream_weights import GoldenSearch, grouped, shares
from kinesight_trainer.heads.paper.training import fit_paper_network
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT
from kinesight_trainer.recipe import PaperNetwork

QUICK = PaperNetwork(sketch_size=32, epochs=8, equal_epochs=2, learning_rate=5e-3)
ACTIONS = ("cut bread", "cut cake", "eat bread", "eat cake")
STREAMS = ["odf_a", "odf_b", "sdf_a", "idt_fv1"]


def make_material(task="single", signal=0.6, labelled=160):
    """Four classes. Three teachers see the class and the frames, and `odf_noise` sees nothing."""
    random = np.random.default_rng(0)
    truth = np.eye(4, dtype=bool)[np.arange(160) % 4]
    frames = signal * (truth @ random.normal(size=(4, 20)))[:, None] + random.normal(
        size=(160, 4, 20)
    )
    seen = np.hstack([frames.mean(axis=1), 2 * truth])
    vectors = {name: seen @ random.normal(size=(24, 200)) for name in ("odf_a", "sdf_a", "idt_fv1")}
    vectors["odf_noise"] = random.normal(size=(160, 200))
    folds = np.where(np.arange(160) < 40, 0, NEVER_HELD_OUT)
    return TrainingData(
        {"frames": frames.astype(np.float16)},
        {},
        {name: count_sketch(sigme(each), 32).astype(np.float16) for name, each in vectors.items()},
        folds,
        Labels(Task(task, ACTIONS), truth[:labelled], folds[:labelled]),
    )


def accuracy(fitted, data):
    return data.labels.truth[np.arange(40), fitted.held_out[:40].argmax(axis=1)].mean()


def test_shares_by_hand():
    scores = {"odf_a": 0.8, "odf_b": 0.4, "odf": 0.6, "sdf_a": 0.1, "sdf": 0.1, "idt_fv1": 0.3}
    # At beta 2 the top group is 1, the floor of 0.1 and 0.25. It shares what HAF's quarter leaves.
    top = 0.75 / 1.35
    expected = {"odf_a": 0.8 * top, "odf_b": 0.2 * top, "sdf_a": 0.1 * top, "idt_fv1": 0.25 * top}
    assert shares(grouped(STREAMS, 3), scores, 2) == pytest.approx(expected | {"haf": 0.25})
    assert shares(grouped(STREAMS, 1), scores, 0) == pytest.approx(
        dict.fromkeys([*STREAMS, "haf"], 0.2)
    )


@given(st.floats(0, 50))
def test_the_golden_section_search_finds_a_peak(peak):
    search = GoldenSearch()
    assert search.beta == 0
    while not search.is_settled:
        search.step(lambda beta: -abs(beta - peak), epoch=0)
    assert search.beta == pytest.approx(peak, abs=0.05)


@pytest.mark.parametrize("groups", [1, 3])
def test_a_stream_of_noise_gets_the_lowest_weight(groups):
    data = make_material()
    fitted = fit_paper_network(data, QUICK.model_copy(update={"groups": groups}))
    weights, similarity = dict(fitted.details["weights"]), fitted.details["hallucination"]
    assert sum(weights.values()) == pytest.approx(1)
    assert weights.pop("odf_noise") < min(weights.values()) / 2
    assert similarity["hallucinated_odf_noise"] < 0.2 < 0.5 < similarity["hallucinated_odf_a"]
    assert [step["epoch"] for step in fitted.details["beta_search"]] == [3, 4, 5, 6, 7, 8]
    assert accuracy(fitted, data) > 0.85


@pytest.mark.parametrize(
    ("task", "pooling"), [("single", "max"), ("verb_noun", "average"), ("multi", "weighted")]
)
def test_each_task_and_pooling_learns_and_exports(task, pooling, tmp_path):
    data = make_material(task, labelled=120)
    fitted = fit_paper_network(data, QUICK.model_copy(update={"pooling": pooling}))
    assert accuracy(fitted, data) > 0.8
    export_head(fitted.head, data.inputs, tmp_path / "head.onnx")
    served = Graph(tmp_path / "head.onnx")(frames=data.inputs["frames"][5:6].astype(np.float32))
    expected = data.labels.task.probabilities(torch.tensor(fitted.held_out[5:6]))
    assert_allclose(served["scores"], expected, atol=1e-4)
    assert served["hallucinated_idt_fv1"].shape == (1, 32)


def test_exact_mode_uses_what_the_frames_lack():
    data = make_material(signal=0)
    assert accuracy(fit_paper_network(data, QUICK), data) < 0.5
    assert accuracy(fit_paper_network(data, QUICK, exact=True), data) > 0.8


def test_at_alpha_0_the_teachers_change_nothing():
    data = make_material()
    others = replace(data, vectors={name: -rows[::-1] for name, rows in data.vectors.items()})
    first, second = (fit_paper_network(each, QUICK, alpha=0) for each in (data, others))
    assert first.details["weights"] == {"haf": 1}
    assert_allclose(first.held_out, second.held_out, atol=1e-5)


def test_clips_in_which_a_teacher_saw_nothing_are_left_out_of_its_loss():
    data = make_material()
    blind = replace(data, vectors={"odf_a": np.zeros((160, 32), np.float16)})
    assert set(fit_paper_network(blind, QUICK).details["training_loss"]["streams"]) == {0}


def test_it_trains_with_no_validation_clips():
    data = make_material()
    labels = replace(data.labels, folds=np.full(160, NEVER_HELD_OUT))
    fitted = fit_paper_network(replace(data, labels=labels), QUICK)
    scores = fitted.head({"frames": torch.tensor(data.inputs["frames"]).float()})["scores"]
    assert labels.truth[np.arange(160), scores.argmax(dim=1)].mean() > 0.85
