"""A store and a model folder that release 0.1.0's own code writes open whole, and answer alike."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from kinesight import Client
from kinesight.inference.model_card import read_card, write_card

from .services.stack import Server, free_port, local_server

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "346f502"
MAIN = [sys.executable, "-P", "-c", "from kinesight_cli.main import main; main()"]
QUESTIONS = [{}, {"mode": "exact"}, {"timeline": True}]


def answers(client):
    ids = sorted(video["id"] for video in client.videos())
    return {
        "videos": [client.video(id) for id in ids],
        "rows": list(client.clips("moves")),
        "models": list(client.models()),
        "predictions": [client.predictions(ids[0], **question) for question in QUESTIONS],
        "descriptors": client.descriptors(ids[0]),
    }


def as_before(now, before):
    """Without the keys that objects have gained since."""
    if isinstance(before, dict):
        return {key: as_before(now[key], each) for key, each in before.items()}
    if isinstance(before, list):
        return [as_before(*pair) for pair in zip(now, before, strict=True)]
    return now


@pytest.fixture(scope="module")
def released(tmp_path_factory, drawn, drawn_model):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as code:
        code.extractall(folder / "code", filter="data")
    packages = (folder / "code" / part for part in ("", "cli", "services", "trainer", "worker"))
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, packages)),
        "KINESIGHT_STORE_URL": str(folder / "store"),
        "KINESIGHT_INDEX_DIR": str(folder / "index"),
    }

    def run(*arguments):
        done = subprocess.run(
            [*MAIN, *map(str, arguments)],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(*arguments):
        port = free_port()
        command = [*MAIN, "serve", "--port", port, *arguments]
        return Server(command, variables, folder / f"{port}.log", port).ready()

    rows = (drawn / "labels.csv").read_text().splitlines()
    some = [row for row in rows[1:] if row.startswith(("jump", "wave")) and row[-1] in "012367"]
    (folder / "labels.csv").write_text("\n".join([rows[0], *some]))
    assert "--column" not in run("train", "--help")  # It is the old code that runs.
    # Its server has to load some model, and would otherwise take long to make one.
    card = read_card(unused := shutil.copytree(drawn_model, folder / "unused"))
    readable = {"format_version": 1, "preset": card.preset.as_first_released}
    write_card(unused, card.model_copy(update=readable))
    server = serve("--model", unused)
    try:
        options = "--videos", drawn, "--dataset", "moves", "--server", server.url, "--wait"
        run("upload", folder / "labels.csv", *options)
    finally:
        server.kill()
    run("train", "moves", "--out", folder / "model")
    server = serve()
    try:
        return SimpleNamespace(folder=folder, run=run, answers=answers(Client(server.url)))
    finally:
        server.kill()


@pytest.mark.parametrize("flags", [[], ["--timeline"]])
def test_its_model_folder_gives_the_same_answers(released, kinesight, drawn, flags):
    arguments = "predict", *drawn.glob("*/*8.mp4"), "--model", released.folder / "model", "--json"
    before = [json.loads(line) for line in released.run(*arguments, *flags).splitlines()]
    assert as_before(kinesight(*arguments, *flags).lines, before) == before


def test_its_store_is_whole_and_serves_the_same(released, kinesight):
    [report] = kinesight("store", "verify", "--json", store_url=released.folder / "store").lines
    assert report["problems"] == []
    server = local_server(released.folder).ready()
    try:
        assert len(released.answers["videos"]) == 12
        now = answers(Client(server.url))
        np.testing.assert_equal(as_before(now, released.answers), released.answers)
    finally:
        server.kill()


def test_its_features_train_as_good_a_model_with_no_extraction(released, kinesight, tmp_path):
    store, before = released.folder / "store", released.folder / "model"
    recipe = tmp_path / "recipe.toml"
    recipe.write_text("framing = false\nbackbone = { frames = 5, separately = false }")
    done = kinesight(
        "train", "moves", "--out", tmp_path, "--recipe", recipe, "--json", store_url=store
    )
    assert "Extracting" not in done.stderr
    old = json.loads((before / "metrics.json").read_text())
    [both] = kinesight(
        "evaluate", "moves", "--model", before, "--model", tmp_path, "--json", store_url=store
    ).lines
    for model in both["models"]:
        assert model["test"]["rgb_only"]["per_class"] == old["test"]["rgb_only"]["per_class"]
