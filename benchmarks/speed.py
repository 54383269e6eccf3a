"""Kinesight against the stock call: python benchmarks/speed.py CLIPS --model DIR --fast-model DIR

CLIPS is a folder of videos, and the models are `kinesight train`'s with the presets balanced and
fast. Everything runs on one thread, from file to answer, with rivals taking turns on each clip.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "KINESIGHT_THREADS"), "1")

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import trajectories
from stock import StockCall

from kinesight import Predictor
from kinesight.clips import Clip
from kinesight.presets import PRESETS
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.timeline import timeline
from kinesight.video import video_id
from kinesight_worker.pipeline import Pipeline

KINESIGHT = Path(sys.executable).with_name("kinesight")


def race(rivals, inputs, summary=np.mean):
    """Each rival's seconds an input. The first input only warms them up."""
    seconds = {name: [] for name in rivals}
    for each in inputs:
        for name, rival in rivals.items():
            began = time.perf_counter()
            rival(each)
            seconds[name].append(time.perf_counter() - began)
    return {name: summary(times[1:]) for name, times in seconds.items()}


def report(work, figure, target, **seconds):
    times = ", ".join(f"{name} {1000 * value:.0f} ms" for name, value in seconds.items())
    print(f"{work:36} {figure:6.2f}  target {target:8} {times}", flush=True)


def encode(clips, path, size_wh, seconds):
    """The clips, one after another and over again, as H.264 with x264's default keyframes."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.width, stream.height = size_wh
        number = 0
        while number < 30 * seconds:
            for clip in clips:
                with av.open(clip) as source:
                    for frame in source.decode(video=0):
                        if number < 30 * seconds:
                            scaled = frame.reformat(*size_wh, "yuv420p").to_ndarray()
                            fresh = av.VideoFrame.from_ndarray(scaled, "yuv420p")
                            container.mux(stream.encode(fresh))
                            number += 1
        container.mux(stream.encode())
    return path


def decode(path):
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def extractor(scratch):
    """Extracts a clip afresh each time."""
    store = Store(scratch / "store")
    pipeline = Pipeline(store, PRESETS["balanced"], Settings())

    def extract(path):
        clip = Clip(video_id(path))
        pipeline.extract(path, [clip], name=path.name)
        store.delete_below(f"features/{clip.video_id}")

    return extract


def against_stock(paths, default, fast, extract):
    rivals = {"stock": StockCall(), "default": default.predict, "fast": fast.predict}
    took = race(rivals | {"extract": extract}, paths)
    stock = took["stock"]
    for name, target in (("default", ">= 2"), ("fast", ">= 5")):
        report(f"predict, {name}, x stock", stock / took[name], target, stock=stock, own=took[name])
    report("extract, in stock calls", took["extract"] / stock, "<= 3", own=took["extract"])
    report("trajectories, x yardstick", trajectories.measure(paths)["ratio"], ">= 5")


def frames_in_memory(paths, scratch, predictor):
    pairs = []
    for number, path in enumerate(paths):
        with av.open(path) as source:
            frames = np.stack(
                [frame.to_ndarray(format="rgb24") for frame in source.decode(video=0)]
            )
        with av.open(file := scratch / f"{number}.nut", "w") as container:
            stream = container.add_stream("rawvideo", 25, pix_fmt="rgb24")
            stream.height, stream.width = frames.shape[1:3]
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        pairs.append((frames, file))
    rivals = {
        "array": lambda pair: predictor.predict(pair[0]),
        "file": lambda pair: predictor.predict(pair[1]),
    }
    took = race(rivals, pairs)
    report("predict, array / uncompressed file", took["array"] / took["file"], "<= 1", **took)


def from_cold(path, model):
    commands = {
        "stock": [sys.executable, Path(__file__).with_name("stock.py"), path],
        "own": [KINESIGHT, "predict", path, "--model", model],
        "help": [KINESIGHT, "--help"],
    }
    rivals = {
        name: lambda _, command=command: subprocess.run(command, check=True, capture_output=True)
        for name, command in commands.items()
    }
    took = race(rivals, range(3))
    report("--help, seconds", took.pop("help"), "< 0.3")
    report("cold predict, share of stock", took["own"] / took["stock"], "<= 0.33", **took)


def large_frames(path, scratch, works):
    small = encode([path], scratch / "240p.mp4", (426, 240), 3)
    for name, size_wh in (("1080p", (1920, 1080)), ("4K", (3840, 2160))):
        large = encode([path], scratch / f"{name}.mp4", size_wh, 3)
        for work, do in works.items():
            rivals = {
                "large": lambda _, do=do, large=large: do(large),
                "decode": lambda _, large=large: decode(large),
                "small": lambda _, do=do: do(small),
            }
            took = race(rivals, range(3), min)
            ratio = took["large"] / (took["decode"] + took["small"])
            report(f"{work} {name} / (decode + 240p)", ratio, "<= 1.3", **took)


def long_videos(paths, scratch, predictor):
    def lengthened(work, clips, seconds, repeats):
        short = encode(clips, scratch / "short.mp4", (320, 240), seconds)
        long = encode(clips, scratch / "long.mp4", (320, 240), 10 * seconds)
        took = race({"short": lambda _: work(short), "long": lambda _: work(long)}, repeats, min)
        return took["long"] / took["short"], took

    for seconds in (3, 30):
        ratio, took = lengthened(predictor.predict, paths[:2], seconds, range(4))
        report(f"predict, {10 * seconds} s / {seconds} s", ratio, "<= 2", **took)
    # Windows overlap less at a video's ends, which makes a very short one cheap for its length.
    watch = partial(timeline, predictor)
    for seconds in (12, 30):
        ratio, took = lengthened(watch, paths[:2], seconds, range(2))
        report(f"timeline, {10 * seconds} s / {seconds} s", ratio, "<= 11", **took)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--fast-model", type=Path, required=True)
    parser.add_argument("--count", type=int, default=20, help="how many clips to time")
    parser.add_argument("--stock-only", action="store_true", help="only the rows of short clips")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    found = sorted(path for path in arguments.clips.rglob("*") if path.suffix in (".mp4", ".avi"))
    paths = [found[i] for i in np.random.default_rng(0).permutation(len(found))]
    paths = paths[: arguments.count + 1]
    default, fast = Predictor.load(arguments.model), Predictor.load(arguments.fast_model)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        extract = extractor(scratch)
        against_stock(paths, default, fast, extract)
        frames_in_memory(paths, scratch, default)
        if not arguments.stock_only:
            from_cold(paths[0], arguments.model)
            large_frames(paths[0], scratch, {"predict": default.predict, "extract": extract})
            long_videos(paths, scratch, default)


if __name__ == "__main__":
    main()
