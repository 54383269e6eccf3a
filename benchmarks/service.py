"""What the service costs, and how it scales: python benchmarks/service.py CLIPS [PART ...]

CLIPS is a folder of videos. The parts `workers` and `upload` run the services of
docker-compose.yml as processes, and need docker-compose, redis-server and weed on PATH. Linux only.
"""

import os
import sys
from pathlib import Path

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
sys.path.append(str(Path(__file__).resolve().parents[1]))

import argparse
import hashlib
import json
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from statistics import median

import cv2

from kinesight import Predictor
from kinesight.clips import Clip
from kinesight.jobs.records import Job, job_key
from kinesight.presets import PRESETS
from kinesight.settings import DEFAULT_PRESET, Settings
from kinesight.storage.catalogue import LabelledClip, StoredVideo, record_key
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_worker.pipeline import Pipeline
from kinesight_worker.zero_shot import zero_shot_model
from tests.services.stack import Stack, local_server, until

PRESET = PRESETS[DEFAULT_PRESET]
ONE_THREAD = Settings(threads=1)


def seconds_of(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def megabytes(server, field):
    status = Path(f"/proc/{server.popen.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


@contextmanager
def compose_stack(folder):
    stack = Stack(folder)
    try:
        os.environ.update(stack.aws_variables())
        stack.objects = stack.store()
        stack.api = stack.front_end("api").ready()
        until(lambda: "Answering with" in stack.api.log, seconds=600)
        yield stack
    finally:
        stack.close()


@contextmanager
def running(server):
    try:
        yield server.ready()
    finally:
        server.kill()


def workers(clips, folder, options):
    """The same clips with models loaded: in this process, then from upload to done."""
    warm_ups, clips = clips[:4], clips[4:]
    pipeline = Pipeline(Store(folder / "local"), PRESET, ONE_THREAD)

    def locally(paths):
        for path in paths:
            pipeline.extract(path, [Clip(video_id(path))], name=path.name)

    def through_the_service(paths):
        ids = [stack.api.upload(path, dataset="benchmark", label="a") for path in paths]
        until(lambda: not stack.objects.keys("pending"), seconds=3600, every=0.1)
        seconds = time.perf_counter()
        for id in ids:
            assert stack.api.status(id) == "done"
            stack.api.http.delete(f"/v1/videos/{id}")
        return seconds

    locally(warm_ups[:1])
    local, served = seconds_of(locally, clips), []
    with compose_stack(folder) as stack:
        for _ in range(2):
            worker = stack.worker()
            until(lambda worker=worker: "Taking jobs" in worker.log, seconds=600)
            while " done after" not in worker.log:
                through_the_service(warm_ups[: 1 + len(served)])
            began = time.perf_counter()
            served.append(through_the_service(clips) - began)
    return {
        "clips": len(clips),
        "local_seconds": local,
        "one_worker_seconds": served[0],
        "two_workers_seconds": served[1],
        "service_over_local": served[0] / local,
        "two_workers_over_one": served[0] / served[1],
    }


def upload(clips, folder, options):
    """A real MP4, padded with an empty box, into S3."""
    video = shutil.copyfile(next(c for c in clips if c.suffix == ".mp4"), folder / "large.mp4")
    padding = int(options.gigabytes * 1e9)
    with video.open("ab") as file:
        file.write((1).to_bytes(4) + b"free" + padding.to_bytes(8))
        file.truncate(file.tell() + padding - 16)
    with compose_stack(folder) as stack:
        before = megabytes(stack.api, "VmRSS")
        Path(f"/proc/{stack.api.popen.pid}/clear_refs").write_text("5")  # Resets the peak.
        seconds = seconds_of(stack.api.upload, video)
        added = megabytes(stack.api, "VmHWM") - before
    return {"gigabytes": options.gigabytes, "seconds": seconds, "added_megabytes": added}


def made_up_store(folder, count):
    """Records of videos that are done and labelled. Returns the ids."""
    store, template = Store(folder / "store"), Job.extraction(Clip(""), PRESET)
    ids = [hashlib.sha256(str(number).encode()).hexdigest() for number in range(count)]
    size = {"bytes": 1, "width": 2, "height": 2, "seconds": 3}
    for number, id in enumerate(ids):
        name, uploaded = f"{number}.mp4", datetime.now(UTC)
        done = {"id": id + template.id, "subject": id, "status": "done", "progress": 1}
        row = LabelledClip(dataset="all", video_id=id, name=name, labels=(f"class {number % 5}",))
        for key, record in {
            record_key(id): StoredVideo(id=id, name=name, uploaded=uploaded, **size),
            job_key(done["id"]): template.model_copy(update=done),
            row.key: row,
        }.items():
            (store.folder / key).parent.mkdir(parents=True, exist_ok=True)
            (store.folder / key).write_text(record.model_dump_json())
    return ids


def lists(clips, folder, options):
    """Two servers on folder stores, asked in turns."""
    paths = {
        "status": "/v1/videos/{}",
        "videos": "/v1/videos",
        "failed_videos": "/v1/videos?status=failed",
        "datasets": "/v1/datasets",
        "clips_of_a_label": "/v1/datasets/all?label=class 3",
    }
    figures, servers = {"videos": [1000, options.videos]}, {}
    with ExitStack() as cleanup:
        for number, count in enumerate(figures["videos"]):
            ids = made_up_store(folder / str(number), count)
            began = time.perf_counter()
            server = local_server(folder / str(number), "serve", "--model", options.model)
            servers[cleanup.enter_context(running(server))] = ids[:: count // 200]
            figures["seconds_to_build_the_index"] = time.perf_counter() - began
        for name, path in paths.items():
            times = {server: [] for server in servers}
            for turn in range(200):
                for server, ids in servers.items():
                    response = server.http.get(path.format(ids[turn])).raise_for_status()
                    times[server].append(1000 * response.elapsed.total_seconds())
            figures[f"{name}_ms"] = [median(each) for each in times.values()]
    ratios = [figures[f"{name}_ms"][1] / figures[f"{name}_ms"][0] for name in paths]
    return figures | {"worst_ratio": max(ratios)}


def predictor(clips, folder, options):
    """From file to answer: the Python call on one thread, and POST /v1/predictions."""
    cv2.setNumThreads(1)
    python, figures = Predictor.load(options.model, ONE_THREAD), {}
    python.predict(clips[0])
    for threads in (1, 2):
        began = time.perf_counter()
        arguments = (folder, "predictor", "--model", options.model)
        with running(local_server(*arguments, threads=threads)) as server:

            def ask(path, server=server):
                server.post(path, "/v1/predictions").raise_for_status()

            ready_seconds = time.perf_counter() - began
            ask(clips[0])
            if threads == 1:
                # In turns, so that a drift in the machine's speed falls on both.
                pairs = [(seconds_of(python.predict, c), seconds_of(ask, c)) for c in clips * 3]
                direct, http = (len(pairs) / sum(times) for times in zip(*pairs, strict=True))
                figures |= {"python_clips_per_second": direct, "http_clips_per_second": http}
                figures["http_over_python_time"] = direct / http
            with ThreadPoolExecutor(2 * threads) as pool:
                seconds = seconds_of(lambda pool=pool: list(pool.map(ask, clips * 3)))
            figures[f"busy_clips_per_second_on_{threads}"] = 3 * len(clips) / seconds
            peak = megabytes(server, "VmHWM")
    ratio = figures["busy_clips_per_second_on_2"] / figures["busy_clips_per_second_on_1"]
    return figures | {"two_cores_over_one": ratio, "ready_seconds": ready_seconds, "peak_mb": peak}


def main():
    parts = {part.__name__: part for part in (workers, upload, lists, predictor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="CLIPS", type=Path)
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"of {', '.join(parts)}")
    parser.add_argument("--clips", type=int, default=34, help="how many, spread over the folder")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--videos", type=int, default=100_000)
    parser.add_argument("--model", type=Path, help="the Kinetics-400 model if left out")
    options = parser.parse_args()
    options.model = (options.model or zero_shot_model(None, Settings())).resolve()
    found = sorted(path for path in options.folder.rglob("*") if path.suffix in (".mp4", ".avi"))
    clips = [found[n * len(found) // options.clips] for n in range(options.clips)]
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            figures = json.dumps({name: parts[name](clips, Path(folder), options)})
        print(re.sub(r"(\.\d{3})\d+", r"\1", figures), flush=True)


if __name__ == "__main__":
    main()
