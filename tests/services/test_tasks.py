"""Multi-label and verb + noun, from training to HTTP, on two real clips set side by side."""

import csv
import json
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import combinations, product

import av
import numpy as np
import pytest

from kinesight.specs.backbones import RESNET18
from kinesight.storage.catalogue import Catalogue, DatasetConfig, LabelledClip, StoredVideo
from kinesight.store import Store
from kinesight.video import open_video, video_id

from .stack import local_server

PEOPLE = {"train": ("daria", "denis", "eli", "ido", "lyova", "shahar"), "test": ("ira", "moshe")}
SIDE, TICKS = 96, 15
BACKBONE = f"""
[backbone]
name = "timm"
weights.repository = "{RESNET18.weights.repository}"
weights.revision = "{RESNET18.weights.revision}"
frames = 2
size_wh = [192, 96]
view = "centre"
"""


def side_by_side(path, *sources):
    halves = []
    for source in sources:
        with open_video(source) as video:
            halves.append(
                [frame.rgb((SIDE, SIDE)) for frame in video.at_ticks(range(5, 5 + TICKS))]
            )
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 15, width=2 * SIDE, height=SIDE, pix_fmt="yuv420p")
        for picture in np.concatenate(halves, axis=2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


@contextmanager
def predictor(folder, *arguments):
    server = local_server(folder, "predictor", *arguments)
    try:
        yield server.ready()
    finally:
        server.kill()


def people():
    return [(person, split) for split, names in PEOPLE.items() for person in names]


def performing(data, person, action):
    return data / "weizmann" / action / f"{person}_{action}.avi"


def test_multi_label(kinesight, data, tmp_path):
    rows = []
    for (person, split), pair in product(
        people(), combinations(("bend", "jack", "walk", "wave2"), 2)
    ):
        halves = [performing(data, person, action) for action in pair]
        clip = side_by_side(tmp_path / f"{person}-{'-'.join(pair)}.mkv", *halves)
        rows += [f"{clip.name},{action},{split},{person}" for action in pair]
    labels, model = tmp_path / "labels.csv", tmp_path / "model"
    labels.write_text("\n".join(["path,label,split,group", *rows]))
    (tmp_path / "r.toml").write_text("teachers = []\n" + BACKBONE)

    [trained] = kinesight(
        "train", labels, "--recipe", tmp_path / "r.toml", "--out", model, "--json"
    ).lines
    # Each class is in half of the clips, so guessing gives an mAP of about 0.6.
    assert trained["test"]["rgb_only"]["mean_average_precision"] > 0.85
    [scored] = kinesight("evaluate", labels, "--model", model, "--json").lines
    for figure in ("mean_average_precision", "macro_f1"):
        assert scored["test"]["rgb_only"][figure] == pytest.approx(
            trained["test"]["rgb_only"][figure], abs=0.02
        )

    clip = tmp_path / "daria-jack-walk.mkv"
    [answer] = kinesight("predict", clip, "--model", model, "--top", 1, "--json").lines
    assert {each["label"] for each in answer["predictions"]} == {"jack", "walk"}
    with predictor(tmp_path, "--model", model) as server:
        served = server.post(clip, "/v1/predictions").json()["predictions"]
    assert served[:2] == [pytest.approx(each, abs=1e-4) for each in answer["predictions"]]
    assert [each["present"] for each in served] == [True, True, False, False]


def test_verb_and_noun_with_the_papers_network_from_a_stored_data_set(kinesight, data, tmp_path):
    store, places = tmp_path / "store", {"court": "dribble", "pitch": "kick_ball"}
    catalogue, ids = Catalogue(Store(store)), {}
    for number, (person, split) in enumerate(people()):
        for verb, noun in product(("bend", "jack"), places):
            place = sorted((data / "hmdb10" / places[noun]).iterdir())[3 * number % 6]
            clip = side_by_side(
                tmp_path / f"{person}-{verb}-{noun}.mkv", performing(data, person, verb), place
            )
            ids[clip.stem] = id = video_id(clip)
            size = {"bytes": clip.stat().st_size, "width": 2 * SIDE, "height": SIDE, "seconds": 1}
            with clip.open("rb") as content:
                catalogue.add(
                    StoredVideo(id=id, name=clip.name, uploaded=datetime.now(UTC), **size), content
                )
            row = {
                "labels": (f"{verb} {noun}",),
                "split": "val" if person == "eli" else split,
                "group": person,
            }
            catalogue.put_labels(LabelledClip(dataset="pairs", video_id=id, name=clip.name, **row))
    (tmp_path / "pairs").mkdir()  # A folder of the same name does not hide the data set.
    (tmp_path / "r.toml").write_text(
        'teachers = [{ name = "motion_saliency" }, '
        '{ name = "trajectories", kept_per_second = 50 }]\n'
        "descriptors.singular_vectors = 1\n"
        "network = { epochs = 15, learning_rate = 3e-3, batch_clips = 10 }\n" + BACKBONE
    )
    recipe = "--preset", "paper", "--recipe", tmp_path / "r.toml"

    catalogue.change_config("pairs", DatasetConfig(task="verb_noun"))
    done = kinesight("train", "pairs", *recipe, "--json", store_url=store, cwd=tmp_path)
    assert "departs" in done.stderr
    [trained] = done.lines
    figures = trained["test"]["rgb_only"]
    assert min(figures[f"{part}accuracy"] for part in ("", "verb_", "noun_")) >= 0.75

    with predictor(tmp_path) as server:
        route = f"/v1/videos/{ids['daria-jack-court']}/predictions"
        answers = [
            server.http.get(route, params={"mode": mode}).json() for mode in ("rgb", "exact")
        ]
    assert answers[0] != answers[1]
    for found in (answer["predictions"] for answer in answers):
        assert (found[0]["label"], found[0]["verb"], found[0]["noun"]) == (
            "jack court",
            "jack",
            "court",
        )
        of_verb = sum(each["score"] for each in found if each["label"].startswith("jack"))
        assert found[0]["verb_score"] == pytest.approx(of_verb, abs=1e-5)

    options = "--out", tmp_path / "npz", "--json"
    lines = kinesight("extract", "pairs", *recipe, *options, store_url=store).lines
    assert {line["id"] for line in lines} == set(ids.values())
    assert np.load(lines[0]["file"])["sdf_motion"].shape == (556 * 5,)

    model, out = store / "models" / trained["model"], tmp_path / "export"
    kinesight("export", "pairs", "--model", model, "--out", out, store_url=store)
    widths = {file.stem: np.load(file).shape[1:] for file in out.glob("*.npy")}
    assert widths == {
        "backbone": (2, 512),
        "sdf_motion": (556 * 5,),
        "idt_fv1": (213 * 256,),
        "idt_fv2": (213 * 256,),
        "idt_bow": (1000,),
        "scores": (4,),
        "familiarity": (),
        "exact_scores": (4,),
    } | {f"hallucinated_{name}": (512,) for name in ("sdf_motion", "idt_fv1", "idt_fv2", "idt_bow")}
    index = list(csv.DictReader((out / "index.csv").read_text().splitlines()))
    row = [each["name"] for each in index].index("daria-jack-court.mkv")
    column = json.loads((model / "model.json").read_text())["classes"].index("jack court")
    exact = answers[1]["predictions"][0]["score"]
    assert np.load(out / "exact_scores.npy")[row, column] == pytest.approx(exact, abs=1e-5)
