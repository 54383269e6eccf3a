"""The GPU's server and its graphs run on torch's CPU device here, and on a pretended GPU."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from numpy.testing import assert_allclose
from torch._subclasses import FakeTensorMode

from kinesight.descriptors.blocks import normalised
from kinesight.errors import FormatError, UsageError
from kinesight.inference import gpu
from kinesight.inference.runtime import Graph
from kinesight.settings import Settings
from kinesight.specs.backbones import XCLIP_GLANCES
from kinesight.specs.teachers import ATTENTION, DETR
from kinesight.video import open_video
from kinesight_worker.backbones import Backbone
from kinesight_worker.gpu import graph as torch_graph
from kinesight_worker.gpu.devices import fault_of
from kinesight_worker.gpu.graph import TorchGraph
from kinesight_worker.gpu.server import Request, Server
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import exported
from kinesight_worker.networks.onnx_export import export_onnx
from kinesight_worker.teachers import create_teacher
from kinesight_workflows.drawn_clips import draw_clip

ON_CPU, ON_GPU = Settings(device="cpu", threads=1), Settings(device="cuda", threads=1)
ROWS = np.random.default_rng(0).normal(size=(21, 3, 256)).astype(np.float32)


class Layer(torch.nn.Linear):
    def __init__(self, then):
        super().__init__(256, 256)
        self.then = then

    def forward(self, x):
        return (self.then(super().forward(x)),)


def layer_file(path, then=torch.relu):
    export_onnx(Blueprint(Layer(then), {"x": ROWS[:1]}, ("y",)), path)
    return path


@pytest.fixture(scope="module")
def served():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(gpu.SOCKETS_VARIABLE, *gpu.serve(["cpu"]))
        yield


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    path = tmp_path_factory.mktemp("drawn") / "walk.mp4"
    draw_clip(path, "walk", 1, seconds=1)
    with open_video(path) as video:
        return np.stack([frame.rgb((224, 224)) for frame in video.at_ticks([2, 11])])


@pytest.mark.parametrize("spec", [XCLIP_GLANCES, DETR, ATTENTION], ids=lambda spec: spec.name)
def test_torch_gives_what_onnx_runtime_gives_and_keeps_to_its_device(spec, pictures, monkeypatch):
    if spec == XCLIP_GLANCES:
        path, inputs = Backbone(spec, ON_CPU).export(), {"pixels": pictures[:, None]}
    else:
        path = exported(spec.key, create_teacher(spec, ON_CPU).blueprint, ON_CPU)
        inputs = {"pictures": pictures[:, ::2, 28:196].copy()}
    expected, graph = Graph(path)(**inputs), TorchGraph(path.read_bytes(), "cpu")
    planned, replayed = graph(**inputs), graph(**inputs)
    for name in expected.keys() - {"labels"}:
        assert_allclose(replayed[name], planned[name])
        assert np.vdot(*(normalised(x[name].ravel()) for x in (expected, planned))) > 0.995

    # A pretended GPU computes nothing, but refuses tensors of mixed devices or types as CUDA does.
    pretence = FakeTensorMode()

    def pretended(tensor):
        with pretence:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

    monkeypatch.setattr(graph, "_place", lambda name, fixed: pretended(fixed[name]))
    one = {name: pretended(torch.tensor(array[:1])) for name, array in inputs.items()}
    for name, output in graph.run(one).items():
        assert (output.device.type, output.shape[1:]) == ("cuda", expected[name].shape[1:])


def test_waiting_requests_share_a_batch_that_is_halved_until_it_fits(tmp_path, monkeypatch):
    path, server, sizes = layer_file(tmp_path / "layer.onnx"), Server("cpu"), []
    run = TorchGraph.__call__

    def cramped(graph, x):
        sizes.append(len(x))
        if len(x) > 6:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(graph, x=x)

    monkeypatch.setattr(TorchGraph, "__call__", cramped)
    parts = np.split(ROWS, [1, 9])
    requests = [Request("layer", {"x": part}) for part in parts]
    assert server.answer([Request("layer", path.read_bytes()), *requests])
    assert sizes == [21, 10, 5, 5, 5, 5, 1]
    for request, part in zip(requests, parts, strict=True):
        assert_allclose(request.answers.get()["y"], Graph(path)(x=part)["y"], atol=5e-3)


@pytest.mark.parametrize(
    ("error", "goes_on"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), True),
        (RuntimeError("CUDA error: no kernel image is available\nmore"), False),
    ],
)
def test_a_fault_of_the_gpu_is_named(error, goes_on, tmp_path, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(torch_graph.TorchGraph, "run", fail)
    load = Request("layer", layer_file(tmp_path / "layer.onnx").read_bytes())
    request = Request("layer", {"x": ROWS})
    assert Server("cpu").answer([load, request]) == goes_on
    with pytest.raises(gpu.GpuError, match=rf"\({str(error).splitlines()[0]}\)"):
        raise request.answers.get()


def test_threads_get_their_own_rows_and_a_killed_server_comes_back(served, tmp_path):
    path = layer_file(tmp_path / "layer.onnx")
    expected, graph = Graph(path)(x=ROWS)["y"], gpu.load_graph(path, ON_GPU)
    assert isinstance(graph, gpu.GpuGraph)
    with ThreadPoolExecutor(8) as pool:
        found = [*pool.map(lambda row: graph(x=row[None])["y"][0], ROWS)]
    assert_allclose(found, expected, atol=5e-3)

    layer_file(tmp_path / "retrained.onnx").replace(path)
    [server] = [p for p in psutil.Process().children() if "kinesight_worker.gpu" in p.cmdline()]
    server.kill()
    try:
        found = graph(x=ROWS)
    except gpu.GpuError:
        found = graph(x=ROWS)
    assert_allclose(found["y"], expected, atol=5e-3)


def test_a_graph_that_the_server_cannot_run_stays_on_the_cpu(served, tmp_path, caplog):
    graph = gpu.load_graph(layer_file(tmp_path / "odd.onnx", torch.atan), ON_GPU)
    assert np.abs(graph(x=ROWS)["y"]).max() < np.pi / 2
    assert "odd.onnx runs on the CPU, as the GPU's server lacks Atan" in caplog.text
    (tmp_path / "text.onnx").write_text("no graph")
    with pytest.raises(FormatError, match=r"text\.onnx"):
        gpu.load_graph(tmp_path / "text.onnx", ON_GPU)


def test_with_no_working_gpu_auto_says_so_and_cuda_is_refused(tmp_path, monkeypatch, caplog):
    assert fault_of("cpu") is None
    assert fault_of("cuda:99")
    monkeypatch.setattr(os, "environ", os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    os.environ.pop(gpu.SOCKETS_VARIABLE, None)
    monkeypatch.setattr(gpu, "_DRIVER_FILES", [tmp_path])
    with caplog.at_level(logging.WARNING):
        gpu.start(Settings(device="auto"))
        gpu.start(Settings(device="auto"))
    assert caplog.text.count("the CPU does the work: torch sees none") == 1
    assert not gpu.sockets(ON_GPU)
    with pytest.raises(UsageError, match="no GPU can be used: torch sees none"):
        gpu.start(ON_GPU)
