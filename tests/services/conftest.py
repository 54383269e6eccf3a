import io
import itertools
import json
import shutil

import av
import numpy as np
import pytest

from kinesight.settings import Settings
from kinesight_worker.zero_shot import zero_shot_model

from .stack import PROGRAMS, Stack, local_server

QUICK = {
    "preset": "fast",
    "threads": 1,
    "heartbeat_seconds": 0.3,
    "sweep_seconds": 0.3,
    "stale_seconds": 4,
}
SECONDS = {"short": 1, "long": 11}


@pytest.fixture(scope="session")
def new_video(tmp_path_factory):
    """Makes files with new bytes and the same pictures. A long one has two chunks."""
    folder, numbers = tmp_path_factory.mktemp("videos"), itertools.count()
    rng = np.random.default_rng(0)
    scene = rng.integers(0, 120, (16, 20, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    figure = rng.integers(130, 255, (6, 5, 3), np.uint8).repeat(4, 0).repeat(4, 1)

    def make(length="short"):
        path = folder / f"{length}-{next(numbers)}.mkv"
        with av.open(path, "w") as container:
            container.metadata["title"] = path.stem
            stream = container.add_stream("ffv1", 15, width=80, height=64, pix_fmt="yuv420p")
            for tick in range(15 * SECONDS[length]):
                picture, left = scene.copy(), abs(3 * tick % 120 - 60)
                picture[20:44, left : left + 20] = figure
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())
        return path

    return make


@pytest.fixture(scope="session")
def new_recording(tmp_path_factory):
    """Makes MP4 files from (action, seconds) pairs. A block can "slide", "hop" or be "still"."""
    folder = tmp_path_factory.mktemp("recordings")

    def make(script, *, seed=0, rate=15):
        rng, path = np.random.default_rng(seed), folder / f"recording-{seed}.mp4"
        scene = rng.integers(0, 120, (16, 20, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        figure = rng.integers(130, 255, (5, 5, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", rate, width=80, height=64, pix_fmt="yuv420p")
            for action, seconds in script:
                for frame in range(seconds * rate):
                    swing, picture = round(18 * np.sin(2 * np.pi * frame / rate)), scene.copy()
                    left, top = 30 + swing * (action == "slide"), 22 + swing * (action == "hop")
                    picture[top : top + 20, left : left + 20] = figure
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())
        return path

    return make


@pytest.fixture(scope="session")
def assert_undisturbed(kinesight, new_video, tmp_path_factory):
    """Holds a server's descriptors against those of `kinesight extract`."""
    out = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        # As in the servers, since the last bit of a sum depends on the number of threads.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            patch.setenv(name, "1")
        kinesight("extract", *map(new_video, SECONDS), "--out", out, "--preset", "fast", threads=1)

    def check(server, id):
        video = server.ended(id)
        assert video["status"] == "done", video
        expected = np.load(next(out.glob(f"{video['name'].split('-')[0]}-*.npz")))
        found = np.load(io.BytesIO(server.http.get(f"/v1/videos/{id}/descriptors").content))
        assert {"odf", "sdf", "idt"} <= {name[:3] for name in found}
        assert sorted(found) == sorted(expected)
        for name in expected:
            np.testing.assert_array_equal(found[name], expected[name], name)

    return check


@pytest.fixture(scope="session")
def kinetics_model():
    return zero_shot_model(None, Settings())


@pytest.fixture
def renamed_model(kinetics_model, tmp_path):
    """Makes real models whose labels start with their version."""

    def make(version, **changes):
        folder = tmp_path / version
        folder.mkdir()
        for file in kinetics_model.iterdir():
            if file.name != "model.json":
                (folder / file.name).symlink_to(file)
        card = json.loads((kinetics_model / "model.json").read_text())
        card |= {"version": version, "classes": [f"{version} {c}" for c in card["classes"]]}
        (folder / "model.json").write_text(json.dumps(card | changes))
        return folder

    return make


@pytest.fixture
def start_server(tmp_path, kinetics_model):
    """Starts `kinesight serve` or `predictor` on the test's own folder store."""
    servers = []

    def start(*arguments, folder=tmp_path, **settings):
        servers.append(local_server(folder, *arguments, **QUICK | settings))
        return servers[-1].ready()

    yield start
    for server in servers:
        server.kill()
    shutil.rmtree(tmp_path / "store" / "models", ignore_errors=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory, kinetics_model):
    folder = tmp_path_factory.mktemp("serve")
    server = local_server(folder, inline_timeline_seconds=5, **QUICK)
    server.store = folder / "store"
    try:
        yield server.ready()
        assert "Traceback" not in server.log, server.log
    finally:
        server.kill()


@pytest.fixture(scope="session")
def programs():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}")


@pytest.fixture(scope="module")
def stack(programs, tmp_path_factory, request):
    """Storage, Redis, the API and two workers, as docker-compose.yml runs them."""
    stack = Stack(tmp_path_factory.mktemp("stack"), **QUICK)
    try:
        # SeaweedFS takes a while to accept writes, which is time enough for these.
        request.getfixturevalue("assert_undisturbed")
        request.getfixturevalue("kinetics_model")
        with pytest.MonkeyPatch.context() as patch:
            for name, value in stack.aws_variables().items():
                patch.setenv(name, value)
            stack.objects = stack.store()
        stack.api, stack.workers = stack.front_end("api"), [stack.worker(), stack.worker()]
        stack.api.ready()
        yield stack
    finally:
        stack.close()
