"""Training time and peak memory against clips: python benchmarks/training_scale.py LABELS.csv

The clips' features are extracted into KINESIGHT_STORE_URL, a folder, if they are not there. Larger
sets are copies of them: teachers and motion are linked, and the backbone's features get noise.
Each size trains in a process of its own, with a tenth of its clips as the test.
"""

import argparse
import hashlib
import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from kinesight.features import Features, feature_key
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_trainer.recipe_files import read_recipe
from kinesight_worker.backbones import Backbone
from kinesight_workflows.dataset import extracted, read_dataset

NOISE = 0.3


def copies(originals, count, source, target):
    random, examples = np.random.default_rng(0), []
    originals = [originals[at] for at in random.permutation(len(originals))]
    for number in range(count):
        turn, at = divmod(number, len(originals))
        example = originals[at]
        clip = replace(example.clip, video_id=hashlib.sha256(str(number).encode()).hexdigest())
        folder = target.store.folder / "features" / clip.video_id
        folder.mkdir(parents=True)
        for file in (source.store.folder / "features" / example.clip.video_id).iterdir():
            if not file.name.startswith(source.preset.backbone.key):
                (folder / file.name).symlink_to(file.absolute())
        noisy = {
            name: array + random.normal(0, NOISE * array.std(), array.shape).astype(array.dtype)
            for name, array in source.encoding(example.clip).items()
        }
        key = feature_key(clip.video_id, source.preset.backbone, source.ticks(example.clip))
        target.store.put_arrays(key, noisy)
        split = "test" if number % 10 == 9 else "train"
        examples.append(
            replace(example, clip=clip, split=split, group=f"{turn} {example.group or at}")
        )
    return examples


def measure(examples, store, recipe, backbone, settings):
    from kinesight_trainer.train import train

    features = Features(Store(store), recipe.preset)
    with tempfile.TemporaryDirectory() as folder:
        began, cpu_began = time.perf_counter(), time.process_time()
        train(examples, features, recipe, {"backbone.onnx": backbone}, Path(folder), settings)
        return {
            "clips": len(examples),
            "seconds": round(time.perf_counter() - began, 1),
            "cpu_seconds": round(time.process_time() - cpu_began, 1),
            "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    parser.add_argument("--clips", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--recipe", type=Path, help="A TOML file over the default preset.")
    arguments = parser.parse_args()
    settings, recipe = Settings(), read_recipe(file=arguments.recipe)
    source = Features(Store(settings.store_url), recipe.preset)
    originals = extracted(read_dataset(arguments.labels, settings), source, settings).examples
    backbone = Backbone(recipe.preset.backbone, settings).export()
    results = []
    with tempfile.TemporaryDirectory() as store:
        target = Features(Store(store), recipe.preset)
        examples = copies(originals, max(arguments.clips), source, target)
        for count in sorted(arguments.clips):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                job = process.submit(measure, examples[:count], store, recipe, backbone, settings)
                results.append(job.result())
            print(json.dumps(results[-1]), flush=True)
    least, most = results[0], results[-1]
    print(
        f"{most['clips'] / least['clips']:.0f} times the clips took "
        f"{most['seconds'] / least['seconds']:.1f} times as long, and {most['peak_gb']} GB at most."
    )


if __name__ == "__main__":
    main()
