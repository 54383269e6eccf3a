import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

# Tests run side by side, and thread pools that share cores waste most of their time spinning.
for name in ("KINESIGHT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    for item in items:
        if {"weizmann_model", "drawn_model"} & {*item.fixturenames}:
            item.add_marker("slow")
    # While the longest file exports the networks, the other process takes tests that need few.
    first = ("tests/test_docs", "tests/trainer/", "tests/core/", "tests/test_released_formats")
    items.sort(key=lambda item: [not item.nodeid.startswith(each) for each in first])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the test videos are not at {SHARED_DATA}")
    return SHARED_DATA


class Command(subprocess.CompletedProcess):
    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """Shared by all the processes of this run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def session_store(run_folder):
    """One store for the whole run, so that no clip is extracted twice. TEST_STORE keeps it.

    Other tests write to it at any moment: one that needs a store to itself uses `copy_features`.
    """
    return Path(os.environ.get("TEST_STORE") or run_folder / "store")


@pytest.fixture(scope="session")
def kinesight(session_store):
    """Runs the real command. Keywords become settings: `threads=1` is KINESIGHT_THREADS=1."""

    def run(*arguments, status=0, cwd=None, **settings):
        settings = {"store_url": session_store} | settings
        variables = {f"KINESIGHT_{name.upper()}": str(value) for name, value in settings.items()}
        done = subprocess.run(
            [Path(sys.executable).with_name("kinesight"), *map(str, arguments)],
            env=os.environ | variables,
            cwd=cwd,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return Command(done.args, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def weizmann_model(kinesight, data, run_folder):
    """The default model, trained on six people. Their clips' features are in `session_store`."""
    folder = run_folder / "weizmann-model"
    with FileLock(run_folder / "weizmann.lock"):
        if not (folder / "model.json").exists():
            kinesight("train", data / "weizmann" / "split.csv", "--out", folder, threads=2)
    return folder


@pytest.fixture(scope="session")
def drawn(run_folder):
    """Class folders of drawn figures, which need no ../shared. `labels.csv` tests 3 of each 9."""
    from kinesight_workflows.drawn_clips import ACTIONS, draw_clip

    folder, rows = run_folder / "drawn", ["path,label,split,group"]
    with FileLock(run_folder / "drawn.lock"):
        if not (folder / "labels.csv").exists():
            for action, number in itertools.product(ACTIONS, range(9)):
                name = f"{action}/{action}{number}.mp4"
                draw_clip(folder / name, action, number, seconds=1.6, size_wh=(240, 180))
                rows.append(f"{name},{action},{'test' if number > 5 else 'train'},figure{number}")
            (folder / "labels.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def drawn_model(kinesight, drawn, run_folder):
    """The default model, trained on the drawn clips."""
    folder = run_folder / "drawn-model"
    with FileLock(run_folder / "drawn-model.lock"):
        if not (folder / "model.json").exists():
            kinesight("train", drawn / "labels.csv", "--out", folder, threads=2)
    return folder


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    """A real model that trains in a moment, for tests of what happens round it."""
    from kinesight.specs.backbones import RESNET18

    file, weights = tmp_path_factory.mktemp("recipe") / "tiny.toml", RESNET18.weights
    file.write_text(
        'teachers = [{ name = "motion_saliency" }]\nnetwork = { name = "pyramid", levels = 1 }\n'
        '[backbone]\nname = "timm"\nframes = 2\nsize_wh = [96, 96]\n'
        f'weights = {{ repository = "{weights.repository}", revision = "{weights.revision}" }}'
    )
    return file


@pytest.fixture(scope="session")
def copy_features(weizmann_model, session_store):
    """Gives another store what was extracted from a Weizmann clip."""
    from kinesight.video import video_id  # numpy must load after its threads are capped above.

    def copy(video, store):
        features = f"features/{video_id(video)}"
        being_written = shutil.ignore_patterns("*#*")
        shutil.copytree(session_store / features, store / features, ignore=being_written)

    return copy
