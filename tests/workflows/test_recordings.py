"""Learning from drawn recordings, in which a figure jumps, waves, crouches still, or is away."""

import csv
import io
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi.testclient import TestClient

import kinesight as package
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.inference.temporal import REACH
from kinesight.overlays import write_mp4
from kinesight.settings import ServiceSettings, Settings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight.timeline import Segment
from kinesight.timeline.decoder import Decoder
from kinesight.timeline.metrics import Recording, score_timelines
from kinesight.timeline.recording import (
    PartialTimeline,
    decoded,
    extended,
    scorer_for,
    stored_spans,
    video_spans,
)
from kinesight.timeline.temporal import RestingScorer, TemporalScorer
from kinesight.video import open_video, video_id
from kinesight_services.app import create_app
from kinesight_services.service import Service
from kinesight_services.serving import Serving
from kinesight_trainer.optimiser import Optimiser
from kinesight_trainer.temporal import train as temporal_train
from kinesight_trainer.temporal.training import Schedule
from kinesight_workflows.drawn_clips import ACTIONS, Figure, landscape
from kinesight_workflows.search import find_similar

pytestmark = pytest.mark.slow
SIZE = (160, 120)


def draw_recording(path, seed, parts):
    """Returns its labelled ranges. A part is a class, or None for the empty scene, and seconds."""
    scene, pictures, ranges = landscape(SIZE, np.random.default_rng(0)), [], []
    for label, seconds in parts:
        start, times = len(pictures) / 15, np.arange(round(15 * seconds)) / 15
        action = ACTIONS["squat" if label == "crouching" else label or "wave"]
        if label == "crouching":
            action = replace(action, pose=lambda phase: ACTIONS["squat"].pose(np.pi))
        figure = Figure(action, SIZE, np.random.default_rng(seed))
        pictures += [figure.drawn_on(scene, time) if label else scene for time in times]
        ranges += [Segment(start, len(pictures) / 15, label, 1)] if label else []
    with path.open("wb") as file:
        write_mp4(file, (np.clip(picture, 0, 255).astype(np.uint8) for picture in pictures))
    return ranges


def write_labels(file, recordings, tested=()):
    rows = [
        f"{path.name},{each.label},{each.start},{each.end},{'test' if path in tested else ''}"
        for path, ranges in recordings.items()
        for each in ranges
    ]
    file.write_text("\n".join(["path,label,start,end,split", *rows]))
    return file


@pytest.fixture(scope="module")
def brief_teacher():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinesight_trainer.temporal.teacher._WATCHED_CHUNKS", 2)
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory, brief_teacher):
    folder, recordings = tmp_path_factory.mktemp("recordings"), {}
    for seed in range(5):
        random = np.random.default_rng(seed)
        order = [
            label
            for _ in range(2)
            for label in random.permutation(["jump", "wave", "crouching", ""])
        ]
        parts = [(str(label) or None, random.uniform(2.5, 4)) for label in order]
        recordings[folder / f"day{seed}.mp4"] = draw_recording(
            folder / f"day{seed}.mp4", seed % 3, parts
        )
    settings, tested = Settings(store_url=str(folder / "store")), folder / "day4.mp4"
    labels = write_labels(folder / "labels.csv", recordings, [tested])
    training = package.train(
        labels, folder / "model", method="temporal", background="empty", settings=settings
    )
    return SimpleNamespace(**locals(), predictor=training.predictor)


def accuracy(found, truth, seconds):
    return score_timelines([Recording(seconds, truth, found)])["frame_accuracy"]


def test_training_leads_with_the_timeline_that_predict_and_evaluate_give(site):
    figures = site.training.metrics["timeline"]
    assert figures["frame_accuracy"] > 0.8 > 0.4 > figures["empty_accuracy"]
    assert figures["event_recall"] == 1
    seconds = 3600 * figures["hours"]
    found = site.predictor.timeline(site.tested)
    assert accuracy(found, site.recordings[site.tested], seconds) == pytest.approx(
        figures["frame_accuracy"]
    )
    for store in (site.settings, Settings(store_url=str(site.folder / "empty"))):
        again = package.evaluate(site.labels, site.folder / "model", timeline=True, settings=store)
        assert again["timeline"]["frame_accuracy"] == pytest.approx(figures["frame_accuracy"])
    ranges = package.evaluate(site.labels, site.folder / "model", settings=site.settings)
    assert ranges["test"]["rgb_only"] == site.training.metrics["test"]["rgb_only"]
    page = (site.folder / "model" / "report.html").read_text()
    assert f"Right for {figures['frame_accuracy']:.1%} of" in page
    assert (
        len(re.findall(r'title="crouching, 0:', page))
        >= 2 * figures["classes"]["crouching"]["events"]
    )


def test_a_still_state_lasts_and_an_empty_scene_is_nothing(site, tmp_path):
    video = tmp_path / "long.mp4"
    draw_recording(video, 1, [(None, 5), ("jump", 4), ("crouching", 70), (None, 30)])
    found = [(each.label, each.start, each.end) for each in site.predictor.timeline(video)]
    assert found == [
        ("jump", pytest.approx(5, abs=1), pytest.approx(9, abs=1)),
        ("crouching", pytest.approx(9, abs=1), pytest.approx(79, abs=2)),
    ]
    assert site.predictor.predict(video, start=30, end=35)[0].label == "crouching"


def test_another_kind_of_video_is_unknown(site, data):
    other = data / "room" / "20200628_144536.mp4"
    assert site.predictor.predict(other, start=20, end=24).unknown
    assert not site.predictor.predict(site.tested).unknown
    found = site.predictor.timeline(data / "faults" / "lying_real.mp4")
    assert (found, found.unknown_seconds) == ([], 5)


def test_pausing_changes_nothing(site):
    so_far, parts = PartialTimeline(), 0
    while isinstance(so_far, PartialTimeline):
        saved, parts = PartialTimeline.model_validate_json(so_far.model_dump_json()), parts + 1
        so_far = extended(saved, site.predictor, site.tested, stop_after_seconds=0)
    assert parts == 3
    assert so_far == site.predictor.timeline(site.tested)


def test_a_stream_is_at_most_a_second_and_a_half_behind_and_holds_little(site):
    predictor, features = (
        site.predictor,
        Features(Store(site.settings.store_url), site.predictor.card.preset),
    )
    with open_video(site.tested) as video:
        live, seconds = [*video_spans(predictor, video, live=True)], video.seconds
    stored = [*stored_spans(predictor, features, video_id(site.tested), live=True)]
    np.testing.assert_allclose(
        *([span.scores for span in each] for each in (live, stored)), atol=1e-3
    )
    [found] = decoded(live, predictor.card, seconds, [None], live=True)
    assert accuracy(found, site.recordings[site.tested], seconds) > 0.75

    scorer, decoder = scorer_for(predictor, "", live=True), Decoder(predictor.card, live=True)
    with open_video(site.tested) as video:
        delays = [
            (tick + 1) / 15 - event.segment.start
            for tick, frame in enumerate(video.at_ticks(range(int(15 * seconds))))
            for event in decoder.add(scorer.add(frame))
            if event.kind == "start"
        ]
    assert len(delays) >= 5
    assert max(delays) <= 1.5
    assert len(scorer.state().embeddings) <= 2 * REACH


def test_thresholds_and_the_summary_from_the_command(site, kinesight):
    command = ("predict", site.tested, "--model", site.folder / "model", "--timeline")
    [line] = kinesight(*command, "--json").lines
    jumps = [each for each in line["segments"] if each["label"] == "jump"]
    table = kinesight(*command, "--threshold", "wave=1", "--format", "summary").stdout
    rows = {row["label"]: row for row in csv.DictReader(io.StringIO(table))}
    assert sorted(rows) == ["crouching", "jump", "wave"]
    assert (rows["wave"]["count"], rows["wave"]["first_start"]) == ("0", "")
    assert [
        float(rows["jump"][key]) for key in ("count", "total_seconds", "first_start")
    ] == pytest.approx(
        [len(jumps), sum(each["end"] - each["start"] for each in jumps), jumps[0]["start"]],
        abs=0.01,
    )


def test_search_finds_moments_inside_recordings(site):
    query = next(each for each in site.recordings[site.tested] if each.label == "jump")
    range_ = {"start": query.start, "end": query.end, "by": "motion", "top": 3}
    hits = find_similar(site.tested, "balanced", site.settings, lambda progress: None, **range_)
    assert len(hits) == 3
    for hit in hits:
        middle = (hit["start"] + hit["end"]) / 2
        truth = next(own for path, own in site.recordings.items() if str(path) == hit["video"])
        assert any(s.label == "jump" and s.start - 1 < middle < s.end + 1 for s in truth)
        assert hit["end"] - hit["start"] < 12


def test_overlapping_ranges_are_learned_with_no_further_extraction(site, tmp_path, monkeypatch):
    monkeypatch.setattr("kinesight_workflows.extract.LocalExtraction", None)
    monkeypatch.setattr("kinesight_trainer.temporal.train.USUAL", Schedule(1, 100, 100))
    moving = {
        path: [
            *own,
            *(
                replace(s, start=s.start + 0.1, label="moving")
                for s in own
                if s.label != "crouching"
            ),
        ]
        for path, own in site.recordings.items()
    }
    labels = write_labels(site.folder / "overlapping.csv", moving, [site.tested])
    training = package.train(labels, tmp_path, method="temporal", settings=site.settings)
    classes = training.metrics["timeline"]["classes"]
    assert training.metrics["task"] == "multi"
    assert min(classes[label]["time_recall"] for label in ("moving", "jump", "wave")) > 0.6
    with pytest.raises(UsageError, match="--method windows"):
        package.evaluate(labels, tmp_path, exact=True, settings=site.settings)


def test_unlabelled_recordings_are_labelled_and_learned_from(site, tmp_path, monkeypatch):
    for name in ("FIRST_MODEL", "WITH_PSEUDO_LABELS"):
        monkeypatch.setattr(temporal_train, name, Schedule(1, 40, 40))
    given, footage = [], temporal_train.Footage

    def noted(features, clips, targets, *rest):
        given.append({clip.video_id: each for clip, each in zip(clips, targets, strict=True)})
        return footage(features, clips, targets, *rest)

    monkeypatch.setattr(temporal_train, "Footage", noted)
    labelled, _, _, unlabelled, _ = site.recordings
    both = {path: site.recordings[path] for path in (labelled, site.tested)}
    labels = write_labels(site.folder / "few.csv", both, [site.tested])
    labels.write_text(f"{labels.read_text()}\n{unlabelled.name},,,,")
    training = package.train(
        labels, tmp_path, method="temporal", background="empty", settings=site.settings
    )
    assert [*given[-1]] == [video_id(labelled), video_id(unlabelled)]
    classes, guessed = training.predictor.card.classes, given[-1][video_id(unlabelled)]
    right = [
        guessed.truth[round(3 * each.start) : round(3 * each.end), classes.index(each.label)]
        for each in site.recordings[unlabelled]
    ]
    assert np.concatenate(right).mean() > 0.6
    assert 0 < guessed.weights.max() < given[-1][video_id(labelled)].weights.max()


class Idle(Optimiser):
    def step(self, loss, parts):
        super().step(0 * loss, parts)


def test_validation_chooses_the_method_and_the_threshold_for_one_recording(
    tmp_path, tiny_recipe, monkeypatch
):
    # A temporal model that learns nothing has to lose.
    monkeypatch.setattr("kinesight_trainer.temporal.train.USUAL", Schedule(1, 20, 20))
    monkeypatch.setattr("kinesight_trainer.temporal.training.Optimiser", Idle)
    monkeypatch.setattr("kinesight_trainer.pathway.training._MOST_UPDATES", 20)
    video, recipe = tmp_path / "only.mp4", tmp_path / "recipe.toml"
    ranges = draw_recording(video, 0, [("jump", 2.5), ("wave", 2.5), (None, 1)] * 10)
    recipe.write_text("teachers = []\n" + tiny_recipe.read_text().split("\n", 2)[2])
    labels = write_labels(tmp_path / "labels.csv", {video: ranges})
    settings = Settings(store_url=str(tmp_path / "store"))
    metrics = package.train(
        labels, tmp_path / "model", recipe=recipe, false_alarms=0, settings=settings
    ).metrics
    tried = {method: sum(each.values()) for method, each in metrics["method_validation"].items()}
    assert sorted(tried) == ["temporal", "windows"]
    assert metrics["method"] == max(tried, key=tried.get) == "windows"
    # The last four ranges are tested, with the gap before them, and the rest is not scored.
    assert (metrics["timeline"]["events"], 3600 * metrics["timeline"]["hours"]) == (
        4,
        pytest.approx(13, abs=0.3),
    )
    card = json.loads((tmp_path / "model" / "model.json").read_text())
    assert (card["threshold"], card["version"]) == (
        metrics["false_alarms"]["value"],
        metrics["model"],
    )


def test_the_service_suggests_segments_and_unsure_moments_without_a_worker(site, tmp_path):
    settings = ServiceSettings(
        store_url=site.settings.store_url, index_dir=tmp_path, inline_timeline_seconds=1
    )
    store = Store(settings.store_url)
    serving = Serving(Registry(store), settings, pinned=site.folder / "model")
    service = Service(settings, store, serving, None, is_api=True)
    service.listings.resynchronise()
    api = TestClient(create_app(service), "http://localhost")
    file = {"file": site.tested.read_bytes()}
    id = api.post("/v1/videos", files=file, data={"dataset": "days"}).json()["id"]
    found = api.get(f"/v1/videos/{id}/predictions?timeline=true").json()["segments"]
    expected = site.predictor.timeline(site.tested)
    assert [(s["label"], s["start"]) for s in found] == [(s.label, s.start) for s in expected]

    changes = [{"video_id": id, "end": 9, "labels": list(site.predictor.card.classes)}]
    api.patch("/v1/datasets/days/clips", json={"changes": changes})
    while not (unsure := api.get("/v1/datasets/days/unsure").json())["complete"]:
        pass
    assert min(moment["start"] for moment in unsure["items"]) >= 9
    first, *_, last = (moment["predictions"] for moment in unsure["items"])
    assert first[0]["score"] - first[1]["score"] < last[0]["score"] - last[1]["score"]
    surest = unsure["items"][-1]
    [best] = site.predictor.predict(site.tested, start=surest["start"], end=surest["end"], top=1)
    assert last[0]["label"] == best.label


def test_a_still_camera_rests_and_gives_the_same_scores(site, monkeypatch):
    path, network = site.folder / "still.mp4", site.predictor.temporal
    draw_recording(path, 0, [("wave", 2), ("crouching", 36), ("jump", 3)])
    scorers = TemporalScorer(network, live=True), RestingScorer(network)
    runs, head, scores = [], network._head, []
    monkeypatch.setattr(
        network, "_head", lambda **inputs: runs.append(len(scores)) or head(**inputs)
    )
    for scorer in scorers:
        with open_video(path) as video:
            spans = [span for frame in video.at_ticks(range(613)) for span in scorer.add(frame)]
        spans += scorer.finish()
        assert [(s.first, s.stop) for s in spans] == [
            (t, min(t + 5, 613)) for t in range(0, 613, 5)
        ]
        scores.append([span.scores for span in spans])
    # Only the scorer that looks at every frame is stirred by the flicker of a keyframe.
    np.testing.assert_array_equal(*np.argmax(scores, axis=2))
    assert np.abs(np.subtract(*scores)).mean() < 0.02
    assert runs.count(1) < runs.count(0) - 20
