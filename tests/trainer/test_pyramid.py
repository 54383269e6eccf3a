import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.fusion import fused
from kinesight_trainer.heads.interface import TrainingData
from kinesight_trainer.heads.pyramid import fit_pyramid, node_means
from kinesight_trainer.heads.svm import fit_svms, linear_kernel
from kinesight_trainer.recipe import PyramidNetwork

TASK = Task("single", ("forwards", "reversed"))


def data(frames, second):
    folds = np.arange(len(frames)) // 2 % 3
    labels = Labels(TASK, np.column_stack([~second, second]), folds)
    return TrainingData({"frames": frames.astype(np.float16)}, {}, {}, folds, labels)


def scores(fitted, **inputs):
    return fitted.head({k: torch.tensor(v).float() for k, v in inputs.items()})["scores"].numpy()


def clips_and_reversals(count, seed):
    """Each clip's features drift one way, and the next clip is the same played backwards."""
    random = np.random.default_rng(seed)
    drift = np.linspace(-1, 1, 32)[:, None] * np.sign(np.sin(np.arange(24) + 1))
    forwards = (
        random.normal(size=(count, 1, 24)) + 0.4 * drift + random.normal(size=(count, 32, 24))
    )
    both = np.stack([forwards, forwards[:, ::-1]], axis=1).reshape(-1, 32, 24)
    return both, np.arange(2 * count) % 2 == 1


def test_nodes_are_means_and_an_empty_one_takes_its_parent():
    whole, halves, quarters = node_means(3, 3)
    assert_allclose(whole, [[1 / 3] * 3], rtol=1e-6)
    assert_allclose(halves, [[1, 0, 0], [0, 0.5, 0.5]])
    assert_allclose(quarters, [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])


@given(st.integers(1, 64), st.integers(1, 6))
def test_every_level_covers_every_frame(frames, levels):
    for level, nodes in enumerate(node_means(frames, levels)):
        assert len(nodes) == 2**level
        assert_allclose(nodes.sum(axis=1), 1, rtol=1e-5)
        assert nodes.any(axis=0).all()


def test_svms_on_the_kernel_are_linear_svms():
    random = np.random.default_rng(0)
    rows, truth = random.normal(size=(40, 6)), random.random((40, 1)) < 0.5
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())
    duals, bias = fit_svms(linear_kernel(3 * rows + 1), truth)
    expected = SVC(kernel="linear").fit(rows, truth[:, 0]).decision_function(rows)
    assert_allclose((rows @ rows.T @ duals + bias)[:, 0], expected, atol=0.01)


@pytest.mark.parametrize(
    "choices",
    [
        PyramidNetwork(levels=6),
        PyramidNetwork(levels=2, nodes="last_level"),
        PyramidNetwork(nodes="spectrogram"),
    ],
    ids=lambda choices: choices.nodes,
)
def test_a_pyramid_tells_a_clip_from_its_reversal(choices):
    fitted = fit_pyramid(data(*clips_and_reversals(40, 0)), choices)
    frames, is_reversed = clips_and_reversals(50, 1)
    assert (scores(fitted, frames=frames).argmax(axis=1) == is_reversed).mean() > 0.95


def test_average_pooling_cannot():
    fitted = fit_pyramid(data(*clips_and_reversals(40, 0)), PyramidNetwork(levels=1))
    found = scores(fitted, frames=clips_and_reversals(50, 1)[0])
    assert_allclose(found[::2], found[1::2], atol=1e-4)


def test_the_node_that_tells_the_classes_apart_gets_the_most_weight():
    frames, second = np.random.default_rng(0).normal(size=(90, 8, 16)), np.arange(90) % 2 == 1
    frames[second, 4:6, :4] += 2
    levels = fit_pyramid(data(frames, second), PyramidNetwork()).details["node_weights"]
    weights = np.concatenate(levels)
    assert [len(level) for level in levels] == [1, 2, 4]
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert levels[2][2] == weights.max() > 0.5


def test_late_fusion_is_the_mean_of_the_streams_and_gains_from_a_good_one():
    random = np.random.default_rng(0)
    second = np.arange(120) % 2 == 1
    frames, pose = random.normal(size=(120, 4, 8)), random.normal(size=(120, 10))
    pose[second, :5] += 3
    known = data(frames[:60], second[:60])
    alone = fit_pyramid(known, PyramidNetwork())
    both = fused(alone, {"pose": pose[:60]}, known)
    together, apart = (
        scores(both, frames=frames[60:], pose=pose[60:]),
        scores(alone, frames=frames[60:]),
    )
    of_pose = 2 * together - apart
    assert ((of_pose > 0) & (of_pose < 1)).all()
    assert (together.argmax(axis=1) == second[60:]).mean() > 0.9
    assert (apart.argmax(axis=1) == second[60:]).mean() < 0.7
    assert both.details["fusion"]["pose"] > both.details["fusion"]["network"]
