"""`kinesight serve` with no broker, as its users meet it."""

import hashlib
import re
import shutil
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight import Client, Predictor
from kinesight.errors import KinesightError, NotFoundError, UnavailableError, VideoError
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight.timeline import timeline
from kinesight_services.routes.contents import byte_range
from kinesight_workflows.dataset import read_dataset

from .stack import free_port, until


def stored_files(server):
    chores = ("ready", "claims", "reports", "pending", "features", "jobs")
    return [key for key in Store(server.store).keys("") if not key.startswith(chores)]


def test_an_upload_is_accepted_extracted_and_listed(server, new_video, assert_undisturbed):
    video = new_video()
    id = hashlib.sha256(video.read_bytes()).hexdigest()
    response = server.post(video)
    assert (response.status_code, response.json()) == (202, {"id": id, "status": "queued"})
    assert response.headers["Location"] == f"/v1/videos/{id}"
    assert_undisturbed(server, id)
    newest = server.http.get("/v1/videos").json()["items"][0]
    assert (newest["id"], newest["name"], newest["status"]) == (id, video.name, "done")
    assert server.http.get(f"/v1/videos/{id}/thumbnail").content[:2] == b"\xff\xd8"
    until(lambda: re.search(rf"video={id} job=\w+ done", server.log))
    timed = [f'stage_seconds_count{{stage="{name}"}}' for name in ("upload", "queue", "extraction")]
    until(lambda: all(line in server.http.get("/metrics").text for line in timed))


def test_predictions_equal_the_python_call_and_store_nothing(server, data, kinetics_model):
    video = data / "weizmann" / "bend" / "lena_bend.avi"
    predictor, before = Predictor.load(kinetics_model), stored_files(server)
    answer = server.post(video, "/v1/predictions", params={"top": 3, "start": 0.5}).json()
    expected = predictor.predict(video, top=3, start=0.5)
    assert (answer["video"], answer["model"]) == (video.name, predictor.card.version)
    assert [each["label"] for each in answer["predictions"]] == [each.label for each in expected]
    assert answer["predictions"][0]["score"] == pytest.approx(expected[0].score, abs=1e-4)
    assert stored_files(server) == before


def test_a_long_timeline_is_a_job(server, data, renamed_model):
    model = renamed_model("eager", threshold=0.0, window_seconds=4)
    video, short = (data / "weizmann" / "jack" / f"{who}_jack.avi" for who in ("lena", "eli"))
    Registry(Store(server.store)).add(model)
    path, query = f"/v1/videos/{server.upload(video, end=1)}/predictions", "?timeline=1&model=eager"
    response = server.http.get(path + query)
    assert response.status_code == 202
    location = response.headers["Location"]
    assert location.startswith("/v1/jobs/")
    until(lambda: server.http.get(location).json()["status"] in ("done", "failed"))
    answer = server.http.get(path + query).json()
    expected = [asdict(segment) for segment in timeline(Predictor.load(model), video)]
    assert expected
    assert answer["segments"] == [pytest.approx(segment, abs=1e-3) for segment in expected]
    assert answer == server.http.get(location).json()["result"]
    assert server.http.get(f"{path}{query}&format=vtt").text.startswith("WEBVTT")
    assert expected[0]["label"] in server.http.get(f"{path}{query}&format=csv").text
    assert server.post(video, "/v1/predictions", params={"timeline": True}).status_code == 422
    inline = server.post(short, "/v1/predictions", params={"timeline": True, "model": "eager"})
    assert inline.json()["segments"][0]["label"].startswith("eager")


def test_labels_build_a_data_set_and_can_be_corrected(server, new_video):
    name, video = "Küche #1 100%", new_video()
    with Client(server.url) as client:
        id = client.upload(video, dataset=name, label=["=1+1", " <b> "], split="test")["id"]
        client.upload(video, dataset=name)
        client.set_labels(id, [], dataset=name, start=0.5)
        assert [row["labels"] for row in client.clips(name)] == [["=1+1", "<b>"], []]
        client.set_labels(id, "wave", dataset=name)
        [listed] = [each for each in client.datasets() if each["name"] == name]
        assert listed == {"name": name, "clips": 2, "unlabelled": 1, "labels": {"wave": 1}}
        whole, ranged = Catalogue(Store(server.store)).rows(name)
        assert (whole.labels, whole.split, ranged.clip.start) == (("wave",), "test", 0.5)

        row = {"dataset": name, "start": 0.5}
        assert server.http.delete(f"/v1/videos/{id}/labels", params=row).status_code == 204
        assert len(client.video(id)["clips"]) == 1
        client.wait(id)
        client.delete(id)
        with pytest.raises(NotFoundError):
            list(client.clips(name))
    until(lambda: not [key for key in Store(server.store).keys("") if id in key])


def test_a_label_without_a_data_set_is_kept(server, new_video):
    id = server.upload(new_video(), label="wave", split="", group="", start="")
    [row] = server.http.get(f"/v1/videos/{id}").json()["clips"]
    assert (row["dataset"], row["labels"]) == ("default", ["wave"])


def test_descriptors_of_a_new_range_are_a_job(server, new_video):
    id = server.upload(new_video())
    response = server.http.get(f"/v1/videos/{id}/descriptors?start=0.4")
    assert response.status_code == 202
    assert server.http.get(response.headers["Location"]).json()["start"] == 0.4
    with Client(server.url) as client:
        assert client.descriptors(id, start=0.4).keys() == client.descriptors(id).keys()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"split": "dev"}, "split"),
        ({"start": 2, "end": 1}, "end must come after start"),
        ({"start": "nan"}, "start"),
        ({"start": 7}, "lasts 1.00 s"),
        ({"dataset": "../x", "label": "a"}, "slash"),
        ({"lable": "a"}, "lable"),
    ],
)
def test_a_wrong_field_is_named_and_nothing_is_kept(server, new_video, fields, cause):
    before, response = stored_files(server), server.post(new_video(), **fields)
    assert response.status_code == 422
    assert cause in response.json()["error"]["message"]
    assert stored_files(server) == before


def test_what_is_no_video_gets_422_and_leaves_nothing(server, new_video, tmp_path):
    neighbour, before = new_video(), stored_files(server)
    files = {
        "empty.mp4": b"",
        "notes.mp4": b"not a video" * 100,
        "cut.mkv": neighbour.read_bytes()[:20_000],
        "script.mp4": f"ffconcat version 1.0\nfile '{neighbour}'\n".encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        for path in ("/v1/videos", "/v1/predictions"):
            response = server.post(tmp_path / name, path)
            assert response.status_code == 422
            assert name in response.json()["error"]["message"]
    assert server.http.post("/v1/videos", data={"file": str(neighbour)}).status_code == 422
    assert stored_files(server) == before


def test_damage_midway_fails_the_job_with_its_reason(server, data, tmp_path):
    content = bytearray((data / "videos" / "vfr.mp4").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2000] = bytes(2000)
    (tmp_path / "hurt.mp4").write_bytes(content)
    with Client(server.url) as client:
        id = client.upload(tmp_path / "hurt.mp4")["id"]
        for ask in (client.wait, client.descriptors):
            with pytest.raises(VideoError, match=r"hurt\.mp4"):
                ask(id)


@pytest.mark.parametrize(
    "path",
    [
        f"/v1/videos/{'0' * 64}",
        "/v1/videos/..%2Fkinesight-store.json/file",
        "/v1/videos/%00/predictions",
        "/v1/jobs/a-b",
        "/v1/datasets/none",
        "/v1/models/none/report",
        "/nowhere",
    ],
)
def test_an_unknown_thing_gets_404_in_the_usual_shape(server, path):
    response = server.http.get(path)
    assert (response.status_code, response.json()["error"]["code"]) == (404, "not_found")


def test_the_bytes_come_back_whole_or_in_ranges_and_never_as_a_page(server, new_video, tmp_path):
    video = shutil.copy(new_video(), tmp_path / "page.html")
    path, content = f"/v1/videos/{server.upload(video)}/file", video.read_bytes()
    whole = server.http.get(path)
    assert (whole.content, whole.headers["Content-Type"]) == (content, "application/octet-stream")
    part = server.http.get(path, headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, content[10:20])
    assert part.headers["Content-Range"] == f"bytes 10-19/{len(content)}"
    assert server.http.get(path, headers={"Range": f"bytes={len(content)}-"}).status_code == 416


@given(st.integers(0, 49), st.integers(0, 99))
def test_byte_ranges_follow_http(first, more):
    assert byte_range(f"bytes={first}-{first + more}", 50) == range(
        first, min(50, first + more + 1)
    )
    assert byte_range(f"bytes={first}-", 50) == range(first, 50)
    assert byte_range(f"bytes=-{more + 1}", 50) == range(max(0, 49 - more), 50)
    assert byte_range(f"bytes=0-1,{first}-", 50) is None


def test_pages_give_every_video_once(server, new_video):
    for _ in range(3):
        server.upload(new_video())
    everything = [each["id"] for each in server.http.get("/v1/videos").json()["items"]]
    seen, query = [], {"limit": 2}
    while not seen or query["cursor"]:
        page = server.http.get("/v1/videos", params=query).json()
        seen += [each["id"] for each in page["items"]]
        query["cursor"] = page["next"]
    assert seen == everything


def test_the_schema_types_its_errors_and_the_docs_load_nothing(server):
    schema = server.http.get("/openapi.json").json()
    upload = schema["paths"]["/v1/videos"]["post"]
    assert list(upload["requestBody"]["content"]) == ["multipart/form-data"]
    for status in ("401", "413", "422", "503"):
        answer = upload["responses"][status]["content"]["application/json"]["schema"]
        assert answer["$ref"].endswith("/ErrorAnswer")
    assert "HTTPValidationError" not in schema["components"]["schemas"]
    page = server.http.get("/docs").text
    assert all(path in page for path in schema["paths"])
    assert not re.search(r"https?://|<script", page)


def test_upload_sends_each_video_once_and_keeps_corrections(server, new_video, kinesight, tmp_path):
    folder = tmp_path / "gestures"
    folder.mkdir()
    for name in ("a.mkv", "b #2.mkv"):
        shutil.copy(new_video(), folder / name)
    (folder / "broken.mkv").write_bytes(b"nothing")
    rows = "path,label,start,end\na.mkv,wave,0,0.5\na.mkv,clap,0.5,1\n"
    (folder / "labels.csv").write_text(rows)
    command = ("upload", folder / "labels.csv", "--server", server.url, "--json")
    [first] = kinesight(*command).lines
    with Client(server.url) as client:
        client.set_labels(first["id"], "bow", dataset="gestures", start=0.5, end=1)
        (folder / "labels.csv").write_text(rows + "b #2.mkv,wave,,\nbroken.mkv,wave,,\n")
        again = kinesight(*command, "--wait", status=1)
        assert [line.get("sent") for line in again.lines] == [None, False, True]
        assert "broken.mkv" in again.lines[0]["error"]["message"]
        assert "--replace-labels" in again.stderr
        assert [row["labels"] for row in client.clips("gestures")] == [["wave"], ["bow"], ["wave"]]
        kinesight(*command, "--replace-labels", status=1)
        assert [row["labels"] for row in client.clips("gestures", label="clap")] == [["clap"]]


def test_a_data_set_keeps_what_its_labels_mean(server, new_video, kinesight, tmp_path):
    name, settings = "quiet #1", Settings(store_url=str(server.store))
    (tmp_path / "labels.csv").write_text(f"path,label\n{new_video()},no one\n")
    command = "upload", tmp_path / "labels.csv", "--server", server.url, "--dataset", name
    assert "kinesight train 'quiet #1'" in kinesight(*command, "--background", "No one").stdout
    with Client(server.url) as client:
        answer = client.set_meaning(name, task="verb_noun")
        assert answer == {"task": "verb_noun", "background": "no one"}
        kinesight(*command, "--wait")
        stored = read_dataset(name, settings)
        assert (stored.task, stored.background) == ("verb_noun", "no one")
        with pytest.raises(KinesightError, match='no clip is labelled "other"'):
            read_dataset(name, settings, background="other")
        assert client.set_meaning(name, background=None)["background"] is None
        with pytest.raises(KinesightError, match="task"):
            client.set_meaning(name, task="sport")


def test_a_server_that_is_not_there_is_one_sentence():
    with Client(f"127.0.0.1:{free_port()}") as client, pytest.raises(UnavailableError) as caught:
        list(client.videos())
    assert "cannot be reached" in str(caught.value)


def test_without_a_key_other_sites_are_refused(server):
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        response = server.http.get("/v1/videos", headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (403, "forbidden")
    for host in (f"localhost:{server.port}", f"[::1]:{server.port}"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert server.http.get("/v1/videos", headers=headers).status_code == 200


def test_upload_stores_no_gaps_so_a_missed_action_can_be_added(
    server, new_video, kinesight, tmp_path
):
    file, rows = (
        tmp_path / "labels.csv",
        f"path,label,start,end\n{(video := new_video('long'))},wave,0,2\n",
    )
    for more in ("", f"{video},clap,3,8"):
        file.write_text(rows + more)
        kinesight(
            "upload", file, "--server", server.url, "--dataset", "gaps", "--background", "idle"
        )
    examples = read_dataset("gaps", Settings(store_url=str(server.store))).examples
    found = [(*example.labels, *example.clip.span) for example in examples]
    assert [each for each in found if each[1] < 8 and each[2] > 3] == [("clap", 3, 8)]


@pytest.mark.parametrize("route", ["/v1/videos", "/v1/predictions"])
def test_a_stream_that_states_no_rate_is_refused(server, data, route):
    answer = server.post(data / "faults" / "no_rate_10fps.h265", route)
    assert answer.status_code == 422
    assert "states no frame rate" in answer.json()["error"]["message"]


def test_a_corrected_range_replaces_the_old_one(server, new_video, kinesight, tmp_path):
    file, video = tmp_path / "labels.csv", new_video("long")
    options = "--server", server.url, "--dataset", "corrected"

    def stored_after(rows, *flags):
        file.write_text("path,label,start,end\n" + "".join(f"{video},{row}\n" for row in rows))
        kinesight("upload", file, *options, *flags)
        return [(*row["labels"], row["start"]) for row in Client(server.url).clips("corrected")]

    assert stored_after(["wave,1,3", "clap,6,8"]) == [("wave", 1), ("clap", 6)]
    assert stored_after(["wave,2,4"]) == [("wave", 1), ("wave", 2), ("clap", 6)]
    assert stored_after(["wave,2,4", ",6,8"], "--replace-labels") == [("wave", 2), ("clap", 6)]
