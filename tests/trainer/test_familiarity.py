"""Familiarity on made-up features, in which a scene, an action and noise add up."""

import numpy as np
import pytest
import torch

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads import familiarity
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.familiarity import Familiarity, lower_bound
from kinesight_trainer.heads.interface import TrainingData

WIDTH = 400
LOOKS, MOVES = np.random.default_rng(0).normal(size=(2, 12, WIDTH))
HOME, AWAY, STILL = 10, 11, 10


def clips(actions, *, scene=HOME, moves=None, noise=0.5, seed=1):
    random, actions = np.random.default_rng(seed), np.asarray(actions)
    moves = MOVES[actions] if moves is None else np.broadcast_to(moves, (len(actions), WIDTH))
    frames = LOOKS[actions] + LOOKS[scene] + noise * random.normal(size=(len(actions), WIDTH))
    motion = moves + noise * random.normal(size=moves.shape)
    lengths = np.linalg.norm(motion, axis=1) * np.linalg.norm(MOVES[STILL])
    return {
        "frames": frames[:, None],
        "motion": motion,
        "mirrored_motion": motion,
        "stillness": motion @ MOVES[STILL] / lengths,
    }


def fitted(inputs, truth, folds=None, task="single"):
    folds = np.arange(len(truth)) % 5 if folds is None else folds
    labels = Labels(Task(task, tuple(map(str, range(truth.shape[1])))), truth, folds)
    return Familiarity(TrainingData(inputs, {}, {}, folds, labels))


def unknown_share(model, inputs):
    return np.mean(model({k: torch.tensor(a).float() for k, a in inputs.items()}).numpy() < 0)


def one_hot(actions):
    return np.eye(max(actions) + 1, dtype=bool)[actions]


@pytest.mark.parametrize("folds", [None, np.zeros(10, int)], ids=["five groups", "one group"])
def test_a_new_scene_is_known_and_new_motion_in_the_old_scene_is_not(folds):
    actions = np.arange(10) % 2
    model = fitted(clips(actions), one_hot(actions), folds)
    assert unknown_share(model, clips(actions, scene=AWAY, seed=2)) == 0
    assert unknown_share(model, clips(actions, moves=MOVES[5], seed=2)) == 1


def test_where_clips_vary_widely_the_threshold_follows_them():
    actions = np.arange(400) % 4
    model = fitted(clips(actions, noise=3), one_hot(actions))
    assert unknown_share(model, clips(actions, noise=3, seed=2)) < 0.05
    assert unknown_share(model, clips(actions + 4, scene=AWAY, noise=3, seed=2)) > 0.9


def test_stillness_is_unknown_unless_a_class_is_still():
    actions = np.arange(10) % 2
    slight = np.array([MOVES[0], MOVES[1] + 0.7 * MOVES[STILL]])[actions]
    lying = np.array([MOVES[0], MOVES[STILL]])[actions]
    frozen = clips([1] * 10, moves=MOVES[STILL], seed=2)
    assert unknown_share(fitted(clips(actions, moves=slight), one_hot(actions)), frozen) == 1
    assert unknown_share(fitted(clips(actions, moves=lying), one_hot(actions)), frozen) == 0


def test_features_that_are_all_positive_and_have_no_motion():
    def after_relu(inputs):
        return {"frames": np.maximum(inputs["frames"] + 2, 0)}

    actions = np.arange(10) % 2
    model = fitted(after_relu(clips(actions)), one_hot(actions))
    assert unknown_share(model, after_relu(clips(actions, seed=2))) == 0
    assert unknown_share(model, after_relu(clips(actions + 2, scene=AWAY))) == 1


def test_a_rare_label_keeps_its_exemplars_in_a_large_multi_label_set(monkeypatch):
    monkeypatch.setattr(familiarity, "_MOST_EXEMPLARS", 15)
    actions = np.array([0, 1] * 200 + [2] * 3)
    truth = one_hot(actions)
    truth[:50, :2] = True
    model = fitted(clips(actions), truth, task="multi")
    assert unknown_share(model, clips([2] * 10, seed=2)) == 0


@pytest.mark.parametrize("count", [6, 10, 100])
def test_the_lower_bound_is_undercut_as_often_as_asked(count):
    samples = np.random.default_rng(0).normal(size=(1000, count + 50))
    undercut = [row[count:] < lower_bound(row[:count], 0.03) for row in samples]
    assert np.mean(undercut) == pytest.approx(0.03, abs=0.007)
