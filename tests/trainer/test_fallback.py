import numpy as np
import pytest

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads import fitting
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.ridge_network import fit_probe
from kinesight_trainer.recipe import Recipe


@pytest.mark.parametrize(("mistakes", "falls_back"), [(1, False), (12, True)])
def test_the_probe_is_served_only_when_clearly_better(monkeypatch, mistakes, falls_back):
    classes, folds = np.arange(40) % 2, np.arange(40) // 2 % 4
    frames = np.random.default_rng(0).normal(size=(40, 1, 8)) + 5 * np.eye(8)[classes][:, None]
    labels = Labels(Task("single", ("a", "b")), np.eye(2, dtype=bool)[classes], folds)
    data = TrainingData({"frames": frames}, {}, {}, folds, labels)
    held_out = fit_probe(data).held_out
    held_out[:mistakes] *= -1
    rival = Fitted(head=None, held_out=held_out)
    monkeypatch.setattr(fitting, "fit_networks", lambda *_: (rival, None))
    models = fitting.fit_models(data, Recipe())
    assert models.fell_back_to_probe == falls_back
    assert models.by_name["rgb_only"].head is (models.by_name["probe"].head if falls_back else None)
