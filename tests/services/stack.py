"""Real server processes on loopback, for the tests and for benchmarks/service.py."""

import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from kinesight.errors import UnavailableError
from kinesight.store import Store

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("docker-compose", "redis-server", "weed")
KINESIGHT = str(Path(sys.executable).with_name("kinesight"))

# Below the range of outgoing connections, so that a port stays free while its server restarts.
_ports = iter(random.SystemRandom().sample(range(20_000, 32_000), 2000))


def free_port():
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def until(condition, *, seconds=120, every=0.05):
    """The condition's first true value. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, UnavailableError):
            if value := condition():
                return value
        time.sleep(every)
    raise TimeoutError(f"{condition} did not come true in {seconds} s")


def variables(**settings):
    return {f"KINESIGHT_{name.upper()}": str(value) for name, value in settings.items()}


def _inherited():
    """The machine's model cache, and none of its stores or credentials."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "KINESIGHT_CACHE_DIR" or not name.startswith(("KINESIGHT_", "AWS_"))
    }


class Process:
    """A process group, which can be killed and started again."""

    def __init__(self, command, environment, log_file):
        self.command, self.environment = list(map(str, command)), _inherited() | environment
        self.log_file = log_file
        self.start()

    def start(self):
        with self.log_file.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.log_file.parent,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    @property
    def log(self):
        return self.log_file.read_text()


class Server(Process):
    def __init__(self, command, environment, log_file, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        key = environment.get("KINESIGHT_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=300)
        super().__init__(command, environment, log_file)

    def ready(self):
        def answers():
            assert self.popen.poll() is None, self.log
            return self.http.get("/readyz").is_success

        until(answers, seconds=300)
        return self

    def post(self, video, path="/v1/videos", params=None, **fields):
        with video.open("rb") as file:
            return self.http.post(path, files={"file": file}, data=fields, params=params)

    def upload(self, video, **fields):
        response = self.post(video, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def status(self, id):
        return self.http.get(f"/v1/videos/{id}").json().get("status")

    def ended(self, id):
        def outcome():
            video = self.http.get(f"/v1/videos/{id}").json()
            return video if video.get("status") in ("done", "failed") else None

        return until(outcome, every=0.1)


def local_server(folder, command="serve", *arguments, **settings):
    """`kinesight serve` or `predictor`, with its store and index in a folder."""
    port = free_port()
    settings = {"store_url": folder / "store", "index_dir": folder / "index"} | settings
    command = [KINESIGHT, command, "--port", port, *arguments]
    return Server(command, variables(**settings), folder / f"{port}.log", port)


def compose(*files, **settings):
    options = [part for file in ("docker-compose.yml", *files) for part in ("-f", ROOT / file)]
    options += ["--env-file", os.devnull]
    return subprocess.run(
        ["docker-compose", *options, "config", "--format", "json"],
        env=_inherited() | variables(**settings),
        capture_output=True,
        text=True,
    )


class Stack:
    """The services of docker-compose.yml, each run by its own command and environment.

    Only addresses and folders are changed, and `settings` are added.
    """

    def __init__(self, folder, **settings):
        self.folder, self.processes = folder, []
        self.settings = {"index_dir": folder / "index"} | settings
        names = ("api_key", "predict_key", "redis_password", "s3_secret")
        self.secrets = {name: secrets.token_hex(12) for name in names}
        self.services = json.loads(compose(**self.secrets).stdout)["services"]
        self.ports = {"8333": free_port(), "6379": free_port()}
        self.inner_ports = {
            name: free_port()
            for part in ("master", "volume", "filer")
            for name in (f"{part}.port", f"{part}.port.grpc")
        } | {"s3.port.grpc": free_port()}
        inner = [f"-{name}={port}" for name, port in self.inner_ports.items()]
        self.storage = self._start("storage", ["weed"], [*inner, "-master.volumeSizeLimitMB=64"])
        self.redis = self._start("redis", [], ["--bind", "127.0.0.1"])

    def store(self):
        """Waits until it takes writes. The caller's environment must hold `aws_variables`."""

        def writable():
            store = Store(self.environment("api")["KINESIGHT_STORE_URL"])
            store.put("ready", b"yes")
            return store

        return until(writable)

    def aws_variables(self):
        return {k: v for k, v in self.environment("api").items() if k.startswith("AWS_")}

    def front_end(self, service, *arguments, **settings):
        port = self.ports[self.services[service]["command"][-1]] = free_port()
        command = [KINESIGHT, *self._moved(service, "command"), *arguments]
        log_file = self.folder / f"{service}-{port}.log"
        server = Server(command, self.environment(service, **settings), log_file, port)
        self.processes.append(server)
        return server

    def worker(self, **settings):
        return self._start("worker", [KINESIGHT], [], **settings)

    def watcher(self):
        """It reads the folder's `cameras.toml`."""
        return self._start("watcher", [KINESIGHT], [], state_dir=self.folder / "watcher")

    def trainer(self):
        return self._start("trainer", [KINESIGHT], [])

    def run_trainer(self, *arguments):
        """As `docker compose run trainer ARGUMENTS`."""
        command = [KINESIGHT, *map(str, arguments)]
        environment = _inherited() | self.environment("trainer")
        done = subprocess.run(
            command, env=environment, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def is_healthy(self, service):
        test = self.services[service]["healthcheck"]["test"]
        program, *arguments = (self._move(service, word) for word in test[1:])
        program = {"python": sys.executable, "kinesight": KINESIGHT}.get(program, program)
        environment = _inherited() | self.environment(service)
        check = subprocess.run([program, *arguments], env=environment, capture_output=True)
        return check.returncode == 0

    def environment(self, service, **settings):
        written = self.services[service]["environment"]
        moved = {name: self._move(service, value) for name, value in written.items()}
        return moved | variables(**self.settings | settings)

    def empty_redis(self):
        self.redis.kill()
        shutil.rmtree(self.folder / "redis")
        (self.folder / "redis").mkdir()

    def close(self):
        for process in self.processes:
            process.kill()
        for port in (*self.inner_ports.values(), self.ports["8333"]):
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()
        shutil.rmtree(self.folder / "storage")

    def _start(self, service, program, extra, **settings):
        (self.folder / service).mkdir(exist_ok=True)
        command = [*program, *self._moved(service, "command"), *extra]
        log_file = self.folder / f"{service}-{len(self.processes)}.log"
        self.processes.append(Process(command, self.environment(service, **settings), log_file))
        return self.processes[-1]

    def _moved(self, service, field):
        return [self._move(service, word) for word in self.services[service][field]]

    def _move(self, service, text):
        for old, new in self.ports.items():
            if text == old:
                return str(new)
            for host in ("storage", "redis", "127.0.0.1"):
                text = text.replace(f"{host}:{old}", f"127.0.0.1:{new}")
            text = text.replace(f"port={old}", f"port={new}")
        return text.replace("0.0.0.0", "127.0.0.1").replace("/data", str(self.folder / service))
