"""Runs exported networks on GPUs, through one server process for each.

The server is `kinesight_worker.gpu`. It holds each network once, and joins the requests of all
processes and threads into batches. So every core can decode, and none of them loads torch.
"""

import atexit
import json
import logging
import os
import random
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from importlib.util import find_spec
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import numpy as np

from kinesight.arrays import Arrays
from kinesight.errors import FormatError, UnavailableError, UsageError
from kinesight.inference.runtime import Graph
from kinesight.resources import child_environment
from kinesight.settings import Settings

# The servers' sockets, which the processes that this one starts inherit.
SOCKETS_VARIABLE = "KINESIGHT_GPU_SOCKETS"
_PROGRAM = (sys.executable, "-P", "-m", "kinesight_worker.gpu")
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))

log = logging.getLogger(__name__)
_starting = threading.Lock()


class GpuError(UnavailableError):
    def __str__(self) -> str:
        cause = str(self.args[0]).partition("\n")[0].rstrip(".")
        return f"The GPU cannot be used ({cause}): KINESIGHT_DEVICE=cpu does without it."


def sockets(settings: Settings) -> list[str]:
    """Of the servers that this process or an ancestor has started."""
    named = os.environ.get(SOCKETS_VARIABLE, "").split(os.pathsep)
    return [] if settings.device == "cpu" else [path for path in named if Path(path).is_socket()]


def start(settings: Settings) -> None:
    """Starts a server for each GPU that can compute, unless that has been done."""
    with _starting:
        if settings.device == "cpu" or sockets(settings):
            return
        # The trial takes seconds, and without a driver or torch its result is known.
        is_worth_trying = any(file.exists() for file in _DRIVER_FILES) and find_spec("torch")
        if settings.device == "auto" and (SOCKETS_VARIABLE in os.environ or not is_worth_trying):
            return
        devices, fault = _usable_devices()
        if not devices and settings.device == "cuda":
            raise UsageError(f"KINESIGHT_DEVICE is cuda, but no GPU can be used: {fault}.")
        if fault:
            instead = "the others do" if devices else "the CPU does"
            log.warning("A GPU cannot be used, so %s the work: %s.", instead, fault)
        os.environ[SOCKETS_VARIABLE] = os.pathsep.join(serve(devices))


def serve(devices: Sequence[str]) -> list[str]:
    """The sockets of new servers on these torch devices. They end with this process."""
    # Requests are pickles, and only the user can enter this folder.
    folder = tempfile.mkdtemp(prefix="kinesight-gpu-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    paths = [f"{folder}/{number}" for number in range(len(devices))]
    for device, path in zip(devices, paths, strict=True):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen(1024)
        threading.Thread(target=_keep_serving, args=(device, listener), daemon=True).start()
    return paths


def load_graph(path: Path, settings: Settings) -> Graph:
    """A network whose rows are independent, on the GPUs if their servers run.

    Starting them takes seconds, so `auto` leaves that to extraction and to workers.
    """
    if settings.device == "cuda":
        start(settings)
    if sockets(settings):
        try:
            return GpuGraph(path, settings)
        except NotImplementedError as error:
            log.warning("%s runs on the CPU, as the GPU's server lacks %s.", path, error)
    return Graph(path, settings.threads)


class GpuGraph(Graph):
    def __init__(self, path: Path, settings: Settings) -> None:
        try:
            # It stays open, as a server may need it again after the model's folder has changed.
            self._file = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise FormatError(f"{path} is not a readable ONNX graph: {error}") from error
        weakref.finalize(self, os.close, self._file)
        facts, self._sockets = os.fstat(self._file), sockets(settings)
        self._name, self._bytes = f"{path} ({facts.st_ino}, {facts.st_mtime_ns})", facts.st_size
        self.inputs, self.outputs = self._request(None)

    def __call__(self, **arrays: np.ndarray) -> Arrays:
        return self._request({name: arrays[name] for name in self.inputs})

    def _request(self, arrays: Arrays | None) -> Any:
        address = random.choice(self._sockets)
        while (answer := _ask(address, self._name, arrays)) is None:
            _ask(address, self._name, os.pread(self._file, self._bytes, 0))
        return answer


def _ask(address: str, name: str, request: Arrays | bytes | None) -> Any:
    try:
        with Client(address) as connection:
            connection.send((name, request))
            answer = connection.recv()
    except (OSError, EOFError):
        raise GpuError("its server has stopped") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _usable_devices() -> tuple[list[str], str]:
    """Those that finish a computation, and why any other did not."""
    if not find_spec("torch"):
        return [], 'that needs pip install "kinesight[worker]"'
    trial = subprocess.run(_PROGRAM, env=_environment(), capture_output=True, text=True)
    if trial.returncode:
        return [], trial.stderr.strip().rpartition("\n")[2] or "torch crashed"
    return json.loads(trial.stdout.splitlines()[-1])


def _keep_serving(device: str, listener: socket.socket) -> None:
    """After an error, CUDA works again only in a new process. Requests wait for it meanwhile."""
    command, kept = [*_PROGRAM, device, str(listener.fileno())], [listener.fileno()]
    while True:
        # Not `run`, which would close the pipe whose end tells the server that its parent is gone.
        server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=kept, env=_environment())
        if server.wait():
            # A server that cannot even start must not leave its callers waiting for ever.
            while select.select([listener], [], [], 0)[0]:
                listener.accept()[0].close()
        time.sleep(1)


def _environment() -> dict[str, str]:
    # torch would build some GPU kernels while it runs, which needs a C compiler.
    return child_environment(threads=1) | {"TORCH_DISABLE_NATIVE_JIT": "1"}
