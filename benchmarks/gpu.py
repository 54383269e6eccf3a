"""Checks and times the GPU path against this machine's own cores.

    python benchmarks/gpu.py LABELS.csv

The label file needs test clips. Each device extracts into an empty store, trains, and predicts.
The exit status is 1 if the GPU's features or answers differ from the CPU's.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import kinesight
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features, titles
from kinesight.inference import gpu
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_workflows.dataset import extracted, read_dataset
from kinesight_workflows.download import download_models
from kinesight_workflows.progress import ignore_progress

LEAST_COSINE, LEAST_AGREEMENT, MOST_ACCURACY_LOST = 0.995, 0.97, 0.03
PREDICTED_CLIPS = 100


@contextmanager
def timed(seconds, job):
    began = time.perf_counter()
    yield
    seconds[job] = time.perf_counter() - began


def measure(labels, tested, settings, model, served):
    """Seconds by job, the accuracy of a new `model`, and the answers of the `served` one."""
    seconds = {}
    dataset = read_dataset(labels, settings)
    with timed(seconds, "extraction"):
        extracted(dataset, Features(Store(settings.store_url), Preset()), settings)
    with timed(seconds, "training"):
        metrics = kinesight.train(
            labels, model, settings=settings, on_progress=ignore_progress
        ).metrics
    predictor = kinesight.Predictor(served, settings.with_threads(1))
    predictor.predict(tested[0].path)

    def answer(example):
        return predictor.predict(example.path, start=example.clip.start, end=example.clip.end)[0]

    with timed(seconds, "predictions, one at a time"):
        answers = [answer(example).label for example in tested]
    with timed(seconds, "predictions, on all cores"), ThreadPoolExecutor(settings.threads) as pool:
        list(pool.map(answer, tested))
    return seconds, metrics["test"]["rgb_only"]["accuracy"], np.array(answers)


def median_cosines(clips, stores):
    def vectors(store, clip):
        features = Features(Store(store), Preset())
        teachers = features.descriptors(clip)
        arrays = {name: teachers[name] for name in titles(features.preset.teachers)}
        del arrays["idt"]  # No network has a part in it.
        return {n: normalised(a.ravel()) for n, a in (features.encoding(clip) | arrays).items()}

    pairs = [[vectors(store, clip) for store in stores] for clip in clips]
    return {n: np.median([a[n] @ b[n] for a, b in pairs if a[n].any()]) for n in pairs[0][0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels")
    parser.add_argument(
        "--rehearse", action="store_true", help="With no GPU, run its server on the CPU."
    )
    options = parser.parse_args()
    if options.rehearse:
        [os.environ[gpu.SOCKETS_VARIABLE]] = gpu.serve(["cpu"])
    gpu.start(Settings(device="cuda"))
    download_models(Preset(), Settings(device="cpu"), ignore_progress)
    with tempfile.TemporaryDirectory() as scratch:
        folder, devices = Path(scratch), ("cpu", "auto" if options.rehearse else "cuda")
        both = [Settings(device=each, store_url=str(folder / f"{each}-store")) for each in devices]
        examples = read_dataset(options.labels, both[0]).examples
        tested = [example for example in examples if example.split == "test"]
        tested = tested[:: -(-len(tested) // PREDICTED_CLIPS)]
        runs = [
            measure(options.labels, tested, each, folder / each.device, folder / "cpu")
            for each in both
        ]
        cosines = median_cosines([e.clip for e in tested], [each.store_url for each in both])
    (on_cpu, on_gpu), accuracies, answers = zip(*runs, strict=True)
    print(f"{len(examples)} clips, {both[0].threads} cores, {len(gpu.sockets(both[1]))} GPUs")
    for job, seconds in on_cpu.items():
        ratio = seconds / on_gpu[job]
        print(f"{job}: CPU {seconds:.1f} s, GPU {on_gpu[job]:.1f} s, {ratio:.2f} times as fast")
    print("Median cosines:", ", ".join(f"{name} {each:.4f}" for name, each in cosines.items()))
    agreement = np.mean(answers[0] == answers[1])
    print(f"One model gives the same answer on both for {agreement:.0%} of {len(tested)} clips")
    print(f"Accuracy: CPU {accuracies[0]:.1%}, GPU {accuracies[1]:.1%}")
    is_right = (
        cosines["layers"] >= LEAST_COSINE
        and agreement >= LEAST_AGREEMENT
        and accuracies[1] >= accuracies[0] - MOST_ACCURACY_LOST
    )
    raise SystemExit(0 if is_right else "The GPU's results differ from the CPU's.")


if __name__ == "__main__":
    main()
