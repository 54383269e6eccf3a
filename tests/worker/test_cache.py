"""Whatever is damaged in the cache is built or downloaded again, and never used."""

import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from kinesight.errors import UnavailableError
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18
from kinesight_worker.cache import cached
from kinesight_worker.networks import checkpoints
from kinesight_worker.networks.network import Network

from .test_networks import Layer, blueprint


def zero_some(file):
    with file.open("r+b") as content:
        content.seek(file.stat().st_size // 3)
        content.write(bytes(file.stat().st_size // 10))


DAMAGES = [zero_some, lambda file: file.write_bytes(b"")]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_network_is_exported_again(tmp_path, damage):
    builds, batch = [], np.ones((1, 3, 256), np.float32)

    def answer():
        settings = Settings(cache_dir=tmp_path, device="cpu")
        return Network("layer", lambda: builds.append(1) or blueprint(Layer()), settings)(x=batch)

    right = answer()
    damage(tmp_path / "networks" / "layer.onnx")
    np.testing.assert_equal([answer(), answer()], [right, right])
    assert len(builds) == 2


def test_a_folder_heals_when_a_file_that_it_links_to_is_damaged(tmp_path):
    def network():
        return cached(tmp_path / "network", lambda path: path.write_bytes(b"weights" * 10))

    def link(folder):
        folder.mkdir()
        (folder / "backbone").hardlink_to(network())

    cached(tmp_path / "model", link)
    zero_some(network())
    assert network().read_bytes() == b"weights" * 10
    assert (cached(tmp_path / "model", link) / "backbone").read_bytes() == b"weights" * 10


def test_a_full_disk_is_named_and_leaves_no_draft(tmp_path):
    def fill(path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(UnavailableError, match=r"to the cache.*No space left"):
        cached(tmp_path / "network", fill)
    assert {path.name for path in tmp_path.iterdir()} <= {"network.lock"}


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    (tmp_path / "square.py").write_text(
        "from kinesight_worker.trajectories.compiled import kernel\n"
        "@kernel\ndef square(x): return x * x\n"
        "print(square(3), len(square.stats.cache_hits))"
    )

    def answer_and_cache_hits():
        environment = os.environ | {"KINESIGHT_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, tmp_path / "square.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert answer_and_cache_hits() == ["9", "0"]
    for damage in DAMAGES:
        [file] = [path for path in (tmp_path / "kernels").rglob("*") if path.is_file()]
        damage(file)
        assert answer_and_cache_hits() == ["9", "0"]
    assert answer_and_cache_hits() == ["9", "1"]


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_damaged_checkpoint_is_not_loaded(tmp_path, monkeypatch, name):
    whole = checkpoints.download(RESNET18.weights)
    copy = tmp_path / whole.parents[1].name
    shutil.copytree(whole.parents[1], copy, symlinks=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    file = checkpoints.download(RESNET18.weights) / name
    assert file.resolve().is_relative_to(copy)
    zero_some(file)
    with pytest.raises(UnavailableError, match=f"damaged {name}"):
        checkpoints.load_timm(RESNET18.weights)
