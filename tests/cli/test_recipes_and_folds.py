import csv
import json
import statistics
from dataclasses import replace

import cv2
import numpy as np
import pytest

from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18
from kinesight.specs.teachers import ATTENTION, MOTION_SALIENCY, TRAJECTORIES
from kinesight_trainer.ablation import tables
from kinesight_trainer.recipe import Recipe
from kinesight_workflows.cross_validation import fold_datasets
from kinesight_workflows.dataset import read_dataset
from kinesight_workflows.experiments import ablate
from kinesight_workflows.progress import ignore_progress

PEOPLE, ACTIONS = ("daria", "denis", "eli", "ido"), ("bend", "jack", "walk")
OWN_FEATURES = """
teachers = [{ name = "motion_saliency" }]
backbone = { name = "files", folder = "features", width = 6, frames = 4 }
network = { name = "pyramid" }
"""


@pytest.fixture
def labels(data, tmp_path):
    """Twelve clips, and features for them that differ only in when each class lights up."""
    (tmp_path / "features").mkdir()
    random, rows = np.random.default_rng(0), ["path,label,group"]
    for person in PEOPLE:
        for number, action in enumerate(ACTIONS):
            rows.append(f"{data}/weizmann/{action}/{person}_{action}.avi,{action},{person}")
            features = random.normal(1, 0.1, (12, 6))
            features[4 * number : 4 * number + 4, 0] += 3
            np.save(tmp_path / "features" / f"{person}_{action}.npy", features)
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    return tmp_path / "labels.csv"


def test_folds_of_a_pyramid_on_own_features_fused_with_flow(kinesight, data, labels, tmp_path):
    repository, revision = RESNET18.weights.repository, RESNET18.weights.revision
    (tmp_path / "r.toml").write_text(
        f'{OWN_FEATURES}[[fused]]\nname = "timm"\ninput = "flow"\nframes = 3\nsize_wh = [96, 96]\n'
        f'weights = {{ repository = "{repository}", revision = "{revision}" }}'
    )
    out = tmp_path / "folds"
    [summary] = kinesight(
        "train", labels, "--recipe", tmp_path / "r.toml", "--folds", 2, "--out", out, "--json"
    ).lines
    assert summary == json.loads((out / "summary.json").read_text())
    assert min(summary["test"][mode]["accuracy"] for mode in ("rgb_only", "exact")) > 0.9
    details = json.loads((out / "fold-1" / "metrics.json").read_text())["details"]
    assert list(details["exact"]["fusion"]) == ["network", "fused_1", "sdf_motion", "all"]
    probes = [run["probe"]["accuracy"] for run in summary["runs"].values()]
    assert summary["test"]["probe"]["accuracy"] == pytest.approx(statistics.mean(probes))
    assert summary["standard_deviation"]["probe"]["accuracy"] == pytest.approx(
        statistics.stdev(probes)
    )
    tested = []
    for file in out.glob("fold-*/clips.csv"):
        rows = csv.DictReader(file.read_text("utf-8-sig").splitlines())
        tested += {row["group"] for row in rows if row["split"] == "test"}
    assert sorted(tested) == sorted(PEOPLE)

    known, unknown = (data / "weizmann" / "jack" / f"{name}_jack.avi" for name in ("eli", "ira"))
    lines = kinesight(
        "predict", unknown, known, "--model", out / "fold-1", "--json", status=1
    ).lines
    assert "ira_jack.npy does not exist" in lines[0]["error"]["message"]
    assert lines[1]["predictions"][0]["label"] == "jack"


def test_folds_keep_a_scene_together_though_its_clips_were_marked_test(
    data, weizmann_model, session_store
):
    settings = Settings(store_url=str(session_store))
    given = read_dataset(str(data / "weizmann" / "split.csv"), settings)
    marked = replace(given, examples=[replace(e, group=None) for e in given.examples])
    assert any(example.split == "test" for example in marked.examples)
    for _, fold in fold_datasets(marked, 2, Recipe(), settings, print):
        tested, trained = (
            {e.group for e in fold.examples if e.split == side} for side in ("test", "train")
        )
        assert None not in tested | trained
        assert not tested & trained


def test_the_mean_over_official_splits(kinesight, data, labels, tmp_path):
    (tmp_path / "lists").mkdir()
    for number, tested in ((1, PEOPLE[:1]), (2, PEOPLE[2:])):
        for action in ACTIONS:
            lines = [f"{person}_{action}.avi {1 + (person in tested)} \n" for person in PEOPLE]
            (tmp_path / "lists" / f"{action}_test_split{number}.txt").write_text("".join(lines))
    (tmp_path / "r.toml").write_text(OWN_FEATURES)
    options = "--videos", data / "weizmann", "--recipe", "r.toml", "--out", "out"
    done = kinesight("train", "lists", *options, "--splits", "1, 2", cwd=tmp_path)
    assert "Mean of 2 runs" in done.stdout
    runs = json.loads((tmp_path / "out" / "summary.json").read_text())["runs"]
    assert {name: run["rgb_only"]["clips"] for name, run in runs.items()} == {
        "split-1": 3,
        "split-2": 6,
    }


def test_ablate(kinesight, labels, tmp_path):
    (tmp_path / "r.toml").write_text(OWN_FEATURES)
    [result] = kinesight(
        "ablate", labels, "--recipe", "r.toml", "--folds", 2, "--json", cwd=tmp_path
    ).lines
    tables = result["tables"]
    pyramid = tables["Temporal pyramid"]
    assert (
        pyramid["level 1 (average)"]["mean"]
        < 0.7
        < 0.9
        < pyramid["3 levels, learned weights"]["mean"]
    )
    assert tables["Moments of sdf_motion (SVM)"]["mean"]["mean"] > 0.6
    assert list(tables["Streams added one by one"]) == ["HAF, on the backbone", "+ SDF"]
    for figure in (figure for table in tables.values() for figure in table.values()):
        assert figure["standard_deviation"] == pytest.approx(statistics.stdev(figure["folds"]))
    bars = (cv2.imread(tmp_path / "ablation.png") == (0xD9, 0xA7, 0x7D)).all(axis=2)
    assert bars.mean() > 0.05


def test_ablate_leaves_out_each_teacher_of_the_default_network(labels, session_store, monkeypatch):
    monkeypatch.setattr("kinesight_trainer.pathway.training._MOST_UPDATES", 20)
    monkeypatch.setattr(tables, "read_variants", lambda *arguments: {})
    monkeypatch.setattr(tables, "_paper_tables", lambda *arguments: {})
    recipe = Recipe(preset=Preset(teachers=(ATTENTION, MOTION_SALIENCY, TRAJECTORIES)))
    settings = Settings(store_url=str(session_store))
    ablation, _ = ablate(read_dataset(labels, settings), recipe, 2, settings, ignore_progress)
    served, exact = (
        ablation.tables[f"Teachers of {each}"] for each in ("the default network", "its exact mode")
    )
    without = [f"without {name}" for name in ("sdf_attention", "sdf_motion", "idt", "ODF and SDF")]
    assert [*served] == [*exact] == ["every teacher", *without, "no teacher (--alpha 0)"]
    assert min(figure.mean for figure in served.values()) > 0.6


@pytest.mark.parametrize("command", ["train", "extract", "show", "export", "ablate"])
def test_a_recipe_that_cannot_work_is_refused_before_any_extraction(
    command, kinesight, labels, tmp_path
):
    (tmp_path / "r.toml").write_text('network = { name = "pyramid", levels = 6 }')
    done = kinesight(
        command, labels, "--recipe", "r.toml", status=2, cwd=tmp_path, store_url=tmp_path / "store"
    )
    assert "needs 32 frames" in done.stderr
    assert not list(tmp_path.glob("store/features"))
