import copy
import csv
import gc
import io
import itertools
import tracemalloc

import av
import numpy as np
import pytest

from kinesight.errors import VideoError
from kinesight.inference.predictor import Predictor
from kinesight.timeline import timeline
from kinesight.timeline.decoder import Decoder
from kinesight.timeline.recording import PartialTimeline, extended
from kinesight.timeline.windows import WindowScorer
from kinesight.video import Frame, open_video

RATE = 25


def read_clip(path):
    with av.open(path) as clip:
        return [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]


@pytest.fixture(scope="module")
def weizmann(data):
    with (data / "weizmann" / "split.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == "test"]
    return [(row["label"], data / "weizmann" / row["path"]) for row in rows]


@pytest.fixture(scope="module")
def idle(data):
    """Seconds of the empty scene, with sensor noise."""
    empty = np.median(read_clip(data / "weizmann" / "walk" / "daria_walk.avi"), axis=0)
    noise = np.random.default_rng(0).normal(0, 2, (7, *empty.shape))
    pictures = (empty + noise).clip(0, 255).astype(np.uint8)
    return lambda seconds: [pictures[index % 7] for index in range(round(seconds * RATE))]


@pytest.fixture(scope="module")
def join(write_video, idle):
    """From clips and idle seconds to a recording, its length, and its (label, start, end)s."""

    def joined(parts):
        pictures, truth = [], []
        for part in parts:
            start = len(pictures) / RATE
            pictures += read_clip(part[1]) if isinstance(part, tuple) else idle(part)
            if isinstance(part, tuple):
                truth.append((part[0], start, len(pictures) / RATE))
        return write_video(pictures, rate=RATE, g="100", crf="18"), len(pictures) / RATE, truth

    return joined


@pytest.fixture(scope="module")
def predictor(weizmann_model):
    return Predictor.load(weizmann_model)


@pytest.fixture(scope="module")
def jack_then_walk(data, join):
    jack, walk = (
        (name, data / "weizmann" / name / f"daria_{name}.avi") for name in ("jack", "walk")
    )
    return join([2, jack, walk, 2])


def with_card(predictor, **changes):
    changed = copy.copy(predictor)
    changed.card = predictor.card.model_copy(update=changes)
    return changed


def label_at(spans, seconds):
    return next((label for label, start, end in spans if start <= seconds < end), None)


def test_a_recording_of_test_clips_and_idle_stretches(weizmann, join, kinesight, weizmann_model):
    pauses = itertools.cycle([2, 3, 1.5])
    path, seconds, truth = join([3, *(part for clip in weizmann for part in (clip, next(pauses)))])
    [line] = kinesight("predict", path, "--timeline", "--model", weizmann_model, "--json").lines
    found = [(each["label"], each["start"], each["end"]) for each in line["segments"]]

    instants = np.arange(0, seconds, 0.04)
    assert np.mean([label_at(found, at) == label_at(truth, at) for at in instants]) >= 0.85
    during = [
        [each for each in found if each[1] < end and each[2] > start] for _, start, end in truth
    ]
    assert sum(map(len, during)) == len(found), "a segment lies in an idle stretch, or spans one"
    for (_, start, end), segments in zip(truth, during, strict=True):
        assert (segments[0][1], segments[-1][2]) == pytest.approx((start, end), abs=1)


def test_actions_that_follow_each_other_are_told_apart(predictor, jack_then_walk):
    path, _, truth = jack_then_walk
    progress = []
    found = timeline(predictor, path, on_progress=progress.append)
    assert [(each.label, each.start, each.end) for each in found] == [
        (label, pytest.approx(start, abs=1), pytest.approx(end, abs=1))
        for label, start, end in truth
    ]
    assert progress == sorted(progress)
    assert progress[-1] == 1


@pytest.mark.parametrize("rate", [RATE, 6])
def test_stopping_every_second_changes_nothing(predictor, data, idle, write_video, rate):
    walk, bend = (read_clip(data / "weizmann" / a / f"daria_{a}.avi") for a in ("walk", "bend"))
    pictures = [*idle(1), *walk[:60], *idle(0.9), *bend, *idle(1.5)]
    slower = [pictures[at * RATE // rate] for at in range(len(pictures) * rate // RATE)]
    video, so_far, parts = write_video(slower, rate=rate, g="40"), PartialTimeline(), 0
    while isinstance(so_far, PartialTimeline):
        saved, parts = PartialTimeline.model_validate_json(so_far.model_dump_json()), parts + 1
        so_far = extended(saved, predictor, video, stop_after_seconds=0)
    assert parts >= len(pictures) // RATE
    assert len(so_far) >= 2
    assert so_far == timeline(predictor, video)


def test_windows_lie_closer_where_the_action_changes(predictor, data, write_video):
    jack, bend = (read_clip(data / "weizmann" / a / f"daria_{a}.avi") for a in ("jack", "bend"))
    watched, ends = copy.copy(predictor), []
    watched.sampler = lambda ticks, views: (
        ends.append(ticks.stop) or predictor.sampler(ticks, views)
    )
    found = timeline(watched, write_video(jack * 2 + bend, rate=RATE))
    assert [each.label for each in found] == ["jack", "bend"]
    quarter = round(predictor.card.window_seconds * 15) // 4
    gaps = np.diff(sorted(ends))[:-1].tolist()
    assert gaps[0] == 2 * quarter
    assert gaps.count(quarter) >= 2


def test_a_still_scene_with_a_ticking_clock_gives_nothing(predictor, idle, write_video):
    pictures = [picture.copy() for picture in idle(8)]
    for index, picture in enumerate(pictures):
        picture[4:14, 4:24] = 255 * (index // RATE % 2)
    assert timeline(with_card(predictor, threshold=0), write_video(pictures, rate=RATE)) == []


@pytest.mark.parametrize("name", ["clock_1fps", "clock_millis", "curtain", "pan_empty"])
def test_a_scene_with_no_action_gives_nothing_and_says_so(predictor, data, name):
    found = timeline(predictor, data / "faults" / f"{name}.mp4")
    assert found == []
    assert found.unknown_seconds >= 3.5


def test_a_time_lapse_is_refused(predictor, data):
    with pytest.raises(VideoError, match=r"lapse_half_fps\.mp4 has a frame only every 2 s"):
        timeline(predictor, data / "faults" / "lapse_half_fps.mp4")


def test_a_class_that_can_be_still_lasts_while_nothing_moves(predictor, data, write_video):
    bend = read_clip(data / "weizmann" / "bend" / "daria_bend.avi")
    video = write_video([*bend[:40], *[bend[40]] * 12 * RATE], rate=RATE, crf="18")
    assert predictor.card.still_classes == ()
    assert timeline(predictor, video)[-1].end < 3
    can_be_still = with_card(predictor, still_classes=("bend",))
    # This model was never shown anyone still, so it is told what a bent person is doing.
    scores = np.array([name == "bend" for name in predictor.card.classes], float)
    can_be_still.sampled_outputs = lambda *inputs: {"scores": scores}
    last = timeline(can_be_still, video)[-1]
    assert (last.label, last.start, last.end) == ("bend", pytest.approx(1, abs=1), 13.6)


def test_the_background_class_and_the_threshold_silence_segments(predictor, jack_then_walk):
    path = jack_then_walk[0]
    assert [each.label for each in timeline(with_card(predictor, background="jack"), path)] == [
        "walk"
    ]
    assert timeline(with_card(predictor, threshold=1.01), path) == []


def test_multi_label_classes_have_their_own_thresholds(predictor, jack_then_walk):
    thresholds = tuple(0 if name in ("bend", "run") else 2 for name in predictor.card.classes)
    multi = with_card(predictor, task="multi", class_thresholds=thresholds, threshold=0)
    bend, run = timeline(multi, jack_then_walk[0])
    assert (bend.label, run.label) == ("bend", "run")
    assert (bend.start, bend.end) == (run.start, run.end)


def test_in_a_hurry_memory_stays_flat_and_no_time_is_left_out(predictor, data, write_video):
    jack = read_clip(data / "weizmann" / "jack" / "daria_jack.avi")[:80]
    scorer, decoder = WindowScorer(predictor, ""), Decoder(predictor.card, live=True)
    events, held = [], []
    with open_video(write_video(jack * 8, rate=RATE)) as video:
        tracemalloc.start()
        for tick, frame in enumerate(video.at_ticks(range(375))):
            events += decoder.add(scorer.add(frame, hurry=tick % 100 < 99))
            if tick in (150, 350):
                gc.collect()
                frames = sum(type(each) is Frame for each in gc.get_objects())
                held.append((frames, tracemalloc.get_traced_memory()[0]))
        tracemalloc.stop()
    start, end = events + decoder.add(scorer.finish()) + decoder.finish()
    assert (start.kind, end.kind, end.segment.label) == ("start", "end", "jack")
    assert (end.segment.start, end.segment.end) == pytest.approx((0, 25), abs=0.5)
    # The frames' pixels belong to FFmpeg, whose memory is not traced.
    more_frames, more_bytes = np.subtract(held[1], held[0])
    assert more_frames < 10
    assert more_bytes < 500_000


def test_a_recording_cut_short_gives_no_timeline(predictor, idle, write_video):
    whole = write_video(idle(2), "mkv").read_bytes()
    with pytest.raises(VideoError, match="cut short"):
        timeline(predictor, io.BytesIO(whole[: len(whole) // 2]))


def test_csv_and_webvtt_hold_the_same_segments(jack_then_walk, kinesight, weizmann_model):
    command = ("predict", jack_then_walk[0], "--model", weizmann_model, "--timeline", "--format")
    rows = list(csv.DictReader(kinesight(*command, "csv").stdout.splitlines()))
    assert [row["label"] for row in rows] == ["jack", "walk"]
    cues = [
        f"00:00:{float(row['start']):06.3f} --> 00:00:{float(row['end']):06.3f}\n{row['label']}\n"
        for row in rows
    ]
    assert kinesight(*command, "vtt").stdout == "\n".join(["WEBVTT\n", *cues])


def test_evaluate_counts_an_unlabelled_action_as_a_false_alarm(
    jack_then_walk, kinesight, weizmann_model, tmp_path
):
    path, seconds, [(label, start, end), (_, walk_start, walk_end)] = jack_then_walk
    (tmp_path / "truth.csv").write_text(f"path,label,start,end\n{path},{label},{start},{end}\n")
    options = ("--model", weizmann_model, "--timeline", "--json")
    scores = kinesight("evaluate", tmp_path / "truth.csv", *options).lines[0]["timeline"]
    assert (scores["event_recall"], scores["false_alarms"]) == (1, 1)
    assert scores["segment_f1"] == pytest.approx(2 / 3)
    assert scores["false_alarms_per_hour"] == pytest.approx(3600 / seconds)
    assert scores["frame_accuracy"] == pytest.approx(1 - (walk_end - walk_start) / seconds, abs=0.1)


def test_a_range_of_another_split_is_no_false_alarm(
    jack_then_walk, kinesight, weizmann_model, tmp_path
):
    path, _, truth = jack_then_walk
    rows = [
        f"{path},{label},{start},{end},{split}"
        for (label, start, end), split in zip(truth, ("test", "train"), strict=True)
    ]
    (tmp_path / "truth.csv").write_text("\n".join(["path,label,start,end,split", *rows]))
    options = ("--model", weizmann_model, "--timeline", "--json")
    scores = kinesight("evaluate", tmp_path / "truth.csv", *options).lines[0]["timeline"]
    assert (scores["events"], scores["false_alarms"]) == (2, 0)


def test_a_timeline_that_release_0_1_0_paused_starts_again(predictor, jack_then_walk):
    earlier = {"start": 0, "end": 1, "label": "jack", "score": 1}
    paused = PartialTimeline.model_validate({"segments": [earlier], "tracker": {"ticks": 45}})
    assert extended(paused, predictor, jack_then_walk[0]) == timeline(predictor, jack_then_walk[0])
