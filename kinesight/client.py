"""Talks to a Kinesight server. Answers are the JSON objects that docs/api.md describes."""

import io
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import numpy as np

from kinesight import errors

Answer = dict[str, Any]

_POLL_SECONDS = 0.5
_ERRORS: dict[int, type[errors.KinesightError]] = {
    400: errors.UsageError,
    401: errors.UsageError,
    403: errors.UsageError,
    404: errors.NotFoundError,
    408: errors.UnavailableError,
    409: errors.ConflictError,
    413: errors.LimitError,
    422: errors.VideoError,
    503: errors.UnavailableError,
}


class Client:
    """Several threads may use one client. A full or restarting server is asked again.

    >>> client = Client("http://localhost:8000")
    >>> client.predict("new.mp4")["predictions"][0]
    {'label': 'wave', 'score': 0.97}
    """

    def __init__(self, url: str, api_key: str | None = None, *, retry_seconds: float = 60) -> None:
        """The key defaults to KINESIGHT_API_KEY, or else to KINESIGHT_PREDICT_KEY."""
        self.url = url if "://" in url else f"http://{url}"
        key = api_key or os.getenv("KINESIGHT_API_KEY") or os.getenv("KINESIGHT_PREDICT_KEY")
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
                timeout=httpx.Timeout(900, connect=10),
            )
        except httpx.InvalidURL as error:
            raise errors.UsageError(f"{url} is not a server's address: {error}.") from None
        self._retry_seconds = retry_seconds
        self._has_answered = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def predict(self, video: str | Path, **options: Any) -> Answer:
        """Predicts for a file and stores nothing. Options: model, top, start, end, timeline, and
        for a timeline `subjects`, `zones` and a `threshold`, such as 0.6 or {"fall": 0.3}."""
        return self._send_file("/v1/predictions", Path(video), None, params=_query(options)).json()

    def upload(
        self,
        video: str | Path,
        *,
        name: str | None = None,
        label: str | Sequence[str] = (),
        **row: Any,
    ) -> Answer:
        """Stores a file and queues its extraction. `row`: dataset, split, group, start, end."""
        fields = _given(row) | {"label": [label] if isinstance(label, str) else list(label)}
        return self._send_file("/v1/videos", Path(video), name, data=fields).json()

    def video(self, id: str) -> Answer:
        return self._request("GET", _video_path(id)).json()

    def wait(self, id: str) -> Answer:
        """The video once its extraction is done. Raises if that failed or was cancelled."""
        return self._done(_video_path(id))

    def job(self, id: str) -> Answer:
        return self._request("GET", _job_path(id)).json()

    def cancel(self, id: str) -> Answer:
        """Cancels a job. `retry`, or repeating the request that began it, starts it again."""
        return self._request("DELETE", _job_path(id)).json()

    def predictions(self, id: str, **options: Any) -> Answer:
        """As `predict`, for a stored video, and with mode="exact". Waits for any job."""
        return self._when_ready(f"{_video_path(id)}/predictions", _query(options)).json()

    def descriptors(self, id: str, **span: float | None) -> dict[str, np.ndarray]:
        """ODF, SDF and IDT of a video, or of the range from `start` to `end`. Waits for them."""
        content = self._when_ready(f"{_video_path(id)}/descriptors", span).content
        return dict(np.load(io.BytesIO(content), allow_pickle=False))

    def set_labels(
        self, id: str, labels: Sequence[str], *, replace: bool = True, **row: Any
    ) -> Answer:
        """Adds a stored video to a data set, or corrects it there. `row` is as in `upload`.

        A range of one `subject` also has its `boxes`: rows of seconds, x0, y0, x1 and y1.
        With `expected_labels`, raises ConflictError if the row has other labels by now.
        """
        body = _given(row) | {"labels": [labels] if isinstance(labels, str) else list(labels)}
        path = f"{_video_path(id)}/labels"
        return self._request("PUT", path, json=body, params={"replace": replace}).json()

    def remove_labels(self, id: str, **row: Any) -> None:
        """Takes a clip out of a data set, and keeps the video. `row` names the clip."""
        self._request("DELETE", f"{_video_path(id)}/labels", params=_given(row))

    def retry(self, id: str) -> Answer:
        return self._request("POST", f"{_video_path(id)}/retry").json()

    def delete(self, id: str) -> None:
        self._request("DELETE", _video_path(id))

    def videos(self, *, status: str | None = None) -> Iterator[Answer]:
        return self._pages("/v1/videos", status=status)

    def datasets(self) -> Iterator[Answer]:
        return self._pages("/v1/datasets")

    def clips(self, dataset: str, *, label: str | None = None) -> Iterator[Answer]:
        return self._pages(_dataset_path(dataset), label=label)

    def set_meaning(self, dataset: str, **changes: str | None) -> Answer:
        """Sets a data set's `task` or `background` label, which `train` then follows."""
        return self._request("PATCH", _dataset_path(dataset), json=changes).json()

    def mark_fully_labelled(self, dataset: str, id: str, fully: bool = True) -> None:
        """Says whether the gaps between a recording's ranges count as background."""
        path = f"{_dataset_path(dataset)}/videos/{quote(id, safe='')}"
        self._request("PUT", path, json={"fully_labelled": fully})

    def rename_class(self, dataset: str, old: str, new: str) -> None:
        """Merges the two if the data set has both."""
        self._request("PATCH", f"{_dataset_path(dataset)}/classes", json={"old": old, "new": new})

    def labels_csv(self, dataset: str) -> bytes:
        return self._request("GET", f"{_dataset_path(dataset)}/labels.csv").content

    def train(self, dataset: str) -> Answer:
        """Trains on the server and waits. The result has the new model's `version`."""
        return self._result_of(f"{_dataset_path(dataset)}/trainings")

    def compare(self, dataset: str, *versions: str) -> Answer:
        """Scores one model, or compares two, on the data set's test data, and waits."""
        return self._result_of(f"{_dataset_path(dataset)}/comparisons", json={"models": versions})

    def activate(self, version: str) -> Answer:
        return self._request("POST", f"/v1/models/{quote(version, safe='')}/activate").json()

    def models(self) -> Iterator[Answer]:
        return self._pages("/v1/models")

    def _pages(self, path: str, **query: Any) -> Iterator[Answer]:
        while True:
            page = self._request("GET", path, params=_given(query | {"limit": 1000})).json()
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def _when_ready(self, path: str, query: dict[str, Any]) -> httpx.Response:
        while (response := self._request("GET", path, params=_given(query))).status_code == 202:
            time.sleep(_POLL_SECONDS)
            # Repeating the request any sooner would restart a job that was cancelled.
            self._done(_job_path(response.json()["id"]))
        return response

    def _result_of(self, path: str, **parts: Any) -> Answer:
        job = self._request("POST", path, **parts).json()
        return self._done(_job_path(job["id"]), errors.DataError)["result"]

    def _done(self, path: str, kind: type[errors.KinesightError] = errors.VideoError) -> Answer:
        """Waits for a video or a job to end. Its failure is raised as this kind of error."""
        while (answer := self._request("GET", path).json())["status"] in ("queued", "running"):
            time.sleep(_POLL_SECONDS)
        if answer["status"] == "cancelled":
            message = f"The work on {answer.get('name') or answer['subject']} was cancelled."
            raise _error(kind, {"code": "cancelled", "message": message})
        if answer["status"] == "failed":
            raise _error(kind, answer["error"])
        return answer

    def _send_file(self, path: str, video: Path, name: str | None, **parts: Any) -> httpx.Response:
        try:
            with video.open("rb") as file:
                shown = (name or video.name).encode(errors="replace").decode()
                return self._request("POST", path, files={"file": (shown, file)}, **parts)
        except IsADirectoryError:
            raise errors.VideoError(
                f"{video} is a folder, and a server takes only files."
            ) from None
        except OSError as error:
            raise errors.VideoError(f"{video} cannot be read: {error.strerror}.") from None

    def _request(self, method: str, path: str, **parts: Any) -> httpx.Response:
        """Every request of this API may be repeated safely."""
        deadline = None
        while True:
            try:
                response = self._http.request(method, path, **parts)
            except httpx.TransportError as error:
                cause = (str(error) or type(error).__name__).rstrip(".")
                failure: errors.KinesightError = errors.UnavailableError(
                    f"The server {self.url} cannot be reached: {cause}."
                )
                # An address that has never answered is more likely mistyped than restarting.
                pause = 1.0 if self._has_answered else None
            else:
                self._has_answered = True
                if response.is_success:
                    return response
                failure = self._failure(response)
                pause = _pause_after(response)
            deadline = deadline or time.monotonic() + self._retry_seconds
            if pause is None or time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)

    def _failure(self, response: httpx.Response) -> errors.KinesightError:
        kind = _ERRORS.get(response.status_code, errors.KinesightError)
        try:
            return _error(kind, response.json()["error"])
        except (ValueError, KeyError, TypeError):
            return kind(f"{self.url} answered {response.status_code} {response.reason_phrase}.")


def _pause_after(response: httpx.Response) -> float | None:
    if response.status_code not in (408, 502, 503, 504):
        return None
    hint = response.headers.get("Retry-After", "")
    return float(hint) if hint.isdecimal() else 1.0


def _error(kind: type[errors.KinesightError], problem: Answer) -> errors.KinesightError:
    error = kind(problem["message"])
    error.code = problem["code"]
    return error


def _video_path(id: str) -> str:
    return f"/v1/videos/{quote(id, safe='')}"


def _job_path(id: str) -> str:
    return f"/v1/jobs/{quote(id, safe='')}"


def _dataset_path(name: str) -> str:
    return f"/v1/datasets/{quote(name, safe='')}"


def _query(options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(by_class := options.get("threshold"), Mapping):
        options = options | {"threshold": [f"{name}={least}" for name, least in by_class.items()]}
    zones = (options.get("zones") or {}).items()
    zone = [f"{name}={','.join(map(str, np.ravel(corners)))}" for name, corners in zones]
    return _given(
        options
        | {"zones": None, "subjects": options.get("subjects") or None}
        | ({"zone": zone} if zone else {})
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
