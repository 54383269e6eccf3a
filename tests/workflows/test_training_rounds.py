"""Training again and again: the test set, comparisons, and what lies in the model folder."""

import csv
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from functools import partial

import cv2
import numpy as np
import pytest

import kinesight as api
from kinesight import Predictor
from kinesight.clips import Clip
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue, DatasetConfig, LabelledClip, StoredVideo
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_trainer.evaluation.metrics import paired_difference
from kinesight_workflows.dataset import read_dataset

# Puts a new model into copies of a folder, and is stopped at its first rename or deletion, then
# at its second, and so on until it gets through.
INTERRUPTED = """
import itertools, os, shutil, sys
from pathlib import Path
from kinesight.inference.model_card import read_card
from kinesight_workflows.model_folder import replacing_model

old, new, how = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
steps = itertools.count(1)

def interrupt(event, _):
    if event in ("os.rename", "os.remove") and next(steps) == nth:
        if how == "kill":
            os._exit(9)
        raise KeyboardInterrupt

for nth in itertools.count(1):
    folder = shutil.copytree(old, old.with_name(f"model-{nth}"), copy_function=os.link)
    if not os.fork():
        try:
            with replacing_model(folder, read_card(new).preset, old.parent) as staging:
                shutil.copytree(new, staging, dirs_exist_ok=True, copy_function=os.link)
                sys.addaudithook(interrupt)
        except KeyboardInterrupt:
            os._exit(9)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return Settings(store_url=str(tmp_path_factory.mktemp("store")))


@pytest.fixture(scope="module")
def train(tiny_recipe, settings):
    return partial(api.train, recipe=tiny_recipe, settings=settings)


@pytest.fixture
def label_file(drawn, tmp_path):
    def write(count=6, name="labels.csv", cells=lambda action, number: action, header=""):
        rows = [
            f"{drawn}/{action}/{action}{number}.mp4,{cells(action, number)}"
            for action in ("jump", "walk")
            for number in range(count)
        ]
        (tmp_path / name).write_text("\n".join([f"path,label{header}", *rows]))
        return tmp_path / name

    return write


def clips_on(side, model):
    rows = csv.DictReader((model / "clips.csv").read_text("utf-8-sig").splitlines())
    return {row["path"].rpartition("/")[2] for row in rows if row["split"] == side}


def test_two_rounds_keep_their_test_clips_and_are_compared_on_unseen_ones(
    train, label_file, settings, kinesight, tmp_path
):
    old, new = tmp_path / "old", tmp_path / "new"
    first = train(label_file(6, "first.csv"), old)
    grown = label_file(9, "second.csv")
    second = train(grown, new)
    assert clips_on("test", old) <= clips_on("test", new)
    alone = api.evaluate(grown, model=new, settings=settings)
    assert alone["test"]["rgb_only"] == second.metrics["test"]["rgb_only"]

    both = api.evaluate(grown, model=[old, new], settings=settings)
    assert [each["model"] for each in both["models"]] == [
        t.metrics["model"] for t in (first, second)
    ]
    before, after = (each["test"]["rgb_only"] for each in both["models"])
    unseen = clips_on("test", new) - clips_on("train", old)
    assert len(clips_on("test", old)) <= before["clips"] == after["clips"] <= len(unseen)
    assert both["difference"]["accuracy"] == pytest.approx(after["accuracy"] - before["accuracy"])
    for flags in ([], ["--timeline"]):
        shown = kinesight("evaluate", grown, "--model", old, "--model", new, *flags).stdout
        assert "The 95% interval is" in shown
        assert "of the commonest answer" in shown


def test_a_new_copy_of_a_training_clip_is_not_scored(train, drawn, settings, tmp_path):
    for action in ("jump", "walk"):
        shutil.copytree(drawn / action, tmp_path / "clips" / action)
    tested = train(tmp_path / "clips", tmp_path / "model").metrics["clips"]["test"]
    [original] = drawn.glob(f"*/{min(clips_on('train', tmp_path / 'model'))}")
    copy = tmp_path / "clips" / original.parent.name / "another name.mp4"
    copy.write_bytes(original.read_bytes() + b"\0\0\0\x08free")
    found = api.evaluate(tmp_path / "clips", model=tmp_path / "model", settings=settings)
    assert (found["test"]["rgb_only"]["clips"], found["left_out"]) == (tested, 0)


def test_training_on_a_part_leaves_the_test_set_of_the_whole(train, label_file, tmp_path):
    whole, part = label_file(9, "whole.csv"), tmp_path / "part.csv"
    train(whole, tmp_path / "first")
    tested = clips_on("test", tmp_path / "first")
    rows = whole.read_text().splitlines()
    part.write_text("\n".join(row for row in rows if not any(name in row for name in tested)))
    train(part, tmp_path / "part")
    train(whole, tmp_path / "second")
    assert clips_on("test", tmp_path / "second") == tested


def test_the_interval_of_a_difference_is_agresti_and_mins():
    # By hand: (16 - 8) / 88, plus or minus 1.96 * sqrt(25 - 64 / 88) / 88.
    first = np.repeat([True, False, False, True], [53, 9, 16, 8])
    second = np.repeat([True, False, True, False], [53, 9, 16, 8])
    found = paired_difference(first, second)
    assert found["accuracy"] == pytest.approx(8 / 86)
    assert found["interval"] == pytest.approx([-0.019, 0.201], abs=1e-3)


def test_evaluate_counts_the_background_as_training_did(train, label_file, settings, tmp_path):
    file = label_file(cells=lambda action, number: f"{action},0,0.7", header=",start,end")
    trained = train(file, tmp_path / "model", background="idle").metrics["test"]["rgb_only"]
    assert trained["per_class"]["idle"]["clips"] > 0
    found = api.evaluate(file, model=tmp_path / "model", settings=settings)
    assert found["test"]["rgb_only"] == trained


def test_a_loaded_model_is_untouched_by_retraining(train, label_file, drawn, settings, tmp_path):
    loaded = train(label_file(), tmp_path / "model").predictor
    untouched = Predictor.load(shutil.copytree(tmp_path / "model", tmp_path / "copy"))
    train(label_file(cells=lambda action, _: action.replace("jump", "zumba")), tmp_path / "model")
    features = Features(Store(settings.store_url), loaded.card.preset)
    clip = Clip(video_id(drawn / "jump" / "jump0.mp4"))
    assert loaded.predict_exact(features, clip) == untouched.predict_exact(features, clip)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
def test_an_interruption_at_any_step_leaves_one_whole_model(
    train, label_file, drawn, tmp_path, how
):
    out, clip = tmp_path / "model", drawn / "jump" / "jump0.mp4"
    old = train(label_file(), out).predictor.predict(clip)
    (out / "notes.txt").write_text("mine")
    renamed = label_file(cells=lambda action, _: action.replace("jump", "zumba"))
    new = train(renamed, tmp_path / "new").predictor.predict(clip)
    subprocess.run([sys.executable, "-c", INTERRUPTED, out, tmp_path / "new", how], check=True)
    folders = [tmp_path / f"model-{n}" for n in range(1, len([*tmp_path.glob("model-*")]) + 1)]
    assert len(folders) > 10
    answers = [Predictor.load(folder).predict(clip) for folder in folders]
    assert answers == [old] + [new] * (len(folders) - 1)
    for folder in (folders[0], folders[len(folders) // 2]):
        train(renamed, folder)
        assert not list(folder.glob(".*"))
        assert (folder / "notes.txt").read_text() == "mine"
    for folder in folders:
        shutil.rmtree(folder)


@pytest.mark.parametrize("name", ["head.onnx", "model.json", "report.html"])
def test_a_users_own_file_is_never_overwritten(train, label_file, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=name):
        train(label_file(), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_clips_csv_follows_each_run_until_the_user_edits_it(train, label_file, tmp_path):
    file = tmp_path / "model" / "clips.csv"
    train(label_file(5), file.parent)
    train(label_file(6), file.parent)
    edited = file.read_text().replace(",jump,", ",hop,")
    assert edited.count(",hop,") == 6
    file.write_text(edited)
    assert train(file, file.parent).predictor.card.classes == ("hop", "walk")
    assert file.read_text() == edited


def upload(catalogue, path, label, **span):
    id, size = video_id(path), {"width": 240, "height": 180, "seconds": 1.6}
    size["bytes"] = path.stat().st_size
    video = StoredVideo(id=id, name=path.name, uploaded=datetime.now(UTC), **size)
    with path.open("rb") as content:
        catalogue.add(video, content)
    row = LabelledClip(dataset="moves", video_id=id, name=path.name, labels=(label,), **span)
    catalogue.put_labels(row)


def test_uploads_get_the_checks_of_files_and_outlive_a_deletion(kinesight, train, drawn, tmp_path):
    catalogue, settings = Catalogue(Store(tmp_path)), Settings(store_url=str(tmp_path))
    for path in sorted(drawn.glob("[jw][ua][ml]*/*[0-6].mp4")):
        label = path.parent.name
        upload(catalogue, path, label.title() if path.stem == "jump1" else label)
    [report] = kinesight("check", "moves", "--json", store_url=tmp_path).lines
    assert [(p["code"], p["origin"]) for p in report["problems"]] == [
        ("label_case", "moves/jump1.mp4")
    ]

    deleted = []

    def delete_a_test_clip(progress):
        if progress.text.startswith("Scoring") and not deleted:
            sides = catalogue.sides("moves/0")
            deleted.append(next(id for id, side in sides.items() if side == "test"))
            catalogue.delete(deleted[0])

    done = train("moves", settings=settings, on_progress=delete_a_test_clip)
    assert done.predictor.card.classes == ("jump", "walk")
    assert (done.left_out, sum(done.metrics["clips"].values())) == (1, 13)
    record = json.loads((done.folder / "model-clips.json").read_text())
    assert deleted[0] not in str(record)


def test_a_range_labelled_later_is_no_longer_background(drawn, tmp_path):
    catalogue, settings = Catalogue(Store(tmp_path)), Settings(store_url=str(tmp_path))
    catalogue.change_config("moves", DatasetConfig(background="idle"))

    def labelled():
        return [(*e.labels, *e.clip.span) for e in read_dataset("moves", settings).examples]

    upload(catalogue, drawn / "walk" / "walk1.mp4", "walk", start=0, end=0.5)
    upload(catalogue, drawn / "walk" / "walk2.mp4", "idle")
    assert ("idle", 0.75, 1.6) in labelled()
    upload(catalogue, drawn / "walk" / "walk1.mp4", "jump", start=0.9, end=1.5)
    assert labelled() == [("walk", 0, 0.5), ("jump", 0.9, 1.5), ("idle", 0, np.inf)]


def test_each_folder_of_frames_plays_at_its_own_rate(kinesight, tiny_recipe, tmp_path):
    for name in ("fifty", "sixty"):
        (tmp_path / name).mkdir()
        for number in range(150):
            cv2.imwrite(
                tmp_path / name / f"{number}.png", np.full((48, 64), len(name) + number, np.uint8)
            )
    (tmp_path / "a.csv").write_text(
        "path,label,start,end,frame_rate\nfifty,a,0,2,50\nsixty,b,0,2,60"
    )
    settings = Settings(store_url=str(tmp_path / "store"))
    lines = kinesight(
        "extract",
        tmp_path / "a.csv",
        "--recipe",
        tiny_recipe,
        "--json",
        store_url=settings.store_url,
    ).lines
    features = Features(Store(settings.store_url), None)
    assert [features.facts(line["id"]).seconds for line in lines] == [3, 2.5]
    [facts] = kinesight("inspect", tmp_path / "fifty", "--frame-rate", 75, "--json").lines
    assert facts["seconds"] == 2
