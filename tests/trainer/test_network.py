"""The default network on made-up features, in which only one block tells the classes apart."""

import numpy as np
import pytest
import torch

from kinesight.inference.glances import Glances
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.early_exit import sure_leads
from kinesight_trainer.heads.interface import TrainingData
from kinesight_trainer.heads.ridge_network import fit_networks

WIDTH = 32


def noise(random, count):
    shapes = {"frames": (5,), "layers": (5,), "gist": (), "texture": (), "motion": ()}
    inputs = {name: random.normal(size=(count, *shape, WIDTH)) for name, shape in shapes.items()}
    return inputs | {"mirrored_motion": random.normal(size=(count, WIDTH))}


def fitted_head(inputs, classes, trained):
    folds = np.arange(trained) // 2 % 10
    labels = Labels(Task("single", ("a", "b")), np.eye(2, dtype=bool)[classes[:trained]], folds)
    known = {name: array[:trained] for name, array in inputs.items()}
    return fit_networks(TrainingData(known, {}, {}, folds, labels), alpha=0)[0].head


def held_out_accuracy(inputs, classes, trained):
    head = fitted_head(inputs, classes, trained)
    unseen = {name: torch.tensor(array[trained:]).float() for name, array in inputs.items()}
    return np.mean(head(unseen)["scores"].argmax(dim=1).numpy() == classes[trained:])


@pytest.mark.parametrize("seed", range(3))
def test_left_and_right_can_be_the_classes(seed):
    random, classes = np.random.default_rng(seed), np.arange(240) % 2
    inputs, leftward = noise(random, 240), random.normal(size=WIDTH)
    inputs["motion"] += np.outer(2 * classes - 1, leftward)
    inputs["mirrored_motion"] -= np.outer(2 * classes - 1, leftward)
    assert held_out_accuracy(inputs, classes, trained=40) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_with_three_clips_a_class_their_shared_scene_does_not_outweigh_the_action(seed):
    random, classes = np.random.default_rng(seed), np.arange(206) % 2
    inputs, action, scene = noise(random, 206), *random.normal(size=(2, WIDTH))
    # Each class was filmed in its own room, and is met again in either.
    rooms = np.concatenate([classes[:6], random.integers(2, size=200)])
    for name in ("frames", "layers"):
        inputs[name] += 0.4 * np.outer(2 * classes - 1, action)[:, None]
    for name in ("gist", "texture"):
        inputs[name] += 2 * np.outer(2 * rooms - 1, scene)
    assert held_out_accuracy(inputs, classes, trained=6) > 0.75


@pytest.mark.parametrize(("showing", "frames_needed"), [(slice(None), (1, 1.2)), (4, (3, 5))])
def test_a_model_stops_early_only_where_that_costs_nothing(showing, frames_needed):
    """The action shows in every frame, or only in one that is looked at third."""
    random, classes = np.random.default_rng(0), np.arange(160) % 2
    inputs, action = noise(random, 160), random.normal(size=WIDTH)
    for name in ("frames", "layers"):
        inputs[name].swapaxes(0, 1)[showing] += 2 * np.outer(2 * classes - 1, action)
    head, by_frame = fitted_head(inputs, classes, 60), {"frames", "layers"}
    leads = sure_leads(head, {name: rows[:60] for name, rows in inputs.items()}, by_frame)
    asked, right = [], []

    def judge(seen):
        return {"scores": head({n: torch.tensor(x).float() for n, x in seen.items()})["scores"][0]}

    for clip in range(60, 160):

        def encode(numbers, clip=clip):
            asked.extend(numbers)
            return {name: inputs[name][clip, numbers] for name in by_frame}

        glances = Glances({name: rows[[clip]] for name, rows in inputs.items()}, 5, encode)
        right.append(glances.judged(judge, leads)["scores"].argmax() == classes[clip])
    assert np.mean(right) > 0.97
    assert frames_needed[0] <= len(asked) / 100 <= frames_needed[1]
