import json
import subprocess
import sys

import pytest

from kinesight.storage.catalogue import Catalogue, LabelledClip
from kinesight.store import Store

EXTRAS = ["matplotlib", "numba", "onnx", "scipy", "sklearn", "timm", "torch", "transformers"]


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("ablate clips", "trainer"),
        ("demo", "worker,trainer"),
        ("download", "worker"),
        ("export clips", "trainer"),
        ("extract a.mp4", "worker"),
        ("predict a.mp4", "worker"),
        ("show a.mp4", "worker"),
        ("train clips --out model", "worker,trainer"),
        ("trajectories a.mp4 --out rows", "worker"),
    ],
)
def test_a_plain_install_is_told_the_extra(command, extra, tmp_path):
    hiding = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))"
    script = f"{hiding}; from kinesight_cli.main import main; main()"
    arguments = [sys.executable, "-c", script, *command.split(), "--json"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True)
    assert done.returncode == 2, done.stderr
    assert f"kinesight[{extra}]" in json.loads(done.stdout)["error"]["message"]


def test_a_name_that_the_output_cannot_hold_is_escaped(kinesight, data, tmp_path, monkeypatch):
    (tmp_path / "走.mp4").symlink_to(data / "videos" / "h264_10bit.mp4")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert kinesight("inspect", "走.mp4", cwd=tmp_path).stdout.startswith("\\u8d70.mp4: ")


def test_no_threads_is_a_wrong_setting(kinesight, tmp_path):
    done = kinesight("trajectories", "a.mp4", "--out", tmp_path, threads=0, status=2)
    assert "KINESIGHT_THREADS" in done.stderr


def test_json_before_a_subcommand_never_gives_text(kinesight):
    [answer] = kinesight("models", "--json", "list", status=2).lines
    assert answer["error"]["code"] == "wrong_usage"


@pytest.mark.parametrize("out", [(), ("--out", "model")])
def test_a_stored_data_set_never_ignores_a_test_file(kinesight, tmp_path, out):
    Catalogue(Store(tmp_path)).put_labels(LabelledClip(dataset="stored", video_id="0", name="a"))
    arguments = "train", "stored", "--test", "test.csv", *out
    assert "--test" in kinesight(*arguments, status=2, store_url=tmp_path, cwd=tmp_path).stderr
