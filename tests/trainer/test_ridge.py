import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads import ridge
from kinesight_trainer.heads.classifier import Labels, fit_classifier
from kinesight_trainer.heads.ridge import (
    NEVER_HELD_OUT,
    Standardised,
    fit_ridge,
    held_out_predictions,
)


def apply(linear, blocks):
    return linear.bias + sum(blocks[name] @ weights for name, weights in linear.weights.items())


def clusters(sizes, seed, noise=1.0, width=40):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(0).normal(size=(len(sizes), width)) / 2
    rows = centres[classes] + noise * np.random.default_rng(seed).normal(size=(len(classes), width))
    return rows.astype(np.float32), classes


def labels_for(classes):
    task = Task("single", tuple("abcdef"[: classes.max() + 1]))
    return Labels(task, np.eye(classes.max() + 1, dtype=bool)[classes], np.arange(len(classes)) % 5)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_held_out_predictions_equal_refitting_without_each_fold(seed, fold_count):
    random = np.random.default_rng(seed)
    rows, targets = random.normal(size=(20, 6)), random.normal(size=(20, 2))
    weights, folds = random.uniform(0.5, 2, 20), random.integers(-1, fold_count, 20)
    tensors = map(torch.tensor, (rows @ rows.T, targets, weights))
    found = held_out_predictions(*tensors, folds).numpy()
    with_constant = np.column_stack([rows, np.ones(20)])
    for fold in set(folds) - {NEVER_HELD_OUT}:
        rest = folds != fold
        model = Ridge(fit_intercept=False).fit(with_constant[rest], targets[rest], weights[rest])
        np.testing.assert_allclose(found[~rest], model.predict(with_constant[~rest]), atol=1e-8)


@pytest.mark.parametrize("clips_per_shard", [4000, 200])
def test_a_linear_law_is_recovered_whole_or_in_shards(monkeypatch, clips_per_shard):
    monkeypatch.setattr(ridge, "_CLIPS_PER_SHARD", clips_per_shard)
    random = np.random.default_rng(0)
    near, far = random.normal(size=(600, 3)), random.normal(50, 10, size=(600, 2))
    targets = near @ [[1], [2], [3]] + far @ [[0.1], [-0.1]] + 7
    linear, held_out = fit_ridge(
        {"near": Standardised(near), "far": Standardised(far)},
        {"near": 5, "far": 5},
        targets.astype(np.float32),
        np.ones(600, np.float32),
        np.arange(600) % 4,
    )
    np.testing.assert_allclose(linear.weights["near"].ravel(), [1, 2, 3], atol=0.02)
    np.testing.assert_allclose(apply(linear, {"near": near, "far": far}), targets, atol=0.1)
    np.testing.assert_allclose(held_out, targets, atol=0.1)


def test_a_block_of_noise_loses_its_weight():
    signal, classes = clusters([60, 60, 60], seed=1, noise=1.5)
    noise = np.random.default_rng(2).normal(size=(180, 20)).astype(np.float32)
    blocks = {"signal": signal, "noise": noise}
    weights = fit_classifier(
        blocks, {"signal": 1.0, "noise": 1.0}, labels_for(classes)
    ).block_weights
    assert weights["noise"] < weights["signal"] / 3


def test_scores_are_as_sure_as_they_are_right():
    rows, classes = clusters([150] * 3, seed=1, noise=2.5)
    linear = fit_classifier({"x": rows}, {"x": 1.0}, labels_for(classes)).linear
    new, truth = clusters([1000] * 3, seed=2, noise=2.5)
    scores = torch.tensor(apply(linear, {"x": new})).softmax(dim=1).numpy()
    accuracy = (scores.argmax(axis=1) == truth).mean()
    assert 0.5 < accuracy < 0.9
    assert scores.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_classes_of_40_5_and_3_clips_all_get_predicted():
    rows, classes = clusters([40, 5, 3], seed=1)
    linear = fit_classifier({"x": rows}, {"x": 1.0}, labels_for(classes)).linear
    new, truth = clusters([200] * 3, seed=2)
    guesses = apply(linear, {"x": new}).argmax(axis=1)
    assert min((guesses[truth == each] == each).mean() for each in range(3)) > 0.5


@pytest.mark.parametrize(
    ("unlabelled", "least_gain"),
    [([80] * 4, 0.05), ([260, 30, 20, 10], 0.0)],
    ids=["even", "skewed"],
)
def test_unlabelled_clips_help(unlabelled, least_gain):
    shape = {"noise": 2.6, "width": 200}
    rows, classes = clusters([5] * 4, seed=1, **shape)
    others, _ = clusters(unlabelled, seed=2, **shape)
    new, truth = clusters([3 * count for count in unlabelled], seed=3, **shape)

    def accuracy(block):
        linear = fit_classifier({"x": block}, {"x": 1.0}, labels_for(classes)).linear
        return (apply(linear, {"x": new}).argmax(axis=1) == truth).mean()

    assert accuracy(np.concatenate([rows, others])) > accuracy(rows) + least_gain
