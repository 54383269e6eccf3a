"""Runs the commands and programs in the manual, on real clips under the names that it uses."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from kinesight_cli.main import app

from .services.stack import local_server

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These take minutes or need a camera. Their arguments are checked here, and each has its own test.
ONLY_PARSED = re.compile(
    r"paper|--recipe|--folds|--splits|rtsp:|cut\.mp4|old/|--column|kinesight serve"
    r"|kinesight watch|\bward\b"
)


def blocks(*languages):
    for page in PAGES:
        for language, text in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S):
            if language in languages:
                yield text


COMMANDS = list(
    dict.fromkeys(
        shlex.join(shlex.split(line, comments=True))
        for text in blocks("sh", "console")
        for line in re.findall(r"^(?:\$ )?((?:kinesight|curl) .*)", text.replace("\\\n", " "), re.M)
    )
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, data, copy_features):
    folder = tmp_path_factory.mktemp("manual")
    labels, recordings = ["path,label"], ["path,label,start,end"]
    for label, quiet in (("wave2", "wave2"), ("bend", "nothing")):
        (folder / "clips" / label).mkdir(parents=True)
        for clip in sorted((data / "weizmann" / label).iterdir())[:5]:
            path = f"clips/{label}/{clip.name}"
            shutil.copyfile(clip, folder / path)
            copy_features(clip, folder / "store")
            labels.append(f"{path},{label}")
            recordings.append(f"{path},{quiet},,")
    (folder / "labels.csv").write_text("\n".join(labels))
    (folder / "recordings.csv").write_text("\n".join(recordings))
    for name in ("new", "hallway", "wave", "clip", "run"):
        shutil.copyfile(folder / "clips" / "wave2" / "daria_wave2.avi", folder / f"{name}.mp4")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    server = local_server(folder).ready()
    yield server.url.removeprefix("http://")
    server.kill()


@pytest.mark.parametrize("command", [each for each in COMMANDS if ONLY_PARSED.search(each)])
def test_a_slow_command_has_valid_arguments(command):
    _, name, *arguments = shlex.split(command)
    assert get_command(app).commands[name].make_context(name, arguments).params


def test_every_other_command_and_program_works_in_the_order_given(kinesight, folder, address):
    for command in (each for each in COMMANDS if not ONLY_PARSED.search(each)):
        program, *arguments = shlex.split(command.replace("localhost:8000", address))
        if program == "curl":
            subprocess.run([program, "--fail", *arguments], cwd=folder, check=True)
            continue
        server = ["--server", f"http://{address}"] if arguments[0] == "upload" else []
        kinesight(*arguments, *server, cwd=folder, store_url=folder / "store")
    for text in blocks("python"):
        # One is a fragment, whose frames are the reader's own. test_watch.py runs the receiver.
        if "greys" not in text and "serve_forever" not in text:
            script = text.replace("localhost:8000", address)
            store = {"KINESIGHT_STORE_URL": str(folder / "store")}
            subprocess.run(
                [sys.executable, "-c", script], cwd=folder, env=os.environ | store, check=True
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
