"""How long a search takes among many clips.

    python benchmarks/search.py [--clips N]

The store has a folder for every video. The clips' vectors are random and of the real size, so
this times searching and keeping the index current, and not the first reading of the features.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from kinesight.features import Features
from kinesight.overlays import write_mp4
from kinesight.presets import Preset
from kinesight.search import SearchIndex, matches
from kinesight.search.vectors import MOTION_WIDTH, unit
from kinesight.store import Store

WIDTHS = {"look": 512, "motion": MOTION_WIDTH}
RANDOM = np.random.default_rng(0)


class RandomIndex(SearchIndex):
    def _read_video(self, video_id):
        row = {"video": np.frombuffer(video_id.encode(), np.uint8), "ticks": np.array([0, 30])}
        return [row | {name: random_vector(name).astype(np.float16) for name in WIDTHS}]


def random_vector(aspect):
    return unit(RANDOM.standard_normal(WIDTHS[aspect]))


def seconds(action, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return round(median(times), 3)


def measure(folder, clips):
    features = Features(Store(folder / "store"), Preset())
    for number in range(clips):
        video = folder / "store" / "features" / f"{number:064x}"
        video.mkdir(parents=True)
        (video / "facts.json").write_text('{"width": 320, "height": 240, "seconds": 2}')
        os.utime(video, (1, 1))
    index = RandomIndex(features, folder / "index")
    index.resynchronise()

    def search(aspect):
        assert len(list(islice(matches(index, random_vector(aspect), aspect), 10))) == 10

    def search_after_upload():
        index.touch(f"{0:064x}")
        search("look")

    picture = RANDOM.integers(0, 255, (60, 80, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    with (folder / "query.mp4").open("wb") as file:
        write_mp4(file, (np.roll(picture, step, axis=1) for step in range(30)))
    command = [Path(sys.executable).with_name("kinesight"), "similar", folder / "query.mp4"]
    settings = {"KINESIGHT_STORE_URL": str(folder / "store"), "KINESIGHT_CACHE_DIR": str(folder)}

    def whole_command():
        arguments = [*command, "--by", "motion"]
        subprocess.run(arguments, env=os.environ | settings, check=True, capture_output=True)

    return {
        "clips": len(index),
        "look_or_text_seconds": seconds(lambda: search("look")),
        "motion_seconds": seconds(lambda: search("motion")),
        "first_search_after_an_upload_seconds": seconds(search_after_upload),
        "load_and_compare_with_store_seconds": seconds(
            lambda: SearchIndex(features, folder / "index").resynchronise()
        ),
        "whole_command_seconds": seconds(whole_command, 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(scratch), parser.parse_args().clips), indent=2))
