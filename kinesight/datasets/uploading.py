"""Sends a data set to a server, leaving out what the server has."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinesight.client import Client
from kinesight.clips import Example
from kinesight.errors import KinesightError, NotFoundError, VideoError


@dataclass
class Outcome:
    """`kept` counts the clips that have other labels on the server, and kept them."""

    path: Path
    id: str
    sent: bool = False
    kept: int = 0
    error: KinesightError | None = None


def upload_dataset(
    client: Client,
    dataset: str,
    clips: Sequence[tuple[Path, Example]],
    *,
    parallel: int = 4,
    replace_labels: bool = False,
) -> Iterator[Outcome]:
    """Yields each video as it is dealt with. A video's ranges share one upload."""
    by_video: dict[str, list[tuple[Path, Example]]] = defaultdict(list)
    for path, example in clips:
        by_video[example.clip.video_id].append((path, example))

    def upload(same_video: list[tuple[Path, Example]]) -> Outcome:
        path, first = same_video[0]
        outcome = Outcome(path, first.clip.video_id)
        try:
            if not _is_stored(client, outcome.id):
                client.upload(path, name=first.name, label=first.labels, **_row(dataset, first))
                outcome.sent = True
            for _, example in same_video[outcome.sent :]:
                row = _row(dataset, example)
                stored = client.set_labels(
                    outcome.id, example.labels, replace=replace_labels, **row
                )
                outcome.kept += _differs(stored, example)
        except VideoError as error:
            outcome.error = error
        return outcome

    pool = ThreadPoolExecutor(parallel)
    try:
        for future in as_completed([pool.submit(upload, each) for each in by_video.values()]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _is_stored(client: Client, video_id: str) -> bool:
    with suppress(NotFoundError):
        return bool(client.video(video_id))
    return False


def _row(dataset: str, example: Example) -> dict[str, Any]:
    span = {"start": example.clip.start, "end": example.clip.end}
    return {"dataset": dataset, "split": example.split, "group": example.group, **span}


def _differs(stored: dict[str, Any], example: Example) -> bool:
    return (
        set(stored["labels"]) != set(example.labels)
        or example.split not in (None, stored["split"])
        or example.group not in (None, stored["group"])
    )
