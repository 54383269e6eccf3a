"""The wheel, in an environment of its own with only the plain install's locked packages."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("kinesight", "worker", "trainer", "workflows", "services", "cli")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("kinesight-*.whl"))


def test_the_wheel_holds_every_source_file_and_no_stray_package(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {
        file.relative_to(ROOT if folder == "kinesight" else ROOT / folder).as_posix()
        for folder in SOURCES
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert packed == expected


def test_a_plain_install_predicts_with_no_torch_and_no_network(wheel, drawn_model, drawn, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    programs, lock = tmp_path / "env" / "bin", ROOT / "requirements" / "predictor.txt"
    pip("--python", programs / "python", "install", "--no-compile", "--constraint", lock, wheel)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch*"))
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "no_network.pth").write_text(
        "import os, sys; sys.addaudithook(lambda event, _: event in "
        "('socket.connect', 'socket.getaddrinfo') and os._exit(99))\n"
    )

    def kinesight(*arguments):
        home = {"HOME": str(tmp_path), "PATH": os.defpath}
        command = [programs / "kinesight", *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=home, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout.splitlines()[-1])

    clip = drawn / "jump" / "jump7.mp4"
    status, answer = kinesight("predict", clip, "--model", drawn_model)
    assert (status, answer["predictions"][0]["label"]) == (0, "jump")
    status, answer = kinesight("predict", clip, "--model", drawn_model, "--subject-kind", "giraffe")
    assert (status, answer["subjects"]) == (0, [])
    (tmp_path / "cameras.toml").write_text(f'[[camera]]\nname = "hall"\nurl = "{clip}"')
    status, last = kinesight("watch", "cameras.toml", "--model", drawn_model)
    assert (status, last["message"]) == (0, "Its recording has ended.")
    status, answer = kinesight("train", drawn, "--out", "model")
    assert status == 2
    assert "worker" in answer["error"]["message"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_trains(source, wheel, drawn, tiny_recipe, tmp_path):
    """It borrows this environment's dependencies, which are gigabytes, but none of its sources."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    programs, [packages] = tmp_path / "env" / "bin", tmp_path.glob("env/lib/*/site-packages")
    target = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    pip("--python", programs / "python", "install", "--no-deps", target)
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    script = (
        "import sys, kinesight\n"
        "training = kinesight.train(sys.argv[1], out='model', recipe=sys.argv[2])\n"
        "print(kinesight.__file__, *training.predictor.card.classes)"
    )
    done = subprocess.run(
        [programs / "python", "-c", script, drawn / "labels.csv", tiny_recipe],
        env=os.environ | {"KINESIGHT_STORE_URL": str(wheel.parent / "store"), "PYTHONPATH": ""},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{packages}/kinesight/__init__.py jump squat walk wave\n", done.stderr
    assert "Right on" in (tmp_path / "model" / "report.html").read_text()
