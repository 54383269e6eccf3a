"""The page in real Chromium, and the search routes, on one server that wants a key."""

import base64
import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kinesight.settings import Settings
from kinesight_worker.zero_shot import zero_shot_model

from .stack import local_server, until

KEY = "a key of some length"
MARKUP = "<script>alert(1)</script>"
LABELLED = {"daria_jack": "jack", "eli_jack": "jack", "daria_run": MARKUP}
UNLABELLED = ["ido_run", "ido_jack"]
CLASSES = ["jumping jacks", "running", MARKUP]
QUIET_BROWSER = "gpu quic background-networking component-update sync"
expect.set_options(timeout=120_000)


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
    server = local_server(folder, "serve", "--model", model, api_key=KEY)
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
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET_BROWSER.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, site):
    """Signed in. Any script error, unexpected dialog or request to another host fails the test."""
    context = browser.new_context(base_url=site.url)
    context.set_default_timeout(120_000)
    context.request.post("/v1/session", headers={"Authorization": f"Bearer {KEY}"})
    page, faults, addresses = context.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda d: d.accept() if d.type == "confirm" else faults.append(d.message))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    context.close()
    assert faults == []
    assert all(address.removeprefix("blob:").startswith(site.url) for address in addresses)


def drop(page, name, content):
    script = """([name, content]) => {
        const dataTransfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    expect(page.locator(".drop")).to_be_visible()
    page.evaluate(script, [name, base64.b64encode(content).decode()])


def painted(page):
    """The share of the overlay that is painted, and the paint's centre as a share of the width."""
    script = """(canvas) => {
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
    return page.locator("canvas").evaluate(script)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("(node) => node === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {target}")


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
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_dropped_video_is_predicted_extracted_and_deleted(page, site, data):
    page.goto("/")
    drop(page, "notes.mp4", b"no video")
    expect(page.locator("#uploads")).to_contain_text("notes.mp4")
    drop(page, f"{MARKUP[:8]}.avi", (data / "weizmann" / "jack" / "lena_jack.avi").read_bytes())
    expect(page.get_by_role("heading", level=1)).to_have_text("<script>.avi")
    expect(page.locator(".score .name").first).to_have_text("jumping jacks")
    expect(page.locator(".score .name").filter(has_text=MARKUP)).to_be_visible()
    page.get_by_role("button", name="Move alike").click()
    expect(page.locator(".card").first).to_contain_text("_jack.avi")
    expect(page.get_by_role("region", name="Extraction")).to_be_hidden()
    page.get_by_role("button", name="Delete").click()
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


def test_a_format_that_browsers_lack_plays_across_previews(page, site, new_video):
    id = site.upload(new_video("long"))
    page.goto(f"/#/video?id={id}")
    page.get_by_label("Position").fill("9.5")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".clock")).to_have_text("0:11.0 / 0:11.0")
    expect(page.locator("video")).to_have_js_property("videoWidth", 80)
    expect(page.locator("video")).to_have_attribute("src", re.compile("^blob:"))
    assert site.http.get(f"/v1/videos/{id}/preview?piece=2").status_code == 404
    site.http.delete(f"/v1/videos/{id}")


def test_a_format_that_browsers_have_plays_as_it_is(page, site, data):
    id = site.upload(min((data / "hmdb10" / "run").iterdir()))
    page.goto(f"/#/video?id={id}")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("video")).to_have_js_property("ended", True)
    expect(page.locator("video")).to_have_attribute("src", f"v1/videos/{id}/file")
    site.http.delete(f"/v1/videos/{id}")


def test_the_timeline_moves_the_player(page, site):
    id = site.ids["daria_jack"]
    [segment] = site.http.get(f"/v1/videos/{id}/predictions?timeline=true").json()["segments"]
    page.goto(f"/#/video?id={id}")
    page.get_by_label("Position").fill("2")
    expect(page.locator(".clock")).to_contain_text("0:02.0 /")
    page.get_by_role("button", name="jumping jacks, ").click()
    expect(page.locator(".clock")).to_contain_text(f"0:{segment['start']:04.1f} /")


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


def test_the_least_sure_clip_comes_first_and_takes_a_guess_as_its_label(page, site):
    def margin(name):
        best, second, _ = site.http.get(f"/v1/videos/{site.ids[name]}/predictions").json()[
            "predictions"
        ]
        return best["score"] - second["score"]

    expected = sorted(UNLABELLED, key=margin)
    page.goto("/#/dataset?name=gym&show=unsure")
    expect(page.locator(".card > a .name")).to_have_text([f"{name}.avi" for name in expected])
    page.get_by_role("button", name="running").first.click()
    expect(page.get_by_role("link", name="Unlabelled 1")).to_be_visible()
    assert site.http.get(f"/v1/videos/{site.ids[expected[0]]}").json()["clips"][0]["labels"] == [
        "running"
    ]


def test_search_by_text(page):
    page.goto("/")
    for phrase, action in (("jumping jacks", "jack"), ("jogging", "run")):
        page.get_by_role("searchbox").fill(phrase)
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
    page.set_viewport_size({"width": 340, "height": 700})
    views = {"/": ".card", "/datasets": ".chip", "/dataset?name=gym": ".card", "/models": ".score"}
    for view, last in (views | {f"/video?id={site.ids['eli_jack']}": ".segment"}).items():
        page.goto(f"/#{view}")
        expect(page.locator(last).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 340, view
