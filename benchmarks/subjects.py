"""Small people, several people, a real crowd and dark video, with models of Weizmann's plain clips.

python benchmarks/subjects.py DATA --work work/ [--rows small several campus dark]
"""

import argparse
import csv
import json
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from scenes import frames_of
from staging import backgrounds, stage, write_noisy

import kinesight
from kinesight.clips import TICKS_PER_SECOND, Clip, Example
from kinesight.settings import Settings
from kinesight.timeline.person_time import person_time

FOUR = ("bend", "jack", "walk", "wave2")
SIZES = (1280, 720), (1920, 1080)
PASTING = {"whole clips": False, "people cut out": True}
CAMPUS_PEOPLE = 5.85


class Benchmark:
    def __init__(self, data, work, labels):
        self.data, self.work = data, work
        with labels.open() as file:
            self.rows = [
                row | {"path": data / "weizmann" / row["path"]} for row in csv.DictReader(file)
            ]
        self.tested = [row for row in self.rows if row["split"] == "test"]
        self.model, self.scenes = cache(self._model), backgrounds(data)

    def _model(self, classes=None):
        name = "-".join(classes or ["all"])
        with (self.work / f"{name}.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, self.rows[0])
            table.writeheader()
            table.writerows(row for row in self.rows if not classes or row["label"] in classes)
        kinesight.train(self.work / f"{name}.csv", out=self.work / name)
        return kinesight.Predictor.load(self.work / name, Settings(threads=1))

    def staged(self, name, rows, number, cut_out):
        """A video of these clips, and their people's boxes. It is made once."""
        video, boxes = self.work / f"{name}.mp4", self.work / f"{name}.json"
        if not boxes.exists():
            scene, clips = self.scenes[number % len(self.scenes)], [row["path"] for row in rows]
            random = np.random.default_rng([number, len(rows)])
            made = stage(video, clips, scene, SIZES[number % 2], random, cut_out=cut_out)
            boxes.write_text(json.dumps(made))
        return video, json.loads(boxes.read_text())

    def accuracy(self, title, videos):
        answers = [self.model().predict(video) for video in videos]
        right = sum(a[0].label == row["label"] for a, row in zip(answers, self.tested, strict=True))
        unknown = sum(answer.unknown for answer in answers)
        print(f"{title}: {right} of {len(answers)} right, {unknown} unknown", flush=True)

    def small(self):
        self.accuracy("Plain clips", [row["path"] for row in self.tested])
        for title, cut_out in PASTING.items():
            videos = [
                self.staged(f"small-{cut_out}-{number}", [row], number, cut_out)[0]
                for number, row in enumerate(self.tested)
            ]
            self.accuracy(f"In scenes, {title}", videos)

    def several(self):
        order = np.random.default_rng(0).permutation(2 * len(self.tested)) % len(self.tested)
        ends = np.cumsum([2, 3, 4, 5, 6] * len(order))
        groups = np.split(order, ends[ends <= len(order)])[:-1]
        for title, cut_out in PASTING.items():
            totals = Counter()
            for number, group in enumerate(groups):
                rows = [self.tested[at] for at in group]
                video, paths = self.staged(f"several-{cut_out}-{number}", rows, number, cut_out)
                people = [
                    Example(
                        Clip("", boxes[0][0], boxes[-1][0], str(at), boxes), "", (row["label"],)
                    )
                    for at, (row, boxes) in enumerate(zip(rows, paths, strict=True))
                ]
                found = self.model().timeline(video, subjects=True)
                tracks = {subject.id: subject.boxes for subject in found.subjects}
                scored = person_time(people, found, tracks, max(each[-1][0] for each in paths))
                totals.update(
                    all=scored.seconds,
                    right=scored.right_seconds,
                    tracked=scored.tracked_seconds,
                    people=len(people),
                    tracks=len(tracks),
                )
            print(
                f"Two to six, {title}: {totals['right'] / totals['all']:.1%} of person-time right "
                f"and {totals['tracked'] / totals['all']:.1%} tracked; {totals['people']} people "
                f"in {totals['tracks']} tracks",
                flush=True,
            )

    def campus(self):
        import torch
        from stock import StockCall

        torch.set_num_threads(1)
        model, stock = self.model(FOUR), StockCall()
        clips = sorted(self.data.glob("hmdb10/*/*"))[::100]
        stock(clips[0])
        stock_seconds = [cpu_seconds(stock, clip)[1] for clip in clips[:5]]
        found, seconds = cpu_seconds(model.timeline, self.data / "crowd/campus.avi", subjects=True)
        stock_seconds += [cpu_seconds(stock, clip)[1] for clip in clips[5:]]
        length = max(subject.boxes[-1][0] for subject in found.subjects)
        present = sum(s.boxes[-1][0] - s.boxes[0][0] + 1 / TICKS_PER_SECOND for s in found.subjects)
        labelled = sum(each.end - each.start for each in found)
        walking = sum(each.end - each.start for each in found if each.label == "walk")
        calls = seconds / length / np.mean(stock_seconds)
        print(
            f"Campus: {present / length:.2f} people a frame (truth {CAMPUS_PEOPLE}) in "
            f"{len(found.subjects)} tracks; {labelled / present:.1%} of person-time labelled, "
            f"{walking / labelled:.1%} of that walk; {calls:.2f}"
            f" stock calls for each second ({seconds / length:.2f} CPU-seconds)"
        )

    def dark(self):
        """Each clip at a mean grey level from 10 to 30, and that again with a gamma of 0.4."""
        random, dark, brightened = np.random.default_rng(0), [], []
        curve = np.rint(255 * np.linspace(0, 1, 256) ** 0.4).astype(np.uint8)
        for number, row in enumerate(self.tested):
            frames = frames_of(row["path"])
            dimmed = (frames * (random.uniform(10, 30) / frames.mean())).astype(np.uint8)
            dark.append(self.work / f"dark-{number}.mp4")
            write_noisy(dark[-1], dimmed, frames.shape[2:0:-1], random)
            brightened.append(self.work / f"brightened-{number}.mp4")
            write_noisy(
                brightened[-1], curve[frames_of(dark[-1])], frames.shape[2:0:-1], random, levels=0
            )
        self.accuracy("Dark", dark)
        self.accuracy("Dark, brightened first", brightened)


def cpu_seconds(call, *arguments, **options):
    began = time.process_time()
    return call(*arguments, **options), time.process_time() - began


if __name__ == "__main__":
    rows = ["small", "several", "campus", "dark"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with weizmann/, crowd/ and the others")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--labels", type=Path, help="another split of Weizmann, to design on")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    data = given.data.absolute()
    benchmark = Benchmark(data, given.work, given.labels or data / "weizmann/split.csv")
    for name in given.rows:
        getattr(benchmark, name)()
