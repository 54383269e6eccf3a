import re
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions

from packaging.utils import canonicalize_name

from kinesight import Client
from kinesight.storage.registry import Registry, publish
from kinesight.store import Store

from .stack import ROOT, free_port, until


def test_models_switch_without_a_failed_request(
    start_server, renamed_model, new_video, kinesight, tmp_path
):
    def models(*arguments, status=0):
        return kinesight(
            "models", *arguments, "--json", store_url=tmp_path / "store", status=status
        )

    def keep_asking():
        while not stop.wait(0.2):
            answers.append(server.post(video, "/v1/predictions"))

    def answers_with(version):
        until(lambda: answers and answers[-1].json().get("model", "").startswith(version))

    server, video, answers, stop = start_server("predictor"), new_video(), [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            answers_with("kinetics400")
            publish(Store(tmp_path / "store"), renamed_model("first"))
            answers_with("first")
            assert models("rollback", status=2).lines[0]["error"]["code"] == "wrong_usage"
            published = models("publish", renamed_model("second")).lines
            assert published == [{"version": "second", "live": "first"}]
            models("activate", "second")
            answers_with("second")
            assert models("rollback").lines == [{"live": "first"}]
            answers_with("first")
        finally:
            stop.set()
    asking.result()
    for answer in answers:
        assert answer.status_code == 200
        version, label = answer.json()["model"], answer.json()["predictions"][0]["label"]
        assert version.startswith("kinetics400") or label.startswith(version)
    listed = models().lines[0]["models"]
    assert [(each["version"], each["live"]) for each in listed] == [
        ("second", False),
        ("first", True),
    ]
    assert server.post(video, "/v1/predictions", {"model": "second"}).json()["model"] == "second"
    assert server.post(video, "/v1/predictions", {"model": "third"}).status_code == 404
    models("activate", "third", status=1)

    # A live model that is damaged leaves the last good one answering.
    card = tmp_path / "store" / "models" / "third" / "model.json"
    Registry(Store(tmp_path / "store")).add(renamed_model("third"))
    card.write_text('{"format_version": 99}')
    assert "third/model.json" in models("activate", "third", status=1).stdout
    Registry(Store(tmp_path / "store")).activate("third")
    until(lambda: "third/model.json" in server.log)
    assert server.post(video, "/v1/predictions").json()["model"] == "first"


def test_retraining_into_a_served_folder_changes_no_answer(start_server, renamed_model, new_video):
    model = renamed_model("old")
    (model / "report.html").write_text("of the old model")
    server = start_server("serve", "--model", model, inline_timeline_seconds=0.5)
    (model / "report.html").write_text("of the new model")
    (renamed_model("new") / "model.json").replace(model / "model.json")
    assert server.http.get("/v1/models/old/report").text == "of the old model"
    answer = server.http.get(f"/v1/videos/{server.upload(new_video())}/predictions?timeline=true")
    assert "restart the server" in answer.json()["error"]["message"]


def test_a_full_predictor_says_when_to_come_back(start_server, renamed_model, new_video):
    model, video = renamed_model("pinned"), new_video()
    server = start_server("predictor", "--model", model, max_waiting_predictions=1)
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: server.post(video, "/v1/predictions"), range(24)))
    assert {answer.status_code for answer in answers} == {200, 503}
    busy = next(answer for answer in answers if answer.status_code == 503)
    assert (busy.headers["Retry-After"], busy.json()["error"]["code"]) == ("1", "busy")
    with Client(server.url) as client, ThreadPoolExecutor(4) as pool:
        assert {answer["model"] for answer in pool.map(client.predict, [video] * 4)} == {"pinned"}


def test_a_plain_install_serves_predictions(
    start_server, renamed_model, new_video, tmp_path, monkeypatch
):
    locked = set(re.findall(r"^(.+)==", (ROOT / "requirements/predictor.txt").read_text(), re.M))
    absent = [
        module
        for module, [package, *_] in packages_distributions().items()
        if canonicalize_name(package) not in locked and not module.startswith(("kinesight", "_"))
    ]
    assert {"torch", "numba", "transformers"} <= set(absent)
    hiding = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    server, video = start_server(), new_video()
    assert "no model yet" in server.post(video, "/v1/predictions").json()["error"]["message"]
    assert "kinesight[worker]" in server.ended(server.upload(video))["error"]["message"]
    Registry(Store(tmp_path / "store")).offer_default(renamed_model("offered"))
    predictor = start_server("predictor", broker_url=f"redis://127.0.0.1:{free_port()}")
    for each in (server, predictor):
        assert each.post(video, "/v1/predictions").json()["model"] == "offered"
