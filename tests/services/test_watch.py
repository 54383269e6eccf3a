"""`kinesight watch` with RTSP from MediaMTX, MQTT from Mosquitto, the API and the page."""

import io
import json
import os
import re
import shutil
import signal
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import av
import jinja2
import numpy as np
import pytest
from playwright.sync_api import expect

from kinesight import Predictor
from kinesight.events.cameras import camera_statuses
from kinesight.events.records import event_key
from kinesight.storage.catalogue import Catalogue
from kinesight.storage.registry import Registry, publish
from kinesight.store import Store
from kinesight.video import inspect_video

from .browsing import PHONE, chromium, fits_the_screen, signed_in
from .cameras import Hook, Mosquitto, Publisher, RtspServer, Watch, toml
from .stack import ROOT, Process, free_port, local_server, until

ODD_NAME = "<b>ward #2 + {{ 1 }}"
SECRET = "a secret of some length"


@pytest.fixture(scope="module")
def scenes(drawn, tmp_path_factory):
    """A figure that stands and jumps by turns, a picture that never changes, and a black one."""
    if missing := [name for name in ("mediamtx", "mosquitto") if not shutil.which(name)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}")
    folder = tmp_path_factory.mktemp("scenes")
    with av.open(drawn / "jump" / "jump1.mp4") as clip:
        jump = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    pictures = {
        "jumps": [jump[0]] * 15 + jump + [jump[-1]] * 21,
        "frozen": [jump[0]] * 15,
        "black": [np.zeros_like(jump[0])] * 15,
    }
    for name, frames in pictures.items():
        with av.open(folder / f"{name}.mp4", "w") as file:
            options = {"g": "15", "bf": "0", "preset": "veryfast"}
            stream = file.add_stream("libx264", 15, width=240, height=180, options=options)
            for frame in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            file.mux(stream.encode())
    return SimpleNamespace(**{name: folder / f"{name}.mp4" for name in pictures})


def started(cleanup, part):
    cleanup.callback(getattr(part, "kill", None) or getattr(part, "stop", None) or part.close)
    return part


def test_an_alert_for_a_class_that_the_model_lacks_is_refused(kinesight, drawn_model, tmp_path):
    cameras = [{"name": "hall", "url": f"rtsp://127.0.0.1:{free_port()}/hall"}]
    alerts = [{"label": "jumping", "webhook": f"http://127.0.0.1:{free_port()}/"}]
    (tmp_path / "cameras.toml").write_text(toml(cameras, alerts))
    arguments = "watch", "cameras.toml", "--model", drawn_model
    done = kinesight(*arguments, cwd=tmp_path, state_dir=tmp_path, status=2)
    assert "cameras.toml: alert[1].label" in done.stderr


def test_alerts_outlast_a_dead_store_dead_receivers_and_a_lost_watcher(
    scenes, drawn_model, tmp_path
):
    names, folder = ["hall", "ward"], tmp_path / "store"
    with ExitStack() as cleanup:
        parts = RtspServer(tmp_path), Hook(), Hook(), Mosquitto(tmp_path)
        rtsp, prompt, hook, broker = (started(cleanup, part) for part in parts)
        for name in names:
            started(cleanup, Publisher(rtsp, name, scenes.jumps))
        alerts = [{"webhook": prompt.url}, {"webhook": hook.url, "mqtt": broker.url}]
        cameras = [{"name": name, "url": rtsp.url(name)} for name in names]
        (tmp_path / "cameras.toml").write_text(toml(cameras, alerts))
        hook.status = 503
        broker.kill()
        folder.write_text("A file in the store's place makes every request fail.")
        first = started(cleanup, Watch(tmp_path, "--model", drawn_model))
        early = [first.wait_for(camera=name, event="start") for name in names]
        until(lambda: all(each in prompt.alerts for each in early))

        first.kill()
        folder.unlink()
        first.start()
        second = started(cleanup, Watch(tmp_path, "--model", drawn_model, machine="two"))
        store = until(lambda: (folder / "watchers").exists() and Store(folder))
        until(lambda: all(store.exists(event_key(each["id"])) for each in early))
        until(
            lambda: (
                second.events(event="connected")
                and len({c.watcher for c in camera_statuses(store)}) == 2
            )
        )

        # The machine is lost. Its heartbeat is made older, to save waiting for that.
        first.kill()
        os.utime(folder / "watchers" / f"{re.search('Watcher (.{8})', first.log)[1]}.json", (0, 0))
        recorded = [e for e in first.events(event="start") if store.exists(event_key(e["id"]))]
        for name in names:
            second.wait_for(camera=name, event="connected")
        os.killpg(second.popen.pid, signal.SIGSTOP)
        broker.start()
        messages, hook.status = broker.subscribe(), 204
        os.killpg(second.popen.pid, signal.SIGCONT)

        def published():
            return [json.loads(text) for topic, text in messages if topic.endswith("/alert")]

        until(lambda: all(each in hook.alerts and each in published() for each in recorded))
        for heard in (hook.alerts, published()):
            for name in names:
                places = [heard.index(each) for each in recorded if each["camera"] == name]
                assert places == sorted(places)
        second.stop()
        until(lambda: {each.health for each in camera_statuses(store)} == {"offline"})


@pytest.fixture(scope="module")
def site(scenes, drawn_model, tmp_path_factory):
    """A watcher on the store's live model, with the manual's receiver and a server."""
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    store = Store(folder / "store")
    version = publish(store, drawn_model)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder / "store" / "models")
        rtsp, hook, broker = (
            started(cleanup, p) for p in (RtspServer(folder), Hook(), Mosquitto(folder))
        )
        messages = broker.subscribe()
        [manual] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/watch.md").read_text(), re.S)
        command = [sys.executable, "-c", manual.replace("9000", str(port))]
        secret = {"KINESIGHT_WEBHOOK_SECRET": SECRET}
        receiver = started(cleanup, Process(command, secret, folder / "receiver.log"))
        for name, scene in (("hall", scenes.jumps), ("ice", scenes.frozen), ("odd", scenes.black)):
            started(cleanup, Publisher(rtsp, name, scene))
        cameras = [
            {"name": "hall", "url": rtsp.url("hall")},
            {"name": "ice", "url": rtsp.url("ice"), "frozen_seconds": 2},
            {"name": ODD_NAME, "url": rtsp.url("odd")},
            {"name": "late", "url": rtsp.url("late")},
            {"name": "file", "url": str(scenes.jumps)},
        ]
        alerts = [
            {"label": "jump", "webhook": hook.url, "mqtt": f"{broker.url}/home"},
            {"label": "jump", "for_seconds": 0.8, "cameras": ["hall"], "webhook": hook.url},
            {"label": "jump", "for_seconds": 3000, "webhook": hook.url},
            {"cameras": "hall", "health": False, "webhook": f"http://127.0.0.1:{port}/hook"},
        ]
        (folder / "cameras.toml").write_text(toml(cameras, alerts))
        watcher = started(cleanup, Watch(folder, environment=secret))
        server = started(cleanup, local_server(folder, api_key=SECRET, preset="fast", threads=1))
        yield SimpleNamespace(**locals())
        watcher.stop()


def alert(site, **wanted):
    return until(lambda: next((a for a in site.hook.alerts if wanted.items() <= a.items()), None))


def test_an_action_reaches_the_webhook_the_broker_and_the_manuals_receiver(site):
    start = site.watcher.wait_for(camera="hall", event="start", label="jump")
    assert {"id", "camera", "event", "label", "time", "score"} <= start.keys()
    assert alert(site, id=start["id"]) == start
    until(lambda: ("home/hall/alert", json.dumps(start)) in site.messages)
    until(lambda: f"ALERT {start}" in site.receiver.log)
    ongoing = alert(site, camera="hall", event="ongoing")
    assert 0.8 <= ongoing["seconds"] < 3000
    assert site.watcher.events(id=ongoing["start_id"], event="start")


def test_a_camera_gives_the_timeline_of_the_same_file(site, scenes, drawn_model):
    site.watcher.wait_for(camera="file", event="disconnected")
    segments = Predictor.load(drawn_model).timeline(scenes.jumps)
    assert "jump" in [each.label for each in segments]
    ends = site.watcher.events(camera="file", event="end")
    assert [(each["label"], each["seconds"], each["score"]) for each in ends] == [
        (each.label, pytest.approx(each.end - each.start), pytest.approx(each.score, abs=0.01))
        for each in segments
    ]


def test_each_fault_raises_an_alert_and_a_late_camera_recovers(site, scenes):
    alert(site, camera="late", event="disconnected")
    publisher = Publisher(site.rtsp, "late", scenes.jumps)
    alert(site, camera="ice", event="frozen")
    alert(site, camera=ODD_NAME, event="dark", label=None)
    alert(site, camera="late", event="recovered")
    publisher.speed = 40
    alert(site, camera="late", event="behind")
    publisher.stop()
    assert "'label': None" not in site.receiver.log


def test_home_assistant_can_read_every_camera_from_its_discovery(site):
    def entities(name):
        configs = (json.loads(text) for topic, text in site.messages if topic.endswith("/config"))
        return {each["name"]: each for each in configs if each["device"]["name"] == name}

    def values(camera, name):
        entity = until(lambda: entities(camera).get(name))
        assert (entity["availability_topic"], "online") in site.messages
        states = [json.loads(t) for topic, t in site.messages if topic == entity["state_topic"]]
        return {jinja2.Template(entity["value_template"]).render(value_json=s) for s in states}

    until(lambda: values("hall", "jump") == {"ON", "OFF"})
    until(lambda: {"jump", "idle"} <= values("hall", "Action"))
    until(lambda: "ON" in values(ODD_NAME, "Problem"))
    retained = site.broker.subscribe()
    until(lambda: len({topic for topic, _ in retained if topic.startswith("homeassistant/")}) == 15)


def with_clips(site, count=1, **query):
    def found():
        query.update(camera="hall", label="jump", kind="unreviewed")
        items = site.server.ready().http.get("/v1/events", params=query).json()["items"]
        return (filmed := [each for each in items if each["clip"]])[count - 1 :] and filmed

    return until(found, every=0.3)


def test_the_api_has_cameras_events_and_clips_and_no_password(site):
    http, event = site.server.http, with_clips(site)[0]
    assert site.watcher.events(id=event["id"])
    clip = http.get(f"/v1/events/{event['id']}/clip")
    assert clip.headers["Content-Type"] == "video/mp4"
    assert (
        0
        <= event["clip"]["start"]
        < event["clip"]["end"]
        < inspect_video(io.BytesIO(clip.content)).seconds
    )
    part = http.get(f"/v1/events/{event['id']}/clip", headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")
    assert http.get(f"/v1/events/{event['id']}/picture").content.startswith(b"\xff\xd8")
    for id in ("0" * 24, "f" * 24, "..%2Fready"):
        assert http.get(f"/v1/events/{id}/clip").status_code == 404

    first = http.get("/v1/cameras?limit=3").json()
    cameras = first["items"] + http.get(f"/v1/cameras?cursor={first['next']}").json()["items"]
    assert [each["name"] for each in cameras] == [ODD_NAME, "file", "hall", "ice", "late"]
    until(lambda: http.get("/v1/cameras/hall/picture").content.startswith(b"\xff\xd8"))
    until(lambda: 'kinesight_cameras{health="dark"} 1.0' in http.get("/metrics").text)
    everything = [site.watcher.log, cameras, http.get("/v1/events").text, site.messages]
    assert not re.search(f"w0rd|{SECRET}", str(everything))


def test_one_key_reviews_an_event_into_a_data_set(site):
    with_clips(site, 3)
    catalogue = Catalogue(site.store)

    def labels():
        rows = catalogue.rows("events") if catalogue.store.keys("labels") else []
        return sorted(label for row in rows for label in row.labels)

    with chromium() as browser, signed_in(browser, site.server) as page:
        page.goto("/#/cameras?camera=hall")
        expect(page.locator(".camera.faulty", has_text=ODD_NAME)).to_contain_text("Dark")
        page.get_by_label("Class", exact=True).select_option("jump")
        others = page.locator(".feed li", has_not_text="jump")
        expect(others).to_have_count(0)

        def review(key):
            """Waits until the page has moved on from the event."""
            id = with_clips(site)[0]["id"]
            page.locator(f"[data-id='{id}'] a").click()
            page.wait_for_function("() => document.querySelector('video').readyState > 1")
            page.keyboard.press(key)
            expect(page.locator(f"[data-id='{id}']")).to_have_count(0)
            return site.server.http.get(f"/v1/events/{id}").json()

        events = [review(key) for key in "cf4"]
        assert [e["review"]["verdict"] for e in events] == ["confirmed", "false_alarm", "corrected"]
        assert labels() == ["background", "jump", "wave"]
        page.keyboard.press("u")
        expect(page.locator(f"[data-id='{events[2]['id']}']")).to_have_count(1)
        assert labels() == ["background", "jump"]
        page.set_viewport_size(PHONE)
        assert fits_the_screen(page)

    assert catalogue.config("events").background == "background"
    whole, part = sorted(catalogue.clips(events[0]["review"]["video_id"]), key=lambda r: r.labels)
    assert (whole.is_whole_video, whole.labels) == (True, ())
    assert (part.start or 0) == pytest.approx(events[0]["clip"]["start"])
    again = {"verdict": "corrected", "label": "walk", "dataset": "other"}
    assert site.server.http.put(f"/v1/events/{events[0]['id']}/review", json=again).is_success
    assert labels() == ["background"]
    fault = site.watcher.wait_for(event="dark")
    assert site.server.http.put(f"/v1/events/{fault['id']}/review", json=again).status_code == 422


def test_a_new_live_model_is_taken_up_on_the_same_connection(site, drawn_model):
    shutil.copytree(drawn_model, model := site.folder / "model", copy_function=os.symlink)
    card = json.loads((model / "model.json").read_text().replace('"jump"', '"leap"'))
    (model / "model.json").unlink()
    (model / "model.json").write_text(json.dumps(card | {"version": "second"}))
    site.watcher.wait_for(camera="hall", event="start")
    Registry(site.store).activate(publish(site.store, model))
    site.watcher.wait_for(camera="hall", event="start", label="leap", model="second")
    assert len(site.watcher.events(camera="hall", event="connected")) == 1
    assert "jump" in alert(site, camera="hall", event="unwatched")["message"]
