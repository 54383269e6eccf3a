"""Speed of the trajectories on one thread, and their agreement with the reference program.

    python benchmarks/trajectories.py DATA [--clips N]

DATA holds `hmdb10/` and `idt-reference/clip-means.npz`: the reference's mean descriptor over the
first 80 frames of each of 100 clips.
"""

import argparse
import time
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from kinesight.settings import Settings
from kinesight.video import open_video
from kinesight_worker.trajectories import DESCRIPTOR, PARTS, extract_trajectories
from kinesight_worker.trajectories.extract import track

ONE_THREAD = Settings(threads=1)
REFERENCE_FRAMES = 80
YARDSTICK_PAIRS = 10


def measure(paths) -> dict:
    """Frames a second: ours from file to rows, and one Farnebäck flow on decoded frames."""
    cv2.setNumThreads(1)
    extract_trajectories(paths[0], settings=ONE_THREAD)  # Loads or compiles the kernels.
    frames = ours = yardstick = 0
    for path in paths:
        with open_video(path, settings=ONE_THREAD) as video:
            count = sum(1 for _ in video.frames())
        pairs = list(pairwise(first_greys(path, YARDSTICK_PAIRS + 1)))
        started = time.process_time()
        for before, after in pairs:
            cv2.calcOpticalFlowFarneback(before, after, None, 0.5, 3, 15, 3, 5, 1.2, 0)
        yardstick += (time.process_time() - started) / len(pairs) * (count - 1)
        started = time.process_time()
        extract_trajectories(path, settings=ONE_THREAD)
        ours += time.process_time() - started
        frames += count
    return {
        "frames": frames,
        "yardstick_fps": frames / yardstick,
        "kinesight_fps": frames / ours,
        "ratio": yardstick / ours,
    }


def correlations(paths, reference_means) -> dict:
    """Pearson's r for each part of the clips' mean descriptors, less the mean over clips."""
    ours = np.array([mean_row(path) for path in paths])
    theirs = np.zeros_like(ours)
    theirs[:, DESCRIPTOR] = reference_means
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    return {
        name: float(np.corrcoef(ours[:, part].ravel(), theirs[:, part].ravel())[0, 1])
        for name, part in PARTS.items()
    }


def mean_row(path):
    greys = first_greys(path, REFERENCE_FRAMES)
    return track(greys, greys[0].shape[::-1]).rows().mean(axis=0)


def first_greys(path, count):
    with open_video(path, settings=ONE_THREAD) as video:
        return [frame.grey() for frame in islice(video.frames(), count)]


def reference_clips(data, count):
    """`count` of the reference's clips, evenly spread over its classes, and their means."""
    reference = np.load(data / "idt-reference" / "clip-means.npz")
    chosen = np.unique(np.linspace(0, len(reference["path"]) - 1, count).round().astype(int))
    return [data / "hmdb10" / path for path in reference["path"][chosen]], reference["mean"][chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=int, default=100)
    options = parser.parse_args()
    paths, means = reference_clips(options.data, options.clips)
    speed = measure(paths[::5])
    print(
        f"{speed['kinesight_fps']:.0f} frames/s against Farnebäck's {speed['yardstick_fps']:.1f}: "
        f"{speed['ratio']:.1f} times, over {speed['frames']} frames"
    )
    for name, value in correlations(paths, means).items():
        print(f"{name}: r = {value:.2f} over {len(paths)} clips")


if __name__ == "__main__":
    main()
