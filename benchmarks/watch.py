"""What `kinesight watch` costs, and how it copes: python benchmarks/watch.py MODEL DATA PART...

MODEL is trained on DATA/room, and DATA/crowd has a scene in constant motion. Cameras are RTSP
streams from MediaMTX, which shares the cores, as do their publishers. Linux only.
"""

import os
import sys
from pathlib import Path

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
sys.path.append(str(Path(__file__).resolve().parents[1]))

import argparse
import csv
import random
import socketserver
import tempfile
import threading
import time
import timeit
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from statistics import median
from urllib.parse import quote

import av
import cv2
import numpy as np
import psutil

from kinesight.events.cameras import camera_statuses
from kinesight.events.records import CameraEvent, event_key
from kinesight.store import Store
from kinesight.video import open_video
from kinesight_services.event_index import EventIndex, _row
from tests.services.cameras import PASSWORD, Hook, Mosquitto, Publisher, RtspServer, Watch, toml
from tests.services.stack import until

RATE = 15
VGA, HD = (640, 480), (1280, 720)
BITS_PER_SECOND = {VGA: 1_000_000, HD: 2_500_000, (320, 240): 200_000}


class Bench(ExitStack):
    def __init__(self, arguments):
        super().__init__()
        self.arguments, self.folder = (
            arguments,
            Path(self.enter_context(tempfile.TemporaryDirectory())),
        )
        self.server, self.hook = RtspServer(self.folder), Hook()
        self.callback(self.server.kill)
        self.room = sorted((arguments.data / "room").glob("*.mp4"))

    def footage(self, source, size_wh, seconds, *, still=False, noise_level=3):
        """As a camera sends it: with sensor noise, a clock, and a keyframe every two seconds."""
        path = (
            self.arguments.cache / f"{source.stem}-{size_wh[0]}-{seconds}-{still}-{noise_level}.mp4"
        )
        if path.exists():
            return path
        path.parent.mkdir(exist_ok=True)
        noise = np.empty((*size_wh[::-1], 1), np.int16)
        options = {"preset": "veryfast", "bf": "0", "g": str(2 * RATE), "sc_threshold": "0"}
        with open_video(source) as video, av.open(path, "w") as output:
            stream = output.add_stream("libx264", RATE, options=options)
            stream.width, stream.height = size_wh
            stream.bit_rate = BITS_PER_SECOND[size_wh]
            ticks = range(seconds * RATE)
            frames = [*video.at_ticks([0])] * len(ticks) if still else video.at_ticks(ticks)
            for tick, frame in enumerate(frames):
                cv2.randn(noise, 0, noise_level)
                pixels = (frame.rgb(size_wh) + noise).clip(0, 255).astype(np.uint8)
                clock = f"2027-01-04 12:00:{tick // RATE:02}"
                scale = size_wh[1] / 800
                cv2.putText(pixels, clock, (8, size_wh[1] // 20), 0, scale, (255, 255, 255))
                output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            output.mux(stream.encode())
        return path

    def moving(self, size_wh):
        return self.footage(self.arguments.data / "crowd" / "campus.avi", size_wh, 20)

    def publish(self, name, *playlist, **options):
        publisher = Publisher(self.server, name, *playlist, **options)
        self.callback(publisher.stop)
        return publisher

    def watch(self, names, alerts=None, urls=None, machine="one"):
        cameras = [{"name": name, "url": self.server.url(name)} for name in names]
        cameras += [{"name": name, "url": url} for name, url in (urls or {}).items()]
        alerts = alerts or [{"webhook": self.hook.url}]
        (self.folder / "cameras.toml").write_text(toml(cameras, alerts))
        watcher = Watch(self.folder, "--model", self.arguments.model.absolute(), machine=machine)
        self.callback(watcher.kill)
        return watcher

    def statuses(self):
        return {each.name: each for each in camera_statuses(Store(self.folder / "store"))}

    def delays(self):
        """From each action's start on its camera's timeline to its webhook."""
        return [
            received - datetime.fromisoformat(alert["time"]).timestamp()
            for alert, received in zip(self.hook.alerts, self.hook.times, strict=False)
            if alert["event"] == "start"
        ]


def cpu_seconds(watcher):
    return sum(psutil.Process(watcher.popen.pid).cpu_times()[:2])


def megabytes(watcher):
    return psutil.Process(watcher.popen.pid).memory_info().rss / 1e6


def pace(bench, watcher, names, seconds):
    for name in names:
        watcher.wait_for(camera=name, event="connected")
    time.sleep(6)
    cpu, lags = cpu_seconds(watcher), []
    for _ in range(seconds):
        time.sleep(1)
        lags += [each.lag_seconds for each in bench.statuses().values() if each.name in names]
    cores, statuses = (cpu_seconds(watcher) - cpu) / seconds, bench.statuses()
    print(
        f"{len(names)} cameras: {cores:.2f} cores, {megabytes(watcher):.0f} MB, "
        f"{sum(statuses[name].frames for name in names)} frames, "
        f"{sum(statuses[name].dropped_frames for name in names)} dropped, "
        f"lag {median(lags):.2f} s and at most {max(lags):.2f} s"
    )


def many(bench):
    names, clip = [f"camera{n}" for n in range(bench.arguments.cameras)], bench.moving(VGA)
    for name in names:
        bench.publish(name, clip)
    pace(bench, bench.watch(names), names, 45)


def memory(bench):
    clip, used = bench.moving(HD), {}
    for number in range(7):
        bench.publish(f"camera{number}", clip)
    for count in (1, 7):
        watcher = bench.watch([f"camera{n}" for n in range(count)], machine=str(count))
        watcher.wait_for(count, event="connected")
        time.sleep(30)
        used[count] = megabytes(watcher)
        watcher.stop()
    print(f"1 camera {used[1]:.0f} MB, each further one {(used[7] - used[1]) / 6:.1f} MB")


def still(bench):
    """Against PyAV alone, which receives and decodes the same streams at the same time."""
    size_wh, count = HD if bench.arguments.hd else VGA, bench.arguments.cameras
    clip = bench.footage(bench.room[0], size_wh, 20, still=True, noise_level=bench.arguments.noise)
    names, stop, clocks = [f"camera{n}" for n in range(count)], threading.Event(), []

    def decode(name):
        url = bench.server.url(name).replace("${CAMERA_PASSWORD}", quote(PASSWORD))
        clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
        with av.open(url, container_options={"rtsp_transport": "tcp"}) as container:
            container.streams.video[0].codec_context.thread_count = 1
            any(stop.is_set() for _ in container.decode(video=0))

    for name in names:
        bench.publish(name, clip)
        threading.Thread(target=decode, args=(name,), daemon=True).start()
    watcher = bench.watch(names)
    watcher.wait_for(count, event="connected")
    time.sleep(30)
    before = np.array([cpu_seconds(watcher), sum(map(time.clock_gettime, clocks))])
    time.sleep(40)
    after = np.array([cpu_seconds(watcher), sum(map(time.clock_gettime, clocks))])
    watching, decoding = 1000 * (after - before) / 40 / count
    stop.set()
    print(
        f"{count} still at {size_wh[1]}p: {watching:.1f} ms a second, decoding {decoding:.1f}, "
        f"ratio {watching / decoding:.2f}, health {bench.statuses()[names[0]].health}"
    )


def latency(bench):
    """On the recordings of fold A, against the model's own starts and against the labels."""
    with (bench.arguments.data / "room" / "ranges.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] == "A" and row["start"]]
    videos = sorted({row["path"] for row in rows})
    clips = [bench.arguments.data / "room" / video for video in videos]
    began = {v: bench.publish(v, clip).began[0][1] for v, clip in zip(videos, clips, strict=True)}
    bench.watch(videos)
    time.sleep(90)
    delays, ranges = [], [row for row in rows if 12 < float(row["start"]) < 86]
    for row in ranges:
        start, end = (began[row["path"]] + float(row[edge]) for edge in ("start", "end"))
        delays += [
            received - start
            for alert, received in zip(bench.hook.alerts, bench.hook.times, strict=False)
            if (alert["camera"], alert["label"]) == (row["path"], row["label"])
            and start - 1 < datetime.fromisoformat(alert["time"]).timestamp() < end
        ][:1]
    own = bench.delays()
    print(f"From the timeline's start: median {median(own):.2f} s, {len(own)} alerts")
    print(f"From the labelled start: median {median(delays):.2f} s, {len(delays)} of {len(ranges)}")


def hostile(bench):
    """Four good cameras, beside one that hangs, one that floods and one that sends rubbish."""

    class Rubbish(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                while True:
                    self.request.sendall(random.randbytes(2**16))

    rubbish = bench.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Rubbish))
    rubbish.daemon_threads = True
    threading.Thread(target=rubbish.serve_forever, daemon=True).start()
    names, clip = [f"camera{n}" for n in range(4)], bench.moving(VGA)
    hanging = [bench.publish(name, clip) for name in [*names, "hangs"]][-1]
    bench.publish("floods", clip, speed=50)
    urls = {"rubbish": f"tcp://127.0.0.1:{rubbish.server_address[1]}"}
    watcher = bench.watch([*names, "hangs", "floods"], urls=urls)
    watcher.wait_for(camera="hangs", event="connected")
    hanging.running.clear()
    pace(bench, watcher, names, 30)
    print({name: each.health for name, each in bench.statuses().items()})


def outage(bench):
    """Receiver and broker are down for five minutes, and meanwhile the watcher is killed."""
    broker = Mosquitto(bench.folder)
    bench.callback(broker.kill)
    broker.kill()
    bench.hook.status, names = 503, ["hall", "ward"]
    for name in names:
        bench.publish(name, bench.room[0])
    watcher = bench.watch(names, [{"webhook": bench.hook.url, "mqtt": broker.url}])
    time.sleep(150)
    watcher.kill()
    watcher.start()
    time.sleep(150)
    raised = watcher.events(event="start")
    # The subscriber must be back before the watcher is.
    psutil.Process(watcher.popen.pid).suspend()
    broker.start()
    messages, bench.hook.status, began = broker.subscribe(), 204, time.time()
    psutil.Process(watcher.popen.pid).resume()
    until(lambda: not any(each.waiting_alerts for each in bench.statuses().values()))
    heard = {"webhook": str(bench.hook.alerts), "mqtt": str(messages)}
    for kind, text in heard.items():
        places = [[text.find(e["id"]) for e in raised if e["camera"] == name] for name in names]
        arrived = sum(place >= 0 for each in places for place in each)
        in_order = all(each == sorted(each) for each in places)
        print(f"{kind}: {arrived} of {len(raised)} in {time.time() - began:.0f} s, {in_order=}")


def takeover(bench):
    names = [f"camera{n}" for n in range(4)]
    for name in names:
        bench.publish(name, bench.moving(VGA))
    first, second = bench.watch(names), bench.watch(names, machine="two")
    until(lambda: len({c.watcher for c in bench.statuses().values() if c.health == "ok"}) == 2)
    time.sleep(10)
    first.kill()
    killed, connections = time.time(), len(second.events(event="connected"))
    second.wait_for(connections + 2, event="connected")
    print(f"The dead watcher's cameras were watched again after {time.time() - killed:.0f} s")


def soak(bench):
    """Every 20 s one of three cameras drops or hangs, and the one before it returns."""
    names = ["hall", "ward", "door"]
    clip = bench.footage(bench.room[0], (320, 240), 70)
    publishers = {name: Publisher(bench.server, name, clip) for name in names}
    watcher = bench.watch(names)
    process = psutil.Process(watcher.popen.pid)
    for step in range(3 * bench.arguments.minutes):
        name = names[step % len(names)]
        publishers[name].running.clear() if step % 2 else publishers[name].stop()
        time.sleep(20)
        publishers[name].stop()
        publishers[name] = Publisher(bench.server, name, clip)
        if step % 6 == 5:
            print(
                f"{(step + 1) // 3} min: {megabytes(watcher):.1f} MB, {process.num_fds()} files, "
                f"{process.num_threads()} threads, {len(watcher.events())} events",
                flush=True,
            )
    watcher.stop()
    for publisher in publishers.values():
        publisher.stop()


def lists(bench):
    """Events are put straight into the index. Rebuilding it is timed on real objects."""
    store, now = Store(bench.folder / "store"), time.time()

    def event(n):
        label = "fall" if n % 5000 == 0 else "sitting"
        return CameraEvent.at(now - 2 * n, camera=f"c{n % 16}", event="start", label=label)

    for each in map(event, range(10_000)):
        store.put(event_key(each.id), each.model_dump_json().encode())
    index, began = EventIndex(store, bench.folder), time.perf_counter()
    index.catch_up()
    print(f"Rebuilding reads {10_000 / (time.perf_counter() - began):.0f} events a second")
    for numbers in (range(0), range(10_000, 1_000_000)):
        with index._transaction() as database:
            rows = (_row(event(n), "") for n in numbers)
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        for camera, label in ((None, None), ("c3", None), (None, "fall"), ("c3", "fall")):
            page = partial(index.page, kinds=[], camera=camera, label=label, cursor=None, limit=100)
            seconds = median(timeit.repeat(page, number=1, repeat=21))
            print(f"{10_000 + len(numbers)} events, {camera=}, {label=}: {1000 * seconds:.1f} ms")


PARTS = {
    part.__name__: part
    for part in (many, memory, still, latency, hostile, outage, takeover, soak, lists)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--cameras", type=int, default=16, help="for many and still")
    parser.add_argument("--hd", action="store_true", help="still cameras are 720p")
    parser.add_argument("--noise", type=int, default=3, help="of still cameras, in grey levels")
    parser.add_argument("--minutes", type=int, default=30, help="of the soak")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "watch-footage"))
    arguments = parser.parse_args()
    for part in arguments.parts:
        with Bench(arguments) as bench:
            PARTS[part](bench)
