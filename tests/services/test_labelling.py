"""Editing a data set over HTTP, on an API in this process that has no workers."""

import shutil
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from kinesight import Client
from kinesight.datasets.labels import read_labels
from kinesight.jobs.records import Jobs
from kinesight.settings import ServiceSettings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_services.app import create_app
from kinesight_services.service import Service
from kinesight_services.serving import Serving
from kinesight_workflows.dataset import check_dataset, read_dataset
from kinesight_workflows.dataset_jobs import Stages
from kinesight_workflows.progress import Progress, ignore_progress
from kinesight_workflows.upload import upload_dataset

SET = "/v1/datasets/room"


@pytest.fixture(scope="module")
def recordings(new_video):
    return [new_video("long") for _ in range(2)]


@pytest.fixture
def api(tmp_path, recordings):
    settings = ServiceSettings(store_url=str(tmp_path / "store"), index_dir=tmp_path / "index")
    store = Store(settings.store_url)
    service = Service(settings, store, Serving(Registry(store), settings), None, is_api=True)
    service.listings.resynchronise()
    api = TestClient(create_app(service), "http://localhost")
    api.settings, api.ids = settings, [upload(api, video) for video in recordings]
    return api


def upload(api, video, name=None, **fields):
    file = {"file": (name or video.name, video.read_bytes())}
    return api.post("/v1/videos", files=file, data=fields).json()["id"]


def change(api, *changes, status=204):
    changes = [{"video_id": api.ids[0]} | each for each in changes]
    response = api.patch(f"{SET}/clips", json={"changes": changes})
    assert response.status_code == status, response.text


def ranges(api):
    return [(row["start"], row["end"], *row["labels"]) for row in api.get(SET).json()["items"]]


def background_of(api):
    """The recordings in which training finds background."""
    examples = read_dataset("room", api.settings).examples
    return {api.ids.index(e.clip.video_id) for e in examples if e.labels == ("background",)}


def test_a_range_that_two_people_move_ends_up_in_one_place(api):
    def move(start, **expected):
        old = {"start": 1, "end": 3, "remove": True, "expected_labels": ["wave"]}
        change(api, old, {"start": start, "end": 4, "labels": ["wave"]}, **expected)

    change(api, {"start": 1, "end": 3, "labels": ["wave"]})
    for _ in range(2):
        move(2)
    move(0.5, status=409)
    stale = {"start": 2, "end": 4, "labels": ["bow"], "expected_labels": ["clap"]}
    change(api, {"start": 6, "end": 7, "labels": ["bow"]}, stale, status=409)
    change(api, {"start": 6, "end": 7}, {"start": 60, "end": 70}, status=422)
    assert ranges(api) == [(2, 4, "wave")]


def test_only_the_gaps_of_fully_labelled_recordings_are_background(api, recordings):
    def mark(number, fully):
        api.put(f"{SET}/videos/{api.ids[number]}", json={"fully_labelled": fully})
        return [video["fully_labelled"] for video in api.get(f"{SET}/videos").json()["items"]]

    api.put(f"{SET}/videos/{api.ids[0]}")
    change(api, {"group": "monday"})
    change(api, *({"video_id": id, "start": 1, "end": 3, "labels": ["wave"]} for id in api.ids))
    assert (sorted(mark(0, True)), background_of(api)) == ([False, True], {0})
    dataset = read_dataset("room", api.settings)
    assert dataset.partly_labelled == {api.ids[1]}
    assert {e.group for e in dataset.examples if e.clip.video_id == api.ids[0]} == {"monday"}

    upload(api, recordings[0], dataset="room")
    assert background_of(api) == {0}

    assert api.delete(f"{SET}/videos/{api.ids[1]}").status_code == 204
    assert (mark(1, True), background_of(api)) == ([True, True], {0, 1})
    assert (sorted(mark(0, False)), background_of(api)) == ([False, True], {1})


def test_classes_are_renamed_and_merged(api):
    rows = [(1, ["wave"]), (3, ["wav", "wave"]), (5, ["wav"]), (7, ["idle"])]
    change(api, *({"start": start, "end": start + 1, "labels": labels} for start, labels in rows))
    api.patch(SET, json={"background": "idle"})
    for old, new in (("wav", "wave"), ("idle", "still")):
        assert api.patch(f"{SET}/classes", json={"old": old, "new": new}).status_code == 204
    summary = api.get(f"{SET}/summary").json()
    assert (summary["labels"], summary["background"]) == ({"still": 1, "wave": 3}, "still")
    assert ranges(api)[1] == (3, 4, "wave")


def test_clips_are_found_by_a_part_of_their_name(api, new_video):
    for name in ("Küche 100%.mkv", "hall.mkv"):
        upload(api, new_video(), name, dataset="room")
    for path in (SET, f"{SET}/videos"):
        for text in ("KÜCH", "%"):
            found = api.get(path, params={"named": text}).json()["items"]
            assert [row["name"] for row in found] == ["Küche 100%.mkv"]


def test_downloaded_labels_read_back_the_same(api, recordings, new_video, tmp_path):
    odd = ["=1+1", "a;b", 'say "hi", twice', "NA", "é"]
    change(api, {"group": "@home"}, {"start": 9.125, "labels": ["last"], "split": "test"})
    change(api, *({"start": n, "end": n + 0.5, "labels": [label]} for n, label in enumerate(odd)))
    upload(api, clip := new_video(), "../=clip.mkv", dataset="room", label=["one", "two"])
    shutil.copy(recordings[0], tmp_path)
    shutil.copy(clip, tmp_path / "=clip.mkv")
    (tmp_path / "room.csv").write_bytes(api.get(f"{SET}/labels.csv").content)
    assert not {"=", "@"} & {c[:1] for c in (tmp_path / "room.csv").read_text().split(",")}

    def contents(data):
        dataset = read_dataset(data, api.settings)
        return {(e.clip, e.labels, e.split, e.group) for e in dataset.examples}, dataset.task

    assert contents(tmp_path / "room.csv") == contents("room")
    assert read_dataset(tmp_path / "room.csv", api.settings).partly_labelled == {api.ids[0]}

    upload(api, new_video(), "=clip.mkv", dataset="room", label="three")
    (tmp_path / "room.csv").write_bytes(api.get(f"{SET}/labels.csv").content)
    assert len({row.path for row in read_labels(tmp_path / "room.csv").rows}) == 3


def test_a_label_file_is_matched_with_stored_videos_alone(api, recordings, new_video):
    def send(name, text):
        return api.post(f"{SET}/labels", files={"file": (name, text)}).json()

    change(api, {"start": 1, "end": 2, "labels": ["corrected"]})
    stored, on_disk = recordings[0].stem, new_video()
    lines = [f"C:\\trial\\{stored}.avi,wave,{span}" for span in ("1,2", "3,4", "6,5", "70,80")]
    answer = send("day 1.csv", "\n".join(["path,label,start,end", *lines, f"{on_disk},bow,0,1"]))
    assert (answer["added"], answer["kept"], answer["left_out"]) == (1, 1, 3)
    assert (
        answer["problems"][2] == f"error: day 1.csv:6: {on_disk} is not among the videos of room."
    )
    assert ranges(api) == [(1, 2, "corrected"), (3, 4, "wave")]

    downloaded = api.get(f"{SET}/labels.csv").content
    api.delete(f"{SET}/videos/{api.ids[0]}")
    api.put(f"{SET}/videos/{api.ids[0]}")
    assert send("room.csv", downloaded)["added"] == 2
    assert ranges(api) == [(None, None), (1, 2, "corrected"), (3, 4, "wave")]
    boris = "Observation id,Subject,Behavior,Behavior type,Start (s),Stop (s),Media file name\n"
    assert send("boris.csv", f"{boris}one,,bow,STATE,7,8,/elsewhere/{stored}.mkv")["added"] == 1
    for name in ("notes.txt", "broken.eaf", "broken.xlsx"):
        assert send(name, "nothing")["error"]["message"].startswith(name)


def test_the_same_labels_are_the_same_training_until_they_change(api):
    assert api.post(f"{SET}/trainings").status_code == 404
    change(api, {"labels": ["wave"]})
    first, again = (api.post(f"{SET}/trainings") for _ in range(2))
    assert (first.status_code, first.json()["status"]) == (202, "queued")
    assert first.headers["Location"] == again.headers["Location"]
    assert api.delete(first.headers["Location"]).json()["status"] == "cancelled"
    assert api.get(f"{SET}/summary").json()["training"]["status"] == "cancelled"
    assert api.post(f"{SET}/trainings").json()["status"] == "queued"
    change(api, {"labels": ["bow"]})
    assert api.post(f"{SET}/trainings").json()["id"] != first.json()["id"]


def test_a_trainings_progress_never_goes_back():
    stages, seen = Stages(), []
    for told in [("Checking", 1), ("Clips left out: 1.",), ("Extracting", 0.5), ("Fitting",)]:
        stages.add(Progress(*told))
        seen.append(stages.fraction)
    assert seen == sorted(seen)
    assert 0 < seen[-1] < 1
    assert (stages.current, stages.notes) == ("Fitting", ["Clips left out: 1."])


LEFT, RIGHT = [0.1, 0.2, 0.4, 0.8], [0.5, 0.2, 0.9, 0.8]


def test_two_subjects_have_their_own_rows_for_the_same_seconds(api):
    moving = [[0, *LEFT], [4, *RIGHT]]
    span = {"start": 1, "end": 2}
    change(api, span | {"subject": "a", "labels": ["walk"]}, status=422)
    change(api, span | {"boxes": moving}, status=422)
    change(api, span | {"subject": "a", "boxes": [[0, 10, 20, 40, 60]]}, status=422)
    change(
        api,
        span | {"subject": "a", "boxes": moving, "labels": ["walk"]},
        span | {"subject": "b", "boxes": [[1, *RIGHT]], "labels": ["sit"]},
        span | {"labels": ["alarm"]},
    )
    change(api, span | {"subject": "a", "labels": ["run"], "expected_labels": ["walk"]})
    rows, cursor = [], ""
    while cursor is not None:
        page = api.get(SET, params={"limit": 1, "cursor": cursor}).json()
        rows, cursor = rows + page["items"], page["next"]
    assert [(row.get("subject"), *row["labels"]) for row in rows] == [
        (None, "alarm"),
        ("a", "run"),
        ("b", "sit"),
    ]
    assert rows[1]["boxes"] == [[1, 0.2, 0.2, 0.525, 0.8], [2, 0.3, 0.2, 0.65, 0.8]]
    assert read_dataset("room", api.settings).task == "single"

    file = {"file": ("room.csv", api.get(f"{SET}/labels.csv").content)}
    api.put(f"/v1/datasets/copy/videos/{api.ids[0]}")
    assert api.post("/v1/datasets/copy/labels", files=file).json()["added"] == 3
    copied = [row for row in api.get("/v1/datasets/copy").json()["items"] if row["labels"]]
    assert copied == [row | {"dataset": "copy"} for row in rows]


def test_boxes_in_pixels_and_frames_are_imported_by_the_stored_videos_own(api, recordings):
    api.put(f"{SET}/videos/{api.ids[0]}")
    name = recordings[0].stem
    box = '<box frame="{}" outside="{}" xtl="8" ytl="16" xbr="40" ybr="48"/>'
    track = f'<track id="3" label="hop">{box.format(15, 0)}{box.format(45, 1)}</track>'
    ava = {"file": ("ava.csv", f"{name},5,0.1,0.25,0.5,0.75,1,0")}
    assert "have no names" in api.post(f"{SET}/labels", files=ava).json()["error"]["message"]
    for files in ({"file": (f"{name}.xml", f"<annotations>{track}</annotations>")}, ava):
        answer = api.post(f"{SET}/labels", files=files, data={"names": "1 sit"}).json()
        assert (answer["added"], answer["problems"]) == (1, [])
    assert ranges(api)[1:] == [(1, 3, "hop"), (4.5, 5.5, "sit")]
    assert api.get(SET).json()["items"][1]["boxes"] == [[1, 0.1, 0.25, 0.5, 0.75]]


def test_uploaded_subjects_are_the_files_own_and_are_extracted_as_training_needs_them(
    api, new_video
):
    video = new_video("long")
    file = video.with_suffix(".csv")
    lines = [f"{video.name},{cells}" for cells in ("sit,0,11,8,8,110,60", "hop,0,11,0,0,30,30")]
    file.write_text("\n".join(["path,label,start,end,x0 (px),y0,x1,y1", *lines]))
    client = Client("http://localhost")
    client._http = api
    for is_new in (True, False):
        listed = check_dataset(file, api.settings)
        [outcome] = upload_dataset(client, "room", listed, ignore_progress)
        assert (outcome.sent, outcome.kept, outcome.unlisted, outcome.error) == (is_new, 0, 0, None)
    clips = {example.clip for example in read_dataset("room", api.settings).examples}
    assert clips == {example.clip for example in read_dataset(file, api.settings).examples}
    jobs = Jobs(Store(api.settings.store_url)).of_video(outcome.id)
    assert len(clips) == 6
    assert {job.clip for job in jobs if job.boxes} == {replace(c, subject=None) for c in clips}
