"""The parts of `kinesight watch` that need no model."""

import io
import itertools
import json
import time
from collections import Counter
from contextlib import closing

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import UnavailableError, UsageError
from kinesight.events.records import CameraEvent
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.video import Frame, open_video
from kinesight.video.frame import Display
from kinesight.video.glance import Glance, StillnessMeter
from kinesight.video.streams import Stream
from kinesight_workflows.watch.config import AlertConfig, read_config
from kinesight_workflows.watch.footage import Footage, playable
from kinesight_workflows.watch.health import HealthMonitor
from kinesight_workflows.watch.outbox import Outbox, RejectedError
from kinesight_workflows.watch.rules import Action, Rule
from kinesight_workflows.watch.spool import Spool
from kinesight_workflows.watch.team import divide

from ..services.stack import until

CAMERA = '[[camera]]\nname = "hall"\nurl = "rtsp://admin:hunter2@127.0.0.1/1"\n'
ALERT = f'{CAMERA}[[alert]]\nwebhook = "http://127.0.0.1/hunter2"\n'
SCENE = np.random.default_rng(0).integers(40, 200, (12, 16), np.uint8).repeat(20, 0).repeat(20, 1)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "camera: it is missing"),
        (CAMERA.replace("[[camera]]", "[camera]"), "[[camera]]"),
        (CAMERA.replace("url", "ulr"), "camera[1].ulr"),
        (CAMERA.replace('/1"', "/1"), "line 3"),
        (CAMERA.replace("rtsp", "file"), "camera[1].url"),
        (CAMERA.replace("rtsp://", ""), "camera[1].url"),
        (CAMERA.replace("hunter2", "hunter2/x"), "camera[1].url"),
        (CAMERA.replace("/1", "/${NOT_SET}"), "NOT_SET"),
        (CAMERA * 2, "camera[2].name"),
        (CAMERA + "subjects = 1", "camera[1].subjects"),
        (CAMERA + "zones = { bed = [[10, 40], [60, 40], [60, 90]] }", "camera[1].zones"),
        (CAMERA + '[[alert]]\nlabel = "fall"', "alert[1]: it needs a webhook"),
        (CAMERA + '[[alert]]\nmqtt = "mqtt://a:hunter2@127.0.0.1/a/+"', "alert[1].mqtt"),
        (ALERT.replace("http", "ftp"), "alert[1].webhook"),
        (ALERT + 'for_seconds = "30"', "alert[1].for_seconds"),
        (ALERT + "cooldown_seconds = -1", "alert[1].cooldown_seconds"),
        (ALERT + 'cameras = ["hal"]', "alert[1].cameras"),
        (ALERT + 'zone = "bed"', "alert[1].zone"),
        (ALERT + "[keep]\ndays = 0", "keep.days"),
    ],
)
def test_a_wrong_file_is_refused_by_its_key_and_shows_no_secret(text, named, tmp_path):
    (tmp_path / "cameras.toml").write_text(text)
    with pytest.raises(UsageError) as refusal:
        read_config(tmp_path / "cameras.toml")
    message = str(refusal.value).removeprefix(str(tmp_path))
    assert "cameras.toml" in message
    assert named in message
    assert "hunter2" not in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_saves_it_with_any_password(encoding, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a/b@c#")
    monkeypatch.setenv("HOOK", "http://127.0.0.1/a?b=c")
    text = CAMERA.replace("hunter2", "${PASSWORD}") + '[[alert]]\nwebhook = "${HOOK}"'
    (tmp_path / "cameras.toml").write_text(text, encoding, newline="\r\n")
    config = read_config(tmp_path / "cameras.toml")
    assert config.camera[0].url.get_secret_value() == "rtsp://admin:a%2Fb%40c%23@127.0.0.1/1"
    assert config.alert[0].addresses == ["http://127.0.0.1/a?b=c"]


def event(camera="hall", **fields):
    return CameraEvent.at(time.time(), camera=camera, event="start", label="lying", **fields)


def alert_seconds(spans, zones_at=lambda second: (), **rule):
    """When a rule fires for these spans of lying, each of whose ends is told at once."""
    rule = Rule(AlertConfig(label="Lying", webhook="http://127.0.0.1/", **rule))
    actions = {Action(0, "lying", event(), start): end for start, end in spans}
    fired = []
    for now in range(200):
        going = [action for action, end in actions.items() if action.start <= now <= end]
        for action in going:
            action.end = now if now == actions[action] else None
            action.move_to(zones_at(now), now)
        fired += [now for _ in rule.due(going, now, now)]
    return fired


@pytest.mark.parametrize(
    ("spans", "rule", "expected"),
    [
        ([(5, 8), (20, 90)], {}, [5, 20]),
        ([(5, 34), (50, 80), (100, 190)], {"for_seconds": 30}, [80, 130]),
        ([(5, 20), (22, 60)], {"for_seconds": 30}, [35]),
        ([(5, 20), (25, 60)], {"for_seconds": 30}, [55]),
        ([(5, 8), (20, 25), (70, 75)], {"cooldown_seconds": 60}, [5, 70]),
        ([(5, 8), (20, 150)], {"cooldown_seconds": 60}, [5, 65]),
    ],
)
def test_durations_and_cooldowns(spans, rule, expected):
    assert alert_seconds(spans, **rule) == expected


def test_a_duration_counts_only_in_the_zone():
    def zones_at(second):
        return ("floor",) if 20 <= second < 25 or second >= 50 else ("bed",)

    assert alert_seconds([(5, 100)], zones_at, zone="floor", for_seconds=10) == [60]
    assert alert_seconds([(5, 100)], zones_at, zone="bed", for_seconds=10) == [15, 35]


@given(st.integers(1, 40), st.integers(1, 7))
def test_cameras_are_divided_evenly(cameras, watchers):
    names = [f"camera {number}" for number in range(cameras)]
    known = {f"{number:08x}": names for number in range(watchers)}
    owners = divide(known)
    assert sorted(owners) == sorted(names)
    loads = [Counter(owners.values())[watcher] for watcher in known]
    assert max(loads) - min(loads) <= 1
    assert owners == divide(dict(reversed(known.items())))


@given(st.dictionaries(st.sampled_from("abcd"), st.sets(st.sampled_from("123456789"))))
def test_each_camera_goes_to_a_watcher_that_knows_it(known):
    owners = divide(known)
    assert set(owners) == set().union(*known.values())
    assert all(camera in known[watcher] for camera, watcher in owners.items())


def frame_of(grey, noise=0.0, seed=0):
    grey = grey + np.random.default_rng(seed).normal(0, noise, grey.shape)
    picture = av.VideoFrame.from_ndarray(grey.clip(0, 255).astype(np.uint8), "gray")
    picture = picture.reformat(format="yuv420p")
    return Frame(0, picture, Display(picture))


def with_patch(top, left, side=16, level=255):
    grey = SCENE.copy()
    grey[top : top + side, left : left + side] = level
    return grey


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        (lambda second: frame_of(SCENE, 2, second), "ok"),
        (lambda second: frame_of(SCENE // 8, 1, second), "ok"),
        (lambda second: frame_of(with_patch(100, 40 * (second % 3))), "ok"),
        (lambda second: frame_of(SCENE, 2), "frozen"),
        (lambda second: frame_of(with_patch(2, 2, level=8 * second)), "frozen"),
        (lambda second: frame_of(SCENE // 50, 2, second), "dark"),
        (lambda second: frame_of(0 * SCENE + 128), "dark"),
    ],
    ids=["still", "dim", "a loop", "frozen", "frozen under a clock", "night", "covered"],
)
def test_health_from_pictures(picture, expected):
    monitor = HealthMonitor(frozen_seconds=20)
    for second in range(25):
        monitor.look(Glance(picture(second)), second)
        monitor.has_changed(second)
    assert monitor.health == expected


def test_a_camera_that_keeps_failing_raises_one_fault():
    monitor, changes = HealthMonitor(20), []
    for second in range(30):
        monitor.note("disconnected", "lost" if second % 3 == 0 and second < 20 else None)
        changes += [(second, monitor.health)] * monitor.has_changed(second)
    assert [second for second, _ in changes] == [0, 23]
    assert monitor.health == "ok"


@pytest.mark.parametrize(
    ("picture", "is_still"),
    [
        (lambda n: frame_of(SCENE, 3, n), True),
        (lambda n: frame_of(with_patch(2, 2, level=255 * (n // 3 % 2))), True),
        (lambda n: frame_of(with_patch(2, 4 * n)), False),
        (lambda n: frame_of(with_patch(100, 100 + n // 4)), False),
        (lambda n: frame_of(with_patch(100, 4 * n) // 16), False),
    ],
    ids=["noise", "a clock", "at the edge", "creeping", "in the dark"],
)
def test_stillness(picture, is_still):
    meter = StillnessMeter()
    assert (max(meter(picture(number)) for number in range(24)) > 16) == is_still


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("libx264", "ts"), ("libx264", "flv"), ("libx265", "mkv"), ("mjpeg", "avi"), ("mpeg4", "mp4")],
)
def test_a_clip_plays_and_marks_its_event(codec, suffix, tmp_path):
    """A picture's brightness tells its time."""
    with av.open(path := tmp_path / f"camera.{suffix}", "w") as file:
        options = {"g": "10", "x265-params": "log-level=none:pools=none:open-gop=0"}
        stream = file.add_stream(codec, 10, width=64, height=48, options=options)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for level in range(20, 220):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), level, "u1"))))
        file.mux(stream.encode())
    clips, marked = [], event()
    with Stream(str(path), Settings(threads=1)) as camera:
        footage = Footage(camera.video, delay_seconds=2)
        for number, _ in enumerate(camera.frames(footage.add)):
            if number == 115:
                footage.begin(marked, 10, 25)
            if number == 135:
                footage.shorten(marked, 12)
            clips += footage.clips()
    [(_, clip)] = clips
    with av.open(io.BytesIO(playable(clip))) as file:
        assert ("mp4" in file.format.name, file.streams.video[0].codec.name) == (True, "h264")
    with open_video(io.BytesIO(playable(clip))) as video:
        times = [(frame.seconds, (frame.grey().mean() - 20) / 10) for frame in video.frames()]
    assert 4.5 <= times[0][1] <= 6.3
    assert times[-1][1] == pytest.approx(15, abs=0.6)
    shown = np.interp([marked.clip.start, marked.clip.end], *zip(*times, strict=True))
    assert shown == pytest.approx([10, 12], abs=0.5)


class Receiver:
    name = "the receiver"

    def __init__(self, fails=lambda event: None):
        self.fails, self.bodies = fails, []

    def send(self, event, body):
        if failure := self.fails(event):
            raise failure("no")
        self.bodies.append(json.loads(body))


@pytest.fixture
def new_outbox(tmp_path, monkeypatch, request):
    monkeypatch.setattr("kinesight_workflows.watch.outbox._FIRST_WAIT_SECONDS", 0.001)

    def make(receiver, machine="one"):
        outbox = Outbox(spool := Spool(tmp_path / machine), {"hook": receiver}, lambda: None)
        request.addfinalizer(outbox.close)
        return outbox, spool

    return make


def test_alerts_keep_their_order_through_failures_and_a_rejection_blocks_none(new_outbox):
    events = [event(camera) for camera in "abaabbab" * 3]
    outcomes = itertools.cycle([UnavailableError, None, None, UnavailableError, None])
    receiver = Receiver(lambda each: RejectedError if each.id == events[0].id else next(outcomes))
    outbox, _ = new_outbox(receiver)
    outbox.start()
    for each in events:
        outbox.add(each, ["hook"])
    until(lambda: not outbox.waiting())
    for camera in "ab":
        expected = [each.as_json() for each in events[1:] if each.camera == camera]
        assert [body for body in receiver.bodies if body["camera"] == camera] == expected


def test_owed_alerts_pass_on_through_the_store_and_through_the_disk(new_outbox, tmp_path):
    store, receiver, events = Store(tmp_path / "store"), Receiver(), [event() for _ in range(4)]
    elsewhere, _ = new_outbox(Receiver(), "lost machine")
    neighbour, its_spool = new_outbox(Receiver())
    survivor, spool = new_outbox(receiver)
    for outbox, each in zip([elsewhere, elsewhere, neighbour, survivor], events, strict=True):
        outbox.add(each, ["hook"])
    elsewhere.copy_to(store)
    assert not spool.inherit()
    with closing(its_spool):
        assert its_spool.name != spool.name
    assert spool.inherit()
    survivor.load()
    survivor.adopt(store, "hall")
    survivor.start()
    until(lambda: not survivor.waiting())
    assert [body["id"] for body in receiver.bodies] == [each.id for each in events]
    survivor.copy_to(store)
    assert store.keys("outbox") == []
