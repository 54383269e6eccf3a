import json
import re
import shlex

from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_cli import costs
from kinesight_cli.demo import draw_clip
from kinesight_workflows.dataset import Dataset, read_dataset


def test_the_demo_learns_its_figures_and_names_an_unseen_one(kinesight, tmp_path):
    done = kinesight("demo", "--out", "my demo", cwd=tmp_path)
    model = tmp_path / "my demo/model"
    metrics = json.loads((model / "metrics.json").read_text())
    assert metrics["test"]["rgb_only"]["accuracy"] >= 0.75
    assert re.search(r'shows "jump". It says:\n +[\d.]+% +jump\n', done.stdout)
    assert "my demo/model/report.html" in done.stdout
    assert "Cost of a clip" in (model / "report.html").read_text(encoding="utf-8")

    suggested = shlex.split(re.search("kinesight (predict .*)", done.stdout)[1])
    [answer] = kinesight(*suggested, "--json", cwd=tmp_path).lines
    assert answer["predictions"][0]["label"] == "jump"


def test_the_demo_leaves_other_peoples_files_alone(kinesight, tmp_path):
    (tmp_path / "clips").mkdir()
    assert "clips is not the demo's" in kinesight("demo", "--out", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["clips"]


def test_drawing_is_seeded(tmp_path):
    for name, number in (("a", 1), ("b", 1), ("c", 2)):
        draw_clip(tmp_path / name, "wave", number, seconds=0.3)
    first, again, other = ((tmp_path / name).read_bytes() for name in "abc")
    assert first == again != other


def test_costs_are_measured_without_touching_the_store(
    weizmann_model, data, copy_features, tmp_path, monkeypatch, capsys
):
    store = tmp_path / "store"
    for video in (data / "weizmann/walk").iterdir():
        copy_features(video, store)
    settings = Settings(store_url=str(store))
    features = Features(Store(store), Preset())
    walks = read_dataset(str(data / "weizmann/walk"), settings)
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    monkeypatch.setattr(costs, "_TEACHERS_LIMIT_SECONDS", 600)
    measured = costs.seconds_per_clip(weizmann_model, walks, features, settings)
    assert 1 < measured["clip"] < 5
    assert min(measured["probe"], measured["rgb_only"], measured["exact"]) > 0
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before

    moved = Dataset(walks.examples, dict.fromkeys(walks.paths, tmp_path / "gone.avi"))
    assert costs.seconds_per_clip(weizmann_model, moved, features, settings) == {}
    assert "gone.avi" in capsys.readouterr().err
