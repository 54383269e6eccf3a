import json
import re
import shlex

from kinesight_workflows.drawn_clips import draw_clip


def test_the_demo_learns_its_figures_and_names_an_unseen_one(kinesight, tmp_path):
    done = kinesight("demo", "--out", "my demo", cwd=tmp_path, store_url=tmp_path / "store")
    model = tmp_path / "my demo/model"
    metrics = json.loads((model / "metrics.json").read_text())
    assert metrics["test"]["rgb_only"]["accuracy"] >= 0.75
    assert re.search(r'shows "jump". It says:\n +[\d.]+% +jump\n', done.stdout)
    assert "my demo/model/report.html" in done.stdout
    assert "CPU-seconds for each second of video" in (model / "report.html").read_text(
        encoding="utf-8"
    )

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
