import hashlib
import io
import os
from datetime import UTC, datetime

import numpy as np
import onnx.parser
import pytest
import safetensors.numpy

from kinesight.features import feature_key
from kinesight.inference.model_card import ModelCard, write_card
from kinesight.presets import PRESETS
from kinesight.storage.catalogue import Catalogue, LabelledClip, StoredVideo
from kinesight.storage.registry import Registry
from kinesight.store import Store

CONTENT = b"the bytes of a video"
ID = hashlib.sha256(CONTENT).hexdigest()
BACKBONE = PRESETS["balanced"].backbone
CURRENT = feature_key(ID, BACKBONE, range(2))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    size = {"bytes": len(CONTENT), "width": 1, "height": 1, "seconds": 1}
    video = StoredVideo(id=ID, name="clip.mp4", uploaded=datetime.now(UTC), **size)
    Catalogue(store).add(video, io.BytesIO(CONTENT))
    Catalogue(store).put_labels(LabelledClip(dataset="d", video_id=ID, name="clip.mp4"))
    store.put_arrays(CURRENT, {"frames": np.ones(1000, np.float32)})
    return store


@pytest.fixture
def run(kinesight, store):
    def run(*arguments, status=0):
        return kinesight("store", *arguments, "--json", store_url=store.url, status=status).lines[0]

    return run


def graph(name):
    """The smallest ONNX file that loads."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> g (float[1] x) => (float[1] y) { y = Identity(x) }'
    )
    model.doc_string = name
    return model.SerializeToString()


def add_model(store, version, preset=PRESETS["balanced"]):
    folder = store.folder.parent / version
    folder.mkdir()
    write_card(folder, ModelCard(version=version, classes=("a", "b"), preset=preset))
    (folder / "backbone.onnx").write_bytes(graph("shared"))
    (folder / "head.onnx").write_bytes(graph(version))
    (folder / "constants.safetensors").write_bytes(safetensors.numpy.save({}))
    (folder / "report.html").write_text(f"<html>the report of {version}</html>")
    (folder / "metrics.json").write_text('{"test": {"accuracy": 0.5}}')
    Registry(store).add(folder)
    return folder


def make_old(store):
    for path in store.folder.rglob("*"):
        os.utime(path, (0, 0))


def test_usage_adds_up_to_what_is_on_disk(store, run):
    usage = run("usage")
    assert usage["bytes"] == sum(p.stat().st_size for p in store.folder.rglob("*") if p.is_file())
    assert usage["parts"]["videos"] == {"objects": 1, "bytes": len(CONTENT)}
    assert next(iter(usage["parts"])) == "features/xclip"


def test_verify_names_each_damaged_object_and_repair_keeps_the_labels(store, run):
    add_model(store, "v1")
    assert run("verify")["problems"] == []
    harmed = {f"videos/{ID}", CURRENT, "models/v1/model.json"}
    for key in harmed:
        store.put(key, store.get(key)[:-1] + b"!")
    assert {problem["key"] for problem in run("verify", status=1)["problems"]} == harmed
    assert store.exists(CURRENT)
    assert all(problem["dropped"] for problem in run("verify", "--repair")["problems"])
    assert not store.exists(CURRENT)
    assert Catalogue(store).find(ID) is None
    assert len(Catalogue(store).rows("d")) == 1


def test_prune_removes_what_is_stale_and_nothing_else(store, run):
    def features_with(**settings):
        key = feature_key(ID, BACKBONE.model_copy(update=settings), range(2))
        store.put(key, b"x")
        return key

    own = PRESETS["balanced"].model_copy(
        update={"backbone": BACKBONE.model_copy(update={"frames": 31})}
    )
    add_model(store, "previous", own)
    for version in ("live", "old", "newest"):
        add_model(store, version)
    for version in ("previous", "live"):
        Registry(store).activate(version)
    features_with(frames=31)
    custom = features_with(frames=32)
    abandoned = [f"videos/{'b' * 64}", "models/half/head.onnx", "publishing/half"]
    not_ours = [
        "videos/holiday.mp4",
        "models/mine/model.json",
        f"features/{ID}/own-1.0-2.safetensors",
    ]
    for key in (*abandoned, *not_ours):
        store.put(key, b"")
    (store.folder / "videos" / f"{'c' * 64}#1").touch()
    (store.folder / "videos" / "take#1").touch()
    make_old(store)
    store.put(f"videos/{'d' * 64}", b"still arriving")
    doomed = {features_with(version=1), *abandoned, *store.keys("models/old"), "registry/old.json"}
    doomed.add(f"videos/{'c' * 64}#1")

    def files():
        return {str(p.relative_to(store.folder)) for p in store.folder.rglob("*") if p.is_file()}

    before = files()
    planned = run("prune", "--keep-models", 1, "--dry-run")
    assert files() == before
    assert run("prune", "--keep-models", 1) == planned | {"dry_run": False}
    assert before - files() == doomed
    assert planned["model_versions"] == ["old"]
    before = files()
    run("prune", "--custom-features")
    assert before - files() == {custom}


def test_an_empty_record_is_rebuilt_and_its_video_is_not_pruned(store, run, new_video):
    content = new_video().read_bytes()
    id = hashlib.sha256(content).hexdigest()
    store.put(f"videos/{id}", content)
    store.put(f"records/{id}.json", b"")
    make_old(store)
    run("prune")
    [problem] = run("verify", "--repair")["problems"]
    assert (problem["repair"], problem["dropped"]) == ("Rebuilt from the video.", False)
    run("prune")
    assert store.get(f"videos/{id}") == content
    assert store.get_json(f"records/{id}.json")["width"] == 80


def test_publishing_again_updates_the_figures_and_leaves_the_weights(store):
    folder, registry = add_model(store, "v1"), Registry(store)
    first, head = registry.get("v1"), store.entry("models/v1/head.onnx")
    (folder / "metrics.json").write_text('{"test": {"accuracy": 0.9}}')
    (folder / "report.html").write_text("corrected")
    (folder / "passwords.txt").write_text("not the model's")
    registry.add(folder)
    again = registry.get("v1")
    assert (again.metrics, again.published) == ({"test": {"accuracy": 0.9}}, first.published)
    assert store.get("models/v1/report.html") == b"corrected"
    assert store.entry("models/v1/head.onnx") == head
    assert not store.exists("models/v1/passwords.txt")
    store.put("models/v1/head.onnx", b"")
    registry.add(folder)
    assert registry.damaged_files(again) == []


def test_a_failed_fetch_leaves_nothing(store, kinesight, tmp_path):
    add_model(store, "v1")
    command = "models", "fetch", "v1", "--out"
    kinesight(*command, tmp_path / "new" / "model", store_url=store.url)
    assert (tmp_path / "new" / "model" / "head.onnx").read_bytes() == graph("v1")
    assert "exists" in kinesight(*command, tmp_path / "new", store_url=store.url, status=2).stderr
    store.put("models/v1/report.html", b"")
    before = set(tmp_path.iterdir())
    failure = kinesight(*command, tmp_path / "other" / "model", store_url=store.url, status=1)
    assert "models/v1/report.html" in failure.stderr
    assert set(tmp_path.iterdir()) == before
