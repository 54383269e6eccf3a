"""Learning from boxes round drawn figures, of which two act at once in each video."""

import json
from itertools import cycle

import numpy as np
import pytest

import kinesight as package
from kinesight.datasets.labels import read_labels
from kinesight.overlays import write_mp4
from kinesight.settings import Settings
from kinesight_workflows.drawn_clips import ACTIONS, Figure, landscape

pytestmark = pytest.mark.slow
HALF, TICKS = (240, 180), 24


def draw_pair(path, seed):
    """The two swap actions halfway, so the whole picture never tells who does what."""
    random, halves, lines = np.random.default_rng(seed), [], []
    for side in range(2):
        scene, pictures = landscape(HALF, random), []
        for part, label in zip(range(2), cycle(["wave", "squat"][:: 1 - 2 * side])):
            figure = Figure(ACTIONS[label], HALF, random)
            drawn = [figure.drawn_on(scene, tick / 15) for tick in range(TICKS)]
            rows, columns = np.nonzero((np.abs(np.array(drawn) - scene) > 40).any(axis=(0, 3)))
            left = side * HALF[0]
            box = left + columns.min(), rows.min(), left + columns.max(), rows.max()
            times = part * TICKS / 15, (part + 1) * TICKS / 15
            lines.append(",".join(map(str, (path.name, label, side, *times, *box))))
            pictures += drawn
        halves.append(pictures)
    with path.open("wb") as file:
        write_mp4(file, np.concatenate(halves, axis=2).clip(0, 255).astype(np.uint8))
    return lines


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    lines = ["path,label,track,start,end,x0,y0,x1,y1,split"]
    for seed in range(4):
        split = "test" if seed > 2 else "train"
        lines += [f"{line},{split}" for line in draw_pair(folder / f"{seed}.mp4", seed)]
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def model(kinesight, pairs):
    kinesight("train", pairs / "labels.csv", "--out", pairs / "model", "--preset", "fast")
    return pairs / "model"


def test_each_subject_is_learned_from_its_own_surroundings(model, pairs):
    metrics = json.loads((model / "metrics.json").read_text())
    assert (metrics["method"], metrics["task"]) == ("windows", "single")
    assert metrics["test"]["rgb_only"]["accuracy"] >= 3 / 4
    given, listed = (read_labels(f).rows for f in (pairs / "labels.csv", model / "clips.csv"))
    assert [(r.subject, r.boxes, r.labels) for r in listed] == [
        (r.subject, r.boxes, r.labels) for r in given
    ]


def test_a_subject_that_is_not_extracted_is_scored_by_its_boxes_too(model, pairs, tmp_path):
    found = package.evaluate(
        pairs / "labels.csv", model, settings=Settings(store_url=str(tmp_path))
    )
    stored = json.loads((model / "metrics.json").read_text())
    assert found["test"]["rgb_only"]["per_class"] == stored["test"]["rgb_only"]["per_class"]


def test_timelines_are_scored_by_the_time_of_each_labelled_subject(kinesight, model, pairs):
    arguments = "evaluate", pairs / "labels.csv", "--model", model, "--timeline"
    [result] = kinesight(*arguments, "--subject-kind", "motion", "--json").lines
    figures = result["timeline"]
    assert (figures["videos"], figures["subjects"], figures["events"]) == (1, 2, 4)
    assert figures["hours"] * 3600 == pytest.approx(4 * TICKS / 15)
    assert 0 < figures["frame_accuracy"] <= figures["tracked_share"] + 0.02


def test_subjects_of_the_same_seconds_get_descriptors_of_their_own(
    kinesight, model, pairs, tmp_path
):
    arguments = "extract", pairs / "labels.csv", "--preset", "fast", "--out", tmp_path, "--json"
    first, second = (
        line
        for line in kinesight(*arguments).lines
        if line["video"].endswith("0.mp4") and not line["start"]
    )
    assert (first["subject"], second["subject"]) == ("0", "1")
    assert not np.array_equal(*(np.load(each["file"])["sdf_motion"] for each in (first, second)))
