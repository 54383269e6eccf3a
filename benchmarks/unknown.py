"""How often models say "unknown": python benchmarks/unknown.py DATA --work DIR

DATA is the folder of test data. Models and features are kept in DIR: a second run trains nothing.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import argparse
import csv
import itertools
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from scenes import frames_of, pasted, pedestrians

import kinesight
from kinesight.clips import ticks_between
from kinesight.inference import model_card
from kinesight.inference.runtime import Graph
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.settings import Settings
from kinesight.video import open_video
from kinesight_worker.backbones import Backbone
from kinesight_worker.zero_shot import zero_shot_model
from kinesight_workflows.drawn_clips.scenery import landscape
from kinesight_workflows.progress import ignore_progress

SETTINGS = Settings()
FOUR = ("bend", "jack", "walk", "wave2")
EMPTY = ("curtain", "pan_empty", "clock_1fps", "clock_millis")
UNRELATED = ["suturing", "curtain", "pan_empty"]
NEW_SCENES = ["four, pasted", "four, recoloured", "four, 1 s parts", "campus"]
FOR_FOUR = ["four", *NEW_SCENES, "hmdb10 walk", "other six", "hmdb10", "suturing", *EMPTY]
# Naming the network keeps ranges as cut clips. Familiarity needs no other teacher than this one.
RIDGE = 'network = { name = "ridge" }\nteachers = [{ name = "trajectories" }]'
# For each model: its clips, its recipe, and the sets that it is shown.
TRAINED = {
    "four": ("four", "", FOR_FOUR),
    "weizmann": ("weizmann", "", ["weizmann", *NEW_SCENES, "hmdb10", "suturing", *EMPTY]),
    "hmdb10": ("hmdb10", "", ["hmdb10", "walk, run, jump", "campus", *UNRELATED]),
    "suturing": ("suturing", RIDGE, ["suturing", "weizmann", "hmdb10"]),
    "hmdb5": ("hmdb5", RIDGE, ["hmdb5", "other five", "suturing"]),
    "few": ("few", RIDGE, ["hmdb10", "suturing"]),
    "pair": ("pair", "", ["pair", "campus", "hmdb10", "suturing", *EMPTY]),
    "fast": ("four", 'preset = "fast"', FOR_FOUR),
    "paper": ("four", RIDGE.replace("ridge", "paper"), FOR_FOUR),
    "pyramid": ("four", RIDGE.replace("ridge", "pyramid"), FOR_FOUR),
}
HMDB_PHRASES = """catching a ball,dribbling a basketball,falling down,hitting something,jumping,
kicking a ball,pushing something,running,shooting a basketball,walking"""
ZERO_SHOT = {
    "hmdb10 phrases": (HMDB_PHRASES, ["hmdb10", *UNRELATED]),
    "four phrases": (
        "bending over,jumping jacks,walking,waving both hands",
        ["four", *NEW_SCENES, *UNRELATED],
    ),
    "two phrases": ("falling down,walking", ["hmdb10 fall, walk", "campus", *UNRELATED]),
    "suturing phrases": ("suturing,robotic surgery", ["suturing", "weizmann", "hmdb10"]),
}


def read_rows(file):
    rows = csv.DictReader(file.read_text(encoding="utf-8").splitlines())
    return [row | {"path": file.parent / row["path"]} for row in rows]


def labelled_sets(data):
    """Rows of label files, each with its split."""
    weizmann, hmdb = read_rows(data / "weizmann/split.csv"), read_rows(data / "hmdb10/split1.csv")
    suturing = [
        row | {"split": "test" if row["group"] in "DH" else "train"}
        for row in read_rows(data / "suturing/ranges.csv")
        if row["path"].name[10:13] in ("001", "003")
    ]
    hmdb_classes = sorted({row["label"] for row in hmdb})

    def only(rows, labels):
        return [row for row in rows if row["label"] in labels]

    def five_each(rows):
        seen, kept = Counter(), []
        for row in np.random.default_rng(0).permutation(rows):
            seen[row["label"]] += row["split"] == "train"
            kept += [row] if row["split"] == "test" or seen[row["label"]] <= 5 else []
        return kept

    return {
        "weizmann": weizmann,
        "four": only(weizmann, FOUR),
        "other six": [row for row in weizmann if row["label"] not in FOUR],
        "pair": five_each(only(weizmann, ("walk", "wave2"))),
        "walk, run, jump": only(weizmann, ("walk", "run", "jump")),
        "hmdb10": hmdb,
        "few": five_each(hmdb),
        "hmdb5": only(hmdb, hmdb_classes[::2]),
        "other five": only(hmdb, hmdb_classes[1::2]),
        "hmdb10 walk": only(hmdb, ("walk",)),
        "hmdb10 fall, walk": only(hmdb, ("fall_floor", "walk")),
        "suturing": suturing,
    }


def clips_of(name, data):
    """A set's test clips, as (source, start, end, frame rate)."""
    sets = labelled_sets(data)
    if name in sets:
        rows = [row for row in sets[name] if row["split"] == "test"]
        times = [[float(r[k]) if k in r else None for k in ("start", "end")] for r in rows]
        return [(row["path"], *span, None) for row, span in zip(rows, times, strict=True)]
    if name in EMPTY:
        # The clocks' videos are longer, but repeat themselves.
        windows = [(at / 2, at / 2 + span) for span in (1, 2, 3, 4) for at in range(9 - 2 * span)]
        return [(data / "faults" / f"{name}.mp4", *window, None) for window in windows]
    campus = frames_of(data / "crowd/campus.avi")
    if name == "campus":
        return [(crop, None, None, 7) for crop in pedestrians(campus[20:], length=12, every=40)]
    people = [frames_of(path) for path, *_ in clips_of("four", data)]
    if name == "four, pasted":
        lawn = np.median(campus[::40], axis=0).astype(np.uint8)
        pictures = (
            lawn[200:, 300:],
            lawn[:300, :400],
            landscape((240, 180), np.random.default_rng(2)),
        )
        made = itertools.starmap(pasted, itertools.product(people, pictures))
    elif name == "four, recoloured":
        made = (each for f in people for each in (f[:, :, ::-1, ::-1], f // 3))
    else:
        made = (frames[at : at + 25] for frames in people for at in range(0, len(frames) - 24, 20))
    return [(np.ascontiguousarray(frames), None, None, 25) for frames in made]


def encode(spec, source, start, end, frame_rate):
    """The backbone's outputs for a clip, and its motion."""
    with open_video(source, settings=SETTINGS.with_frame_rate(frame_rate)) as video:
        ticks = ticks_between(start, end, video.seconds)
        sampler = ClipSampler(ticks, Preset(backbone=spec)).read(video)
    encoding = backbone(spec).encode(sampler.pixels())
    return {name: array[None] for name, array in encoding.items()} | sampler.motion()


encode_file = cache(encode)


@cache
def backbone(spec):
    return Backbone(spec, SETTINGS)


@cache
def encoded(name, spec, data):
    clips = clips_of(name, data)
    return [(encode_file if isinstance(c[0], Path) else encode)(spec, *c) for c in clips]


def trained(name, data, work, settings):
    folder, (clips, recipe, _) = work / name, TRAINED[name]
    if not (folder / model_card.CARD_FILE).exists():
        rows = labelled_sets(data)[clips]
        with (work / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        (work / "recipe.toml").write_text(recipe)
        options = {"recipe": work / "recipe.toml", "on_progress": ignore_progress}
        kinesight.train(work / "labels.csv", folder, settings=settings, **options)
    return folder


def report(name, folder, sets, data):
    head, motion = Graph(folder / model_card.HEAD_FILE), folder / model_card.MOTION_FILE
    pathway = Graph(motion) if motion.exists() else lambda **clip: {}
    constants = safetensors.numpy.load_file(folder / model_card.CONSTANTS_FILE)
    spec = model_card.read_card(folder).preset.backbone
    print(f"\n{name}: clips called unknown")
    for each in sets:
        clips = encoded(each, spec, data)
        unknown = sum(head(**c, **pathway(**c), **constants)["familiarity"][0] < 0 for c in clips)
        print(f"  {each:20}{unknown / len(clips):7.1%} {unknown:4} of {len(clips)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=[*TRAINED, *ZERO_SHOT])
    arguments = parser.parse_args()
    data, work = arguments.data.resolve(), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    settings = Settings(store_url=os.environ.get("KINESIGHT_STORE_URL", str(work / "store")))
    for name in arguments.models or [*TRAINED, *ZERO_SHOT]:
        if name in TRAINED:
            folder, sets = trained(name, data, work, settings), TRAINED[name][2]
        else:
            phrases, sets = ZERO_SHOT[name]
            folder = zero_shot_model(phrases.split(","), settings)
        report(name, folder, sets, data)


if __name__ == "__main__":
    main()
