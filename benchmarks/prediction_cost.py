"""The CPU time and accuracy of `predict`, beside release 0.1.0's.

    python benchmarks/prediction_cost.py LABELS.csv --store STORE --keep MODELS

Each release trains a model, unless it is in MODELS already. They then take turns at each test clip.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from release import MAIN, ONE_THREAD, PYTHON, environments

from kinesight.settings import Settings
from kinesight_workflows.dataset import read_dataset

# Answers each path on its input with the best class and the CPU seconds that it took.
PREDICT = """
import json, sys, time
from kinesight import Predictor
predictor = Predictor.load(sys.argv[1])
for line in sys.stdin:
    began = time.process_time()
    label = predictor.predict(line.strip())[0].label
    print(json.dumps([label, time.process_time() - began]), flush=True)
"""


def answer(process, example):
    print(example.path, file=process.stdin, flush=True)
    label, seconds = json.loads(process.stdout.readline())
    return label in example.labels, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels")
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="A folder for the models.")
    options = parser.parse_args()
    examples = read_dataset(options.labels, Settings(store_url=str(options.store))).examples
    tested, processes = [example for example in examples if example.split == "test"], {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        for name, variables in environments(Path(scratch)).items():
            model = (options.keep or Path(scratch)) / name
            variables |= {"KINESIGHT_STORE_URL": str(options.store)}
            if not model.exists():
                train = [*MAIN, "train", options.labels, "--out", model]
                subprocess.run(train, env=variables, check=True, capture_output=True)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen(
                [*PYTHON, PREDICT, model], env=variables | ONE_THREAD, **pipes
            )
            processes[name] = running.enter_context(process)
        # The first answer also warms each process up, and is not counted.
        rows = [[answer(each, e) for each in processes.values()] for e in tested[:1] + tested][1:]
    means = np.mean(rows, axis=0)
    for name, (accuracy, seconds) in zip(processes, means, strict=True):
        print(f"{name}: {1000 * seconds:.0f} ms a clip, {accuracy:.1%} of {len(tested)} right")
    print(f"Ratio of the times: {means[1, 1] / means[0, 1]:.3f}")


if __name__ == "__main__":
    main()
