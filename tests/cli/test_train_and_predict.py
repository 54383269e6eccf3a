import csv
import json
import shutil
import subprocess
import sys

import pytest

from kinesight import Predictor
from kinesight.errors import FormatError


@pytest.fixture(scope="module")
def rows(data):
    with (data / "weizmann" / "split.csv").open() as file:
        return [row | {"path": data / "weizmann" / row["path"]} for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def metrics(weizmann_model):
    return json.loads((weizmann_model / "metrics.json").read_text())


def label_file(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_people_never_trained_on_are_recognised(metrics):
    test = metrics["test"]
    assert test["rgb_only"]["clips"] == 30
    assert test["rgb_only"]["accuracy"] >= max(0.9, test["probe"]["accuracy"] + 0.06)
    assert test["exact"]["accuracy"] >= 0.85
    # A stream that had learned nothing would have a cosine of 0 with its teacher.
    assert metrics["details"]["rgb_only"]["hallucination"]["hallucinated_idt"] > 0.25


def test_predict_gives_the_labels_that_training_scored(kinesight, weizmann_model, rows, metrics):
    tested = [row for row in rows if row["split"] == "test"]
    paths = [row["path"] for row in tested]
    answers = kinesight("predict", *paths, "--model", weizmann_model, "--json").lines
    assert [answer["video"] for answer in answers] == list(map(str, paths))
    named = [answer["predictions"][0]["label"] for answer in answers]
    for label, figures in metrics["test"]["rgb_only"]["per_class"].items():
        hits = sum(name == row["label"] == label for name, row in zip(named, tested, strict=True))
        assert hits / figures["clips"] == figures["recall"]
        assert figures["precision"] == (hits / named.count(label) if label in named else None)
    alone = Predictor.load(weizmann_model).predict(paths[7])
    assert [vars(each) for each in alone] == answers[7]["predictions"]


def test_evaluate_repeats_the_figures_of_training(kinesight, weizmann_model, data, metrics):
    labels = data / "weizmann" / "split.csv"
    [found] = kinesight("evaluate", labels, "--model", weizmann_model, "--exact", "--json").lines
    for mode in ("rgb_only", "exact"):
        assert found["test"][mode]["per_class"] == metrics["test"][mode]["per_class"]


def test_the_model_follows_the_seed_and_owes_nothing_to_test_clips(
    kinesight, weizmann_model, rows, tmp_path
):
    some = [row for row in rows if row["label"] in ("bend", "jack")]
    other = {"bend": "jack", "jack": "bend"}
    swapped = [r | {"label": other[r["label"]]} if r["split"] == "test" else r for r in some]
    results = [
        kinesight(
            "train",
            label_file(tmp_path / "labels.csv", each),
            "--out",
            tmp_path / "model",
            "--json",
        ).lines[0]
        for each in (some, swapped[::-1])
    ]
    assert results[0]["model"] == results[1]["model"]
    assert [result["test"]["rgb_only"]["accuracy"] for result in results] == [1, 0]


def test_class_folders_train_and_a_broken_clip_is_named_and_left_out(
    kinesight, weizmann_model, data, tmp_path
):
    for label in ("run", "wave2"):
        shutil.copytree(data / "weizmann" / label, tmp_path / "clips" / label)
        (tmp_path / "clips" / label).chmod(0o755)
    (tmp_path / "clips" / "run" / "broken.mp4").write_text("not a video")
    done = kinesight(
        "train", tmp_path / "clips", "--out", tmp_path / "model", "--alpha", 0, "--json", status=1
    )
    assert "broken.mp4" in done.stderr
    [result] = done.lines
    assert result["left_out"] == 1
    assert result["clips"]["labelled"] + result["clips"]["test"] == 18
    assert not any("hallucinated" in name for name in result["details"]["rgb_only"]["weights"])
    assert (tmp_path / "model" / "groups.csv").exists()
    wave = data / "weizmann" / "wave2" / "daria_wave2.avi"
    assert Predictor.load(tmp_path / "model").predict(wave)[0].label == "wave2"


def test_hopeless_data_is_refused_before_any_extraction(kinesight, rows, tmp_path):
    one_class = label_file(tmp_path / "one.csv", [row for row in rows if row["label"] == "run"])
    for source, cause in ((one_class, "run"), (tmp_path / "absent", "absent")):
        done = kinesight(
            "train", source, "--out", tmp_path / "m", "--json", status=1, store_url=tmp_path / "s"
        )
        assert cause in done.lines[0]["error"]["message"]
    assert not (tmp_path / "s" / "features").exists()


def test_with_no_model_predict_knows_kinetics_and_takes_labels(kinesight, data):
    clip = sorted(data.glob("hmdb10/dribble/*"))[0]
    [answer] = kinesight("predict", clip, "--json").lines
    assert "basketball" in answer["predictions"][0]["label"]
    [answer] = kinesight(
        "predict", clip, "--labels", "cooking, basketball,swimming", "--json"
    ).lines
    assert answer["predictions"][0]["label"] == "basketball"
    assert sum(each["score"] for each in answer["predictions"]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["predict", "a.mp4", "--model", "m", "--labels", "a,b"], {}, "--model"),
        (["predict", "a.mp4", "--labels", "one"], {}, "two labels"),
        (["predict", "a.mp4", "--labels", ",".join(map(str, range(5000)))], {}, "limit of 4,096"),
        (["predict", "camera:absent", "--format", "csv"], {}, "--format"),
        (["predict", "a.mp4", "--colour"], {}, "--colour"),
        (["predict", "a.mp4"], {"threads": "many"}, "KINESIGHT_THREADS"),
    ],
)
def test_wrong_usage_is_json_too(kinesight, arguments, settings, cause):
    [answer] = kinesight(*arguments, "--json", status=2, **settings).lines
    assert cause in answer["error"]["message"]


def test_predicting_imports_no_torch(weizmann_model, rows):
    script = (
        "import sys, kinesight; kinesight.Predictor.load(sys.argv[1]).predict(sys.argv[2]);"
        "sys.exit(bool({'torch', 'scipy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.call([sys.executable, "-c", script, weizmann_model, rows[0]["path"]]) == 0


def test_a_newer_or_damaged_model_is_refused_by_name(weizmann_model, tmp_path):
    card = json.loads((weizmann_model / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(card | {"format_version": 99}))
    with pytest.raises(FormatError, match="format 99"):
        Predictor.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(card))
    (tmp_path / "backbone.onnx").write_bytes(b"cut short")
    with pytest.raises(FormatError, match=r"backbone\.onnx"):
        Predictor.load(tmp_path)
