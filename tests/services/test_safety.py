import http.client
import json
import tomllib

import httpx
import pytest
from packaging.requirements import Requirement

from .stack import ROOT, compose, free_port, local_server

SECRETS = {"api_key": "a", "redis_password": "b", "s3_secret": "c"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory, kinetics_model):
    limits = {"max_upload_bytes": "1MB", "max_video_seconds": 5, "max_frame_pixels": 100 * 100}
    folder = tmp_path_factory.mktemp("locked")
    server = local_server(folder, api_key="full", predict_key="limited", threads=1, **limits)
    try:
        yield server.ready()
    finally:
        server.kill()


def status_of_headers_alone(server, headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.putrequest("POST", "/v1/videos")
    for name, value in {"Content-Type": "multipart/form-data; boundary=x", **headers}.items():
        connection.putheader(name, value)
    connection.endheaders()
    response = connection.getresponse()
    return response.status, json.load(response)["error"]["code"]


def test_key_and_size_are_checked_before_the_body_is_read(locked):
    assert status_of_headers_alone(locked, {"Content-Length": "999"}) == (401, "needs_key")
    headers = {"Content-Length": str(10**10), "Authorization": "Bearer full"}
    assert status_of_headers_alone(locked, headers) == (413, "too_large")


def test_limits_hold_however_the_body_arrives(locked, new_video, data):
    for size in (1_000_001, 3_000_000):
        request = locked.http.build_request("POST", "/v1/videos", files={"file": bytes(size)})
        headers = {"Content-Type": request.headers["Content-Type"]}
        chunked = locked.http.post("/v1/videos", content=iter([request.read()]), headers=headers)
        assert (chunked.status_code, chunked.json()["error"]["code"]) == (413, "too_large")
    for video in (new_video("long"), data / "videos" / "h263.3gp"):
        response = locked.post(video)
        assert (response.status_code, response.json()["error"]["code"]) == (422, "over_limit")
    assert locked.http.get("/v1/videos").json()["items"] == []


def test_every_route_that_holds_data_needs_the_key(locked):
    paths = httpx.get(f"{locked.url}/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            status = httpx.request(method, locked.url + path, headers=headers).status_code
            assert status == (200 if path in ("/healthz", "/readyz") else 401), (method, path)
    assert len(routes) > 15


def test_a_predict_key_only_predicts(locked, new_video):
    headers, video = {"X-API-Key": "limited"}, new_video()
    with httpx.Client(base_url=locked.url, headers=headers, timeout=300) as limited:
        assert limited.post("/v1/predictions", files={"file": video.read_bytes()}).is_success
        assert limited.post("/v1/videos", files={"file": video.read_bytes()}).status_code == 403
        for path in ("/v1/videos", "/v1/datasets", f"/v1/videos/{'0' * 64}/file", "/metrics"):
            assert limited.get(path).status_code == 403
        assert limited.delete(f"/v1/jobs/{'0' * 64}-{'0' * 12}").status_code == 403
        assert limited.post("/v1/session").status_code == 403


def test_the_session_cookie_works_from_this_site_alone(locked):
    with httpx.Client(base_url=locked.url) as browser:
        opened = browser.post("/v1/session", headers={"Authorization": "Bearer full"})
        assert "full" not in opened.headers["Set-Cookie"]
        assert "HttpOnly" in opened.headers["Set-Cookie"]
        assert browser.get("/v1/videos", headers={"Origin": locked.url}).status_code == 200
        assert (
            browser.get("/v1/videos", headers={"Origin": "http://127.0.0.1:1"}).status_code == 401
        )
        browser.delete("/v1/session")
        assert browser.get("/v1/videos").status_code == 401


def test_a_server_that_cannot_start_says_why(kinesight, locked, tmp_path):
    refusal = kinesight("predictor", "--host", "0.0.0.0", "--port", free_port(), status=2)
    assert "KINESIGHT_API_KEY" in refusal.stderr
    assert "in use" in kinesight("serve", "--port", locked.port, status=2).stderr
    assert "KINESIGHT_BROKER_URL" in kinesight("worker", status=2).stderr
    (tmp_path / "kinesight-store.json").write_text('{"format_version": 99}')
    refusal = kinesight("serve", "--port", 0, store_url=tmp_path, status=1)
    assert f"{tmp_path} has format 99" in refusal.stderr


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(programs, missing):
    refusal = compose(**SECRETS | {missing: ""})
    assert refusal.returncode
    assert f"KINESIGHT_{missing.upper()}" in refusal.stderr


def test_compose_publishes_only_the_front_ends_and_can_scale(programs):
    services = json.loads(compose("docker-compose.gpu.yml", **SECRETS).stdout)["services"]
    published = {
        name: each["ports"][0]["host_ip"] for name, each in services.items() if "ports" in each
    }
    assert published == {"api": "127.0.0.1", "predictor": "127.0.0.1"}
    assert "container_name" not in services["worker"]
    [gpu] = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert gpu["capabilities"] == ["gpu"]
    stages = (ROOT / "Dockerfile").read_text()
    for service in services.values():
        if "build" in service:
            assert f" AS {service['build']['target']}\n" in stages
        else:
            assert service["image"].partition(":")[2][0].isdigit()


def test_the_lock_files_satisfy_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for file, more in (("predictor", []), ("all", extras["worker"] + extras["trainer"])):
        lines = (ROOT / "requirements" / f"{file}.txt").read_text().splitlines()
        pins = dict(line.split("==") for line in lines if not line.startswith("#"))
        assert ("torch" in pins) == (file == "all")
        for needed in map(Requirement, project["dependencies"] + more):
            assert pins[needed.name] in needed.specifier
