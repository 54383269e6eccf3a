"""Models that are trained on recordings: their timelines' accuracy, and their cost beside 0.1.0's.

    python benchmarks/timelines.py DATA --store STORE

DATA holds `suturing/` and `room/`, each with a `ranges.csv`, and `weizmann/` and `hmdb10/`. The
store keeps the features from one run to the next.
The costs are measured with empty stores, so run nothing else meanwhile.
"""

import argparse
import csv
import json
import resource
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from release import MAIN, ONE_THREAD, PYTHON, environments

import kinesight
from kinesight.features import Features
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.timeline import Segment
from kinesight.timeline.metrics import Recording, score_timelines
from kinesight.timeline.recording import decoded, stored_spans
from kinesight.video import video_id

# For each data set: the column that its folds go by, the values that each tests, and its flags.
FOLDS = {
    "suturing": ("group", ["DH", "BF", "CG", "EI"], {}),
    "room": ("fold", ["A", "B", "C"], {"background": "other"}),
}
# Prints the CPU seconds of the timelines alone, without loading the model.
TIMELINES = """
import sys, time
from kinesight import Predictor
from kinesight.timeline import timeline
predictor, began = Predictor.load(sys.argv[1]), time.process_time()
for video in sys.argv[2:]:
    timeline(predictor, video)
print(time.process_time() - began)
"""


def fold_labels(folder, fold, out, most_trained=None, with_unlabelled=False):
    """Writes a label file that tests one fold, and returns its rows."""
    column = FOLDS[folder.name][0]
    with (folder / "ranges.csv").open() as table:
        rows = [
            {key: row[key] for key in ("label", "start", "end")}
            | {"path": str(folder / row["path"]), "group": row.get("group", "")}
            | {"split": "test" if row[column] in fold else "train"}
            for row in csv.DictReader(table)
        ]
    trained = sorted({row["path"] for row in rows if row["split"] == "train" and row["end"]})
    kept = trained[:: -(-len(trained) // most_trained)] if most_trained else None
    others = {
        r["path"]: r for r in rows if kept and r["split"] == "train" and r["path"] not in kept
    }
    rows = [row for row in rows if row["path"] not in others]
    if with_unlabelled:
        rows += [row | dict.fromkeys(("label", "start", "end"), "") for row in others.values()]
    with out.open("w") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return rows


def live_accuracy(predictor, rows):
    """The stream's network and decoder, on the stored features of the test recordings."""
    card, recordings = predictor.card, []
    features = Features(Store(predictor.settings.store_url), card.preset)
    for path in {row["path"] for row in rows if row["split"] == "test"}:
        own = [row for row in rows if row["path"] == path and row["label"] != card.background]
        truth = [Segment(float(r["start"]), float(r["end"]), r["label"], 1) for r in own]
        id = video_id(Path(path))
        blank = Recording(features.facts(id).seconds, truth, [])
        spans = stored_spans(predictor, features, id, live=True)
        [found] = decoded(spans, card, blank.seconds, [None], live=True)
        recordings.append(replace(blank, found=found))
    return score_timelines(recordings)["frame_accuracy"]


def unrelated_share(predictor, data):
    """The share that is called unknown, of 10 Weizmann clips and 20 of hmdb10."""
    clips = sorted(data.glob("weizmann/*/*"))[::9] + sorted(data.glob("hmdb10/*/*"))[::50]
    return np.mean([predictor.predict(clip).unknown for clip in clips])


def accuracy(folder, options, scratch):
    _, folds, flags = FOLDS[folder.name]
    runs, settings = [], Settings(store_url=str(options.store))
    for fold in [each for each in folds if not options.folds or each in options.folds]:
        rows = fold_labels(
            folder, fold, scratch / "labels.csv", options.recordings, options.unlabelled
        )
        training = kinesight.train(
            scratch / "labels.csv",
            scratch / f"{folder.name}-{fold}",
            **flags | {"method": options.method, "alpha": options.alpha, "seed": options.seed},
            settings=settings,
            on_progress=lambda progress: None,
        )
        metrics, is_temporal = training.metrics, training.predictor.card.has_temporal
        runs.append(metrics["timeline"] | {"ranges": metrics["test"]["rgb_only"]["accuracy"]})
        runs[-1]["ranges_unknown"] = metrics["unknown_test_share"]
        runs[-1]["unrelated_unknown"] = unrelated_share(training.predictor, folder.parent)
        runs[-1]["live"] = live_accuracy(training.predictor, rows) if is_temporal else np.nan
        print(f"{folder.name} {fold} ({metrics['method']}): {summary(runs[-1:])}", flush=True)
    if len(runs) > 1:
        print(f"{folder.name}, all folds: {summary(runs)}", flush=True)


def summary(runs):
    keys = ("frame_accuracy", "segment_f1", "live", "empty_accuracy", "ranges")
    keys += ("unknown_share", "ranges_unknown", "unrelated_unknown")
    parts = [f"{key} {100 * np.mean([run[key] for run in runs]):.1f}" for key in keys]
    if "fall" in runs[0]["classes"]:
        falls, lying = ([run["classes"][label] for run in runs] for label in ("fall", "lying"))
        found = sum(round(each["recall"] * each["events"]) for each in falls)
        parts.append(f"falls {found} of {sum(each['events'] for each in falls)}")
        parts.append(f"false falls {sum(each['false_alarms'] for each in falls)}")
        parts.append(f"lying time {100 * np.mean([each['time_recall'] for each in lying]):.1f}")
    return ", ".join(parts)


def cost(folder, options, scratch):
    """CPU seconds of both releases: from files to a model, and for timelines of test recordings."""
    _, folds, flags = FOLDS[folder.name]
    rows = fold_labels(folder, folds[0], scratch / "labels.csv", options.recordings)
    videos = sorted({row["path"] for row in rows if row["split"] == "test"})[::2]
    seconds = {}
    for name, variables in environments(scratch).items():
        model, store = (scratch / f"{folder.name}-{name}-{each}" for each in ("model", "store"))
        variables = variables | {"KINESIGHT_STORE_URL": str(store)}
        train = [*MAIN, "train", scratch / "labels.csv", "--out", model]
        train += [f"--{flag}={value}" for flag, value in flags.items()]
        train += ["--method", options.method] if options.method and name == "now" else []
        began = children_seconds()
        subprocess.run(train, env=variables, check=True, capture_output=True)
        seconds[name] = {"training": children_seconds() - began}
        watch = [*PYTHON, TIMELINES, model, *videos]
        one_thread = variables | ONE_THREAD
        seconds[name]["timelines"] = float(subprocess.check_output(watch, env=one_thread))
    ratios = {job: round(seconds["now"][job] / seconds["0.1.0"][job], 3) for job in seconds["now"]}
    print(f"{folder.name}: CPU seconds {json.dumps(seconds)}, ratios {ratios}", flush=True)


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["accuracy", "cost"])
    parser.add_argument("--sets", nargs="+", default=list(FOLDS))
    parser.add_argument("--folds", nargs="+", help="Only these.")
    parser.add_argument("--recordings", type=int, help="Train on only this many.")
    parser.add_argument(
        "--unlabelled", action="store_true", help="Keep the others, with no labels."
    )
    parser.add_argument("--method", choices=["auto", "temporal", "windows"])
    parser.add_argument("--alpha", type=float)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--keep", type=Path, help="A folder for the models.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            for name in options.sets:
                measure = {"accuracy": accuracy, "cost": cost}[part]
                measure(options.data.resolve() / name, options, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
