"""The page in real Chromium, and the search routes, on one server that wants a key."""

import json
import re
import shutil
import tomllib

import av
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from kinesight import Client
from kinesight.jobs.records import Jobs
from kinesight.settings import Settings
from kinesight.storage.registry import publish
from kinesight.store import Store
from kinesight_worker.zero_shot import zero_shot_model

from .browsing import PHONE, chromium, drop, fits_the_screen, press, signed_in, tab_to
from .stack import local_server, until

KEY = "a key of some length"
MARKUP = "<script>alert(1)</script>"
LABELLED = {"daria_jack": "jack", "eli_jack": "jack", "daria_run": MARKUP}
UNLABELLED = ["ido_run", "ido_jack"]
CLASSES = ["jumping jacks", "running", MARKUP]


@pytest.fixture(scope="module")
def site(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    model = folder / "model"
    model.mkdir()
    for file in zero_shot_model(CLASSES, Settings()).iterdir():
        (model / file.name).symlink_to(file)
    (model / "report.html").write_text("<h1>How it went</h1>")
    figures = {"clips": 8, "accuracy": 0.875, "majority_accuracy": 0.25}
    (model / "metrics.json").write_text(json.dumps({"test": {"rgb_only": figures}}))
    version = publish(store := Store(folder / "store"), model)
    server = local_server(folder, api_key=KEY, heartbeat_seconds=0.5, sweep_seconds=0.5)
    server.store, server.version = store, version
    try:
        server.ready()
        server.ids = {}
        for name in [*LABELLED, *UNLABELLED]:
            video = data / "weizmann" / name.partition("_")[2] / f"{name}.avi"
            server.ids[name] = server.upload(video, dataset="gym", label=LABELLED.get(name, ""))
        assert all(server.ended(id)["status"] == "done" for id in server.ids.values())
        yield server
        assert "Traceback" not in server.log, server.log
    finally:
        server.kill()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    with signed_in(browser, site, viewport={"width": 1280, "height": 1000}) as page:
        yield page


@pytest.fixture
def stored(site):
    """Uploads a video that is not extracted, as that takes long, and deletes it afterwards."""
    ids = []

    def upload(video, **fields):
        ids.append(site.upload(video, **fields))
        for job in Jobs(site.store).of_video(ids[-1]):
            site.http.delete(f"/v1/jobs/{job.id}")
        return ids[-1]

    yield upload
    for id in ids:
        site.http.delete(f"/v1/videos/{id}")


def rows(site, id):
    """The labelled ones, as (label, start, end), to a tenth of a second."""
    clips = site.http.get(f"/v1/videos/{id}").json()["clips"]
    found = [
        (label, round(row["start"] or 0, 1), row["end"] and round(row["end"], 1))
        for row in clips
        for label in row["labels"]
    ]
    return sorted(found, key=lambda row: row[1])


def assert_saved(page, site, id, expected):
    expect(page.get_by_role("region", name="Timeline").locator(".status")).to_have_text("Saved")
    assert rows(site, id) == expected


def place(page, seconds, lane, *, of):
    """The point of the timeline, which shows `of` seconds, at a time in a class's lane."""
    tracks = page.locator(".tracks").bounding_box()
    name = page.locator(".names > *").filter(has_text=lane).bounding_box()
    return tracks["x"] + tracks["width"] * seconds / of, name["y"] + name["height"] / 2


def painted(page):
    """The share of the overlay that is painted, and the paint's centre as a share of the width."""
    script = """(canvas) => {
        if (canvas.hidden) return null;
        const { width, height } = canvas;
        const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
        let paint = 0, moment = 0;
        for (let at = 0; at < width * height; at++) {
            const opaque = data[4 * at + 3] > 100;
            paint += opaque;
            moment += opaque * (at % width);
        }
        return paint ? [paint / width / height, moment / paint / width] : null;
    }"""
    return page.locator(".stage canvas").evaluate(script)


def test_the_key_is_asked_for_and_not_kept(page):
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_label("API key", exact=True).fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's key.")
    page.get_by_label("API key", exact=True).fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 186)
    assert KEY not in json.dumps(page.context.storage_state())
    page.route("**/session", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("alert")).to_contain_text("You are still signed in")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_dropped_video_is_predicted_extracted_and_deleted(page, site, data):
    page.goto("/")
    drop(page, {"notes.mp4": b"no video"})
    expect(page.locator("#notices")).to_contain_text("notes.mp4")
    drop(page, {f"{MARKUP[:8]}.avi": (data / "weizmann" / "jack" / "lena_jack.avi").read_bytes()})
    expect(page.get_by_role("heading", level=1)).to_have_text("<script>.avi")
    expect(page.locator(".score .name").first).to_have_text("jumping jacks")
    expect(page.locator(".score .name").filter(has_text=MARKUP)).to_be_visible()
    page.get_by_role("button", name="Move alike").click()
    expect(page.locator(".card").first).to_contain_text("_jack.avi")
    expect(page.get_by_role("region", name="Extraction")).to_be_hidden()
    page.get_by_role("button", name="Delete video").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Videos")
    expect(page.locator(".card")).to_have_count(len(site.ids))


def test_overlays_follow_the_runner(page, site):
    page.goto(f"/#/video?id={site.ids['daria_run']}")
    assert until(lambda: page.locator("video").evaluate("(video) => video.readyState"))
    for overlay in ("Boxes", "Trajectories", "Motion", "Saliency"):
        assert painted(page) is None
        page.get_by_role("button", name=overlay, exact=True).click()
        centres = []
        for seconds in ("0.4", "1.2"):
            page.get_by_label("Position").fill(seconds)
            share, centre = until(lambda: painted(page))
            assert share < 0.5
            centres.append(centre)
        # She runs from the right to the left. Saliency also lies on the still background.
        assert centres[0] - centres[1] > (0.02 if overlay == "Saliency" else 0.1), overlay
        page.get_by_role("button", name=overlay, exact=True).click()


def test_a_format_that_browsers_lack_plays_across_previews(page, site, stored, new_video):
    id = stored(new_video("long"))
    page.goto(f"/#/video?id={id}")
    page.get_by_label("Position").fill("9.5")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator(".clock")).to_have_text("0:11.0 / 0:11.0")
    expect(page.locator("video")).to_have_js_property("videoWidth", 80)
    expect(page.locator("video")).to_have_attribute("src", re.compile("^blob:"))
    assert site.http.get(f"/v1/videos/{id}/preview?piece=2").status_code == 404


def test_a_format_that_browsers_have_plays_as_it_is(page, stored, data):
    id = stored(min((data / "hmdb10" / "run").iterdir()))
    page.goto(f"/#/video?id={id}")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("video")).to_have_js_property("ended", True)
    expect(page.locator("video")).to_have_attribute("src", f"v1/videos/{id}/file")


def test_a_preview_or_search_that_fails_can_be_tried_again(page, site):
    for path in ("preview", "similar"):
        page.route(re.compile(f"/{path}"), lambda route: route.abort(), times=1)
    page.goto(f"/#/video?id={site.ids['daria_jack']}")
    player, similar = (page.get_by_role("region", name=n) for n in ("Player", "Similar clips"))
    expect(player.get_by_role("alert")).to_have_text("The server cannot be reached.")
    player.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 180)
    similar.get_by_role("button", name="Try again").click()
    expect(similar.locator(".card").first).to_be_visible()


def test_a_short_timeline_is_computed_once(site):
    def computed():
        return re.search(r'count{stage="timeline"} (.*)', site.http.get("/metrics").text)[1]

    path = f"/v1/videos/{site.ids['daria_jack']}/predictions?timeline=true"
    [segment] = site.http.get(path).json()["segments"]
    before = computed()
    assert segment["label"] in site.http.get(f"{path}&format=csv").text
    assert f"{segment['label']},,1," in site.http.get(f"{path}&format=summary").text
    assert computed() == before
    with Client(site.url, KEY) as client:
        for as_job in (False, True):
            least = {segment["label"]: 1 - as_job / 1e6}
            options = {"timeline": True, "threshold": least, "as_job": as_job}
            answer = client.predictions(site.ids["daria_jack"], **options)
            assert (answer["segments"], answer["unknown_seconds"]) == ([], 0)
    assert "reports only" in site.http.get(f"{path}&threshold=dance=0.5").json()["error"]["message"]


def test_ranges_are_drawn_dragged_split_deleted_and_undone(page, site, stored, new_recording):
    def drag(first, last):
        page.mouse.move(*place(page, *first, of=80))
        page.mouse.down()
        page.mouse.move(*place(page, *last, of=80), steps=3)
        page.mouse.up()

    id = stored(new_recording([("still", 80)], rate=5), dataset="drawn")
    page.goto(f"/#/video?id={id}")
    for name in ("wave", MARKUP):
        page.get_by_label("New class").fill(name)
        press(page, "Enter")
    drag((10, "wave"), (20, "wave"))
    assert_saved(page, site, id, [("wave", 10, 20)])
    drag((20, "wave"), (30, "wave"))
    drag((15, "wave"), (55, MARKUP))
    assert_saved(page, site, id, [(MARKUP, 50, 70)])
    page.mouse.click(*place(page, 60, MARKUP, of=80))
    expect(page.locator(".clock")).to_contain_text("1:00.0 /")
    press(page, "s", "1", "Escape", ".", ".", ",")
    expect(page.locator(".clock")).to_contain_text("1:00.2 /")
    assert_saved(page, site, id, [(MARKUP, 50, 60), ("wave", 60, 70)])
    press(page, "p", "Delete")
    assert_saved(page, site, id, [(MARKUP, 50, 60)])
    press(page, *["Control+z"] * 3, "Control+Shift+z")
    assert_saved(page, site, id, [(MARKUP, 50, 60), (MARKUP, 60, 70)])

    page.route("**/clips", lambda route: route.abort(), times=1)
    press(page, "p", "p", "Delete")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("list", name="Notices").get_by_role("button", name="Try again").click()
    until(lambda: rows(site, id) == [(MARKUP, 60, 70)])


def test_a_range_is_given_to_one_subject_and_keeps_its_boxes(page, site, stored, new_recording):
    def saved():
        expect(page.get_by_role("region", name="Timeline").locator(".status")).to_have_text("Saved")
        clips = site.http.get(f"/v1/videos/{id}").json()["clips"]
        return {(r.get("subject"), *r["labels"]): r.get("boxes") for r in clips if r["labels"]}

    video = new_recording([("still", 20)], rate=5)
    id = stored(video, dataset="pairs")
    lines = ["path,label,start,end,subject,time,x0,y0,x1,y1"]
    lines += [f"{video.name},walk,0,4,7,{at},{at / 10},0.2,{at / 10 + 0.2},0.8" for at in (0, 4)]
    lines += [f"{video.name},sit,0,4,{MARKUP},,0.7,0.1,0.9,0.5"]
    site.http.post("/v1/datasets/pairs/labels", files={"file": ("a.csv", "\n".join(lines))})
    page.goto(f"/#/video?id={id}")
    expect(page.locator(".boxes > div")).to_have_text([f"{MARKUP} · sit", "7 · walk"])

    page.get_by_text("7 · walk").click()
    press(page, "n", "ArrowRight", "s", "Delete")
    seat = [0.7, 0.1, 0.9, 0.5]
    walk = [[0, 0, 0.2, 0.2, 0.8], [1, 0.1, 0.2, 0.3, 0.8]]
    assert saved() == {("7", "walk"): walk, (MARKUP, "sit"): [[0, *seat]]}
    press(page, "p")
    page.get_by_label("Whose range").select_option(MARKUP)
    assert saved() == {(MARKUP, "walk"): [[0, *seat]], (MARKUP, "sit"): [[0, *seat]]}
    page.get_by_label("Whose range").select_option("Whole picture")
    assert saved() == {(None, "walk"): None, (MARKUP, "sit"): [[0, *seat]]}
    page.set_viewport_size(PHONE)
    assert fits_the_screen(page)


def test_people_are_followed_labelled_and_kept_to_a_drawn_zone(page, site, stored, data):
    id = stored(data / "faults" / "bend_and_walk.mp4", dataset="followed")
    lanes, names = page.locator(".names .subject"), ["Whole picture", "Subject 1", "Subject 2"]
    page.goto(f"/#/video?id={id}")
    page.get_by_label("The model follows").select_option("Follow people")
    expect(lanes).to_have_text(names)
    for name in CLASSES:
        page.get_by_label("New class").fill(name)
        press(page, "Enter")
    press(page, "Escape", "]", "]", "1", "ArrowRight", "1")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    [row] = [row for row in site.http.get(f"/v1/videos/{id}").json()["clips"] if row["labels"]]
    asked = site.http.get(f"/v1/videos/{id}/predictions?timeline=true&subjects=person").json()
    [track] = [each["boxes"] for each in asked["subjects"] if each["id"] == 2]
    assert row["subject"] == "2"
    np.testing.assert_allclose(row["boxes"][1], next(b for b in track if b[0] > row["boxes"][0][0]))

    # The zone holds only this subject, which keeps its name whatever number its track now has.
    is_left = track[0][1] < 0.4
    across = "ArrowLeft" if is_left else "ArrowRight"
    page.get_by_label("New zone").fill("my half")
    press(page, "Enter", *["ArrowUp"] * 10, " ", *[across] * 10, " ", *["ArrowDown"] * 20, " ")
    press(page, *[{"ArrowLeft": "ArrowRight"}.get(across, "ArrowLeft")] * 10, " ", "Enter")
    edge = 0 if is_left else 1
    line = page.get_by_label("Zones for a camera").input_value()
    assert tomllib.loads(line) == {"zones": {"my half": [[0.5, 0], [edge, 0], [edge, 1], [0.5, 1]]}}
    expect(page.get_by_text("The model is watching")).to_be_hidden()
    expect(lanes).to_have_text(["Whole picture", "Subject 2"])
    page.set_viewport_size(PHONE)
    assert fits_the_screen(page)


def test_an_opened_range_stops_at_its_end_and_is_deleted_alone(page, site, stored, new_recording):
    id = stored(new_recording([("still", 70)], rate=5))
    ranges = [{"video_id": id, "start": n, "end": n + 1, "labels": ["wave"]} for n in (2, 5)]
    site.http.patch("/v1/datasets/opened/clips", json={"changes": ranges})
    page.goto("/#/dataset?name=opened&label=wave")
    page.locator(".card > a").first.click()
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator(".clock")).to_contain_text("0:03.0 /")
    expect(page.locator("video")).to_have_js_property("paused", True)
    page.get_by_role("button", name="Delete").click()
    assert_saved(page, site, id, [("wave", 5, 6)])


def test_only_segments_of_the_data_sets_own_classes_can_be_accepted(page, site):
    id = site.ids["daria_jack"]
    [segment] = site.http.get(f"/v1/videos/{id}/predictions?timeline=true").json()["segments"]
    page.goto(f"/#/video?id={id}&dataset=accepted")
    expect(page.get_by_role("link", name="CSV")).to_be_visible()
    press(page, "k")
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_disabled()
    page.get_by_label("New class").fill("Jumping Jacks")
    press(page, "Enter", "Escape", "k", "a")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    [row] = site.http.get("/v1/datasets/accepted", params={"label": "Jumping Jacks"}).json()[
        "items"
    ]
    assert (row["start"] or 0) == segment["start"]
    page.get_by_role("button", name="Take out of the data set").click()
    until(lambda: site.http.get("/v1/datasets/accepted").status_code == 404)


def test_typing_outlasts_uploads_and_drops_are_reported(page, site, stored, new_video):
    videos = [new_video() for _ in range(3)]
    ids = [stored(video) for video in videos]
    site.http.put(f"/v1/datasets/typed/videos/{ids[2]}")
    page.goto("/#/dataset?name=typed")
    page.get_by_label(f"Label of {videos[2].name}").press_sequentially("ru")
    drop(page, {video.name: video.read_bytes() for video in videos[:2]})
    expect(page.locator(".card")).to_have_count(3)
    page.keyboard.type("nning\n")
    expect(page.get_by_role("link", name="running 1")).to_be_visible()
    assert site.http.get("/v1/datasets/typed/summary").json()["labels"] == {"running": 1}
    notices = page.get_by_role("list", name="Notices")
    expect(notices).to_contain_text("2 videos are in typed. Already on the server: 2 of them.")

    frames = f"path,label,start_frame,end_frame\n{videos[0].name},clap,3,9"
    drop(page, {"frames.csv": frames.encode()})
    notices.get_by_label("Frames a second").fill("15")
    press(page, "Enter")
    expect(page.get_by_role("link", name="clap 1")).to_be_visible()

    held = []
    page.route("**/v1/videos", lambda route: held.append(route), times=1)
    page.locator(".card > a").first.click()
    expect(page.locator("video")).to_be_visible()
    drop(page, {"again.mkv": videos[1].read_bytes()})
    page.get_by_role("link", name="Models").click()
    expect(notices).to_contain_text("Sending again.mkv")
    held[0].continue_()
    expect(notices).to_contain_text("again.mkv was already on the server.")
    expect(page.get_by_role("heading", level=1)).to_have_text("Models")


def test_a_label_follows_the_data_set_that_is_named_after_it(page, site, stored, new_video):
    id = stored(video := new_video())
    page.goto(f"/#/video?id={id}")
    page.get_by_label(f"Label of {video.name}").fill("wave")
    page.get_by_label("Add to the data set").fill("second")
    press(page, "Enter")

    def places():
        clips = site.http.get(f"/v1/videos/{id}").json()["clips"]
        return [(row["dataset"], row["labels"]) for row in clips]

    until(lambda: places() == [("second", ["wave"])])


def test_bulk_changes_and_going_back_to_a_long_list(page, site):
    id = site.ids["eli_jack"]
    spans = [{"start": n / 100, "end": 1, "labels": ["many"]} for n in range(60)]
    site.http.patch(
        "/v1/datasets/long/clips", json={"changes": [s | {"video_id": id} for s in spans]}
    )
    page.goto("/#/dataset?name=long&label=many")
    page.get_by_role("button", name="Show more").click()
    last = page.locator(".card > a").nth(59)
    last.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    last.press("Enter")
    expect(page.locator("video")).to_be_visible()
    page.go_back()
    expect(last).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0

    page.get_by_role("checkbox").nth(1).click()
    page.get_by_role("checkbox").nth(3).click(modifiers=["Shift"])
    page.get_by_label("Label of the selected clips").fill("few")
    press(page, "Enter")
    page.get_by_role("link", name="few 3").click()
    page.get_by_text("Rename or merge a class").click()
    page.get_by_label("New name").fill("many")
    press(page, "Enter")
    expect(page.get_by_role("link", name="many 60")).to_be_visible()
    page.get_by_label("Find by name").fill("nobody")
    expect(page.locator(".card")).to_have_count(0)
    page.get_by_label("Find by name").fill("ELI")
    page.get_by_role("link", name="All", exact=True).click()
    expect(page.locator(".card")).to_contain_text(["60 ranges"])
    page.get_by_role("checkbox").click()
    page.get_by_role("button", name="Take out of the data set").click()
    expect(page.locator(".card")).to_have_count(0)
    assert rows(site, id) == [("jack", 0, None)]


def test_mistakes_get_plain_messages(page, site):
    page.goto("/#/datasets")
    name = page.get_by_label("Name of a new data set")
    for text, fault in (("a/b", "slash"), ("  ", "needs a name")):
        name.fill(text)
        press(page, "Enter")
        assert fault in name.evaluate("(input) => input.validationMessage")
    page.get_by_label("Search clips").fill("   ")
    press(page, "Enter")
    expect(page.locator("main")).to_contain_text("Type what to look for")
    page.goto(f"/#/video?id={'0' * 64}")
    expect(page.get_by_role("heading", level=1)).to_have_text("This video is not here")
    page.context.clear_cookies()
    page.goto(f"/v1/models/{site.version}/report")
    expect(page.get_by_role("heading")).to_contain_text("You are signed out.")


def test_the_black_bars_of_a_pan_do_not_glow(site, tmp_path):
    rng = np.random.default_rng(0)
    scene = rng.integers(60, 255, (24, 60, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    figure = rng.integers(60, 255, (10, 5, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(tmp_path / "pan.mkv", "w") as container:
        stream = container.add_stream("ffv1", 15, width=192, height=144, pix_fmt="yuv420p")
        for tick in range(10):
            picture = np.zeros((144, 192, 3), np.uint8)
            picture[24:120] = scene[:, 4 * tick : 4 * tick + 192]
            picture[52:92, 86:106] = figure
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    id = site.ended(site.upload(tmp_path / "pan.mkv"))["id"]
    layers = site.http.get(f"/v1/videos/{id}/overlays").json()["layers"]
    site.http.delete(f"/v1/videos/{id}")
    [motion] = [layer for layer in layers if layer["kind"] == "motion"]
    heat = np.mean([list(bytes.fromhex(frame["heat"])) for frame in motion["frames"]], axis=0)
    glowing_rows, glowing_columns = np.nonzero(heat.reshape(32, 48) > 128)
    # The camera follows the figure, which fills rows 11 to 20 and columns 21 to 26.
    assert 9 <= glowing_rows.min() <= glowing_rows.max() <= 22
    assert 18 <= glowing_columns.min() <= glowing_columns.max() <= 29


def test_a_label_is_fixed_by_keyboard_alone(page, site):
    page.goto("/")
    for name in ("Data sets", "gym", f"{MARKUP} 1"):
        tab_to(page, page.get_by_role("link", name=name, exact=True))
        page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(1)
    tab_to(page, page.get_by_label("Label of daria_run.avi"))
    page.keyboard.type("=1+1\n")
    expect(page.get_by_role("link", name="=1+1 1")).to_be_visible()
    [row] = site.http.get(f"/v1/videos/{site.ids['daria_run']}").json()["clips"]
    assert (row["dataset"], row["labels"]) == ("gym", ["=1+1"])


def test_a_stale_tab_does_not_overwrite_a_correction(page, site):
    path = f"/v1/videos/{site.ids['eli_jack']}"
    page.goto(f"/#/video?id={site.ids['eli_jack']}")
    field = page.get_by_label("Label of eli_jack.avi")
    expect(field).to_have_value("jack")
    site.http.put(f"{path}/labels", json={"dataset": "gym", "labels": ["corrected"]})
    field.fill("jump")
    field.press("Enter")
    expect(page.get_by_text("which now has “corrected”")).to_be_visible()
    assert site.http.get(path).json()["clips"][0]["labels"] == ["corrected"]
    page.get_by_role("button", name="Save mine instead").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    field.fill("jack")
    field.press("Enter")
    until(lambda: site.http.get(path).json()["clips"][0]["labels"] == ["jack"])


def test_least_sure_offers_only_the_data_sets_classes(page, site):
    def margin(name):
        best, second, _ = site.http.get(f"/v1/videos/{site.ids[name]}/predictions").json()[
            "predictions"
        ]
        return best["score"] - second["score"]

    page.goto("/#/dataset?name=gym&show=unsure")
    expect(page.get_by_text("This data set has no model yet")).to_be_visible()
    offered = page.locator(".card").first.locator(".chip, .score")
    expect(offered).to_have_text(sorted(site.http.get("/v1/datasets/gym/summary").json()["labels"]))

    # The live model is that of a data set which has all its classes.
    changes = [{"video_id": site.ids[name]} for name in UNLABELLED]
    changes.append({"video_id": site.ids["daria_run"], "labels": CLASSES})
    site.http.patch("/v1/datasets/known/clips", json={"changes": changes})
    expected = sorted(UNLABELLED, key=margin)
    page.goto("/#/dataset?name=known&show=unsure")
    expect(page.locator(".card > a .name")).to_have_text([f"{name}.avi" for name in expected])
    page.get_by_role("button", name="running").first.click()
    expect(page.get_by_role("link", name="Unlabelled 1")).to_be_visible()
    assert rows(site, site.ids[expected[0]]) == [("running", 0, None)]


def test_search_by_text(page):
    page.goto("/")
    for phrase, action in (("jumping jacks", "jack"), ("jogging", "run")):
        page.get_by_label("Search clips").fill(phrase)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text(phrase)
        expect(page.locator(".card").first).to_contain_text(f"_{action}.avi")


@pytest.mark.parametrize("by", ["look", "motion"])
def test_similar_clips_over_http(site, by):
    found = site.http.get(f"/v1/videos/{site.ids['eli_jack']}/similar?by={by}").json()["similar"]
    assert [clip["video"].partition("_")[2] for clip in found] == ["jack.avi"] * 2 + ["run.avi"] * 2


def test_models_and_their_reports(page):
    page.goto("/#/models")
    expect(page.locator(".score")).to_have_text(["RGB only (served)88%", "Commonest answer25%"])
    expect(page.get_by_text("Accuracy on 8 test clips")).to_be_visible()
    expect(page.locator("main")).to_contain_text(MARKUP)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the report").click()
    expect(opened.value.get_by_role("heading")).to_have_text("How it went")


def test_nothing_overflows_a_narrow_screen(page, site):
    page.set_viewport_size(PHONE)
    views = {"/": ".card", "/datasets": ".chip", "/dataset?name=gym": ".card", "/models": ".score"}
    for view, last in (views | {f"/video?id={site.ids['eli_jack']}": ".score"}).items():
        page.goto(f"/#{view}")
        expect(page.locator(last).first).to_be_visible()
        assert fits_the_screen(page), view


def test_a_training_holds_up_nothing_can_be_cancelled_and_outlasts_a_kill(page, site):
    """One class is too few, so it ends quickly. test_stack.py has trainings that succeed."""

    def start_and_suspend():
        def began():
            return re.findall(r"pid=(\d+) dataset=\w+ job=\w+ began", site.log)

        before = len(began())
        training.get_by_role("button", name="Train").click()
        [pid] = until(lambda: began()[before:], every=0.01)
        [process] = until(psutil.Process(int(pid)).children, every=0.01)
        process.suspend()
        return process

    changes = [{"video_id": site.ids["eli_jack"], "labels": ["jack"]}]
    site.http.patch("/v1/datasets/small/clips", json={"changes": changes})
    page.goto("/#/dataset?name=small")
    training = page.get_by_role("region", name="Training")
    cancelled = start_and_suspend()
    training.get_by_role("button", name="Cancel").click()
    expect(training).to_contain_text("was cancelled")
    until(lambda: not cancelled.is_running())

    killed = start_and_suspend()
    with Client(site.url, KEY) as client:
        assert client.predictions(site.ids["ido_run"], timeline=True, as_job=True)["segments"]
    killed.kill()
    expect(training.get_by_role("alert")).to_contain_text("needs two classes or more")
    assert "began training, try 2" in site.log


def test_models_are_compared_on_clips_and_go_live_and_back(page, site):
    """It is last, as it adds a model: the same one, with two of its classes swapped."""
    other = site.store.folder.parent / "swapped"
    shutil.copytree(other.with_name("model"), other, symlinks=True)
    card = json.loads((other / "model.json").read_text())
    (other / "model.json").unlink()
    swapped = {"version": "swapped", "classes": [CLASSES[1], CLASSES[0], MARKUP]}
    (other / "model.json").write_text(json.dumps(card | swapped))
    publish(site.store, other)
    jacks = [site.ids[name] for name in ("daria_jack", "eli_jack")]
    changes = [{"video_id": id, "labels": ["jumping jacks"]} for id in jacks]
    site.http.patch("/v1/datasets/compared/clips", json={"changes": changes})

    def answering():
        return site.http.get(f"/v1/videos/{jacks[0]}/predictions").json()["model"]

    page.goto(f"/#/compare?dataset=compared&a={site.version}&b=swapped")
    expect(page.get_by_text("swapped is 100.0 points worse overall.")).to_be_visible()
    # Wilson's intervals for 2 and for 0 of 2.
    cells = page.get_by_role("row", name="jumping jacks").get_by_role("cell")
    expect(cells).to_contain_text(["100% (34% to 100%)", "0% (0% to 66%)"])
    page.get_by_role("button", name="Make live").click()
    expect(page.get_by_role("columnheader", name="swapped").locator(".live")).to_be_visible()
    assert answering() == "swapped"
    page.get_by_role("link", name="eli_jack.avi “jumping jacks” taken for “running”").click()
    expect(page.get_by_label("Label of eli_jack.avi")).to_have_value("jumping jacks")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("button", name="Go back to this one").click()
    until(lambda: answering() == site.version)
