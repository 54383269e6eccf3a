"""Sends a data set to a server, leaving out what the server has."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kinesight.client import Client
from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.errors import KinesightError, NotFoundError, VideoError
from kinesight.video import video_id
from kinesight_workflows.progress import OnProgress, Progress


@dataclass
class Outcome:
    """`kept` counts the clips that have other labels on the server, and kept them.

    `unlisted` counts the server's ranges that overlap a listed one and are not listed themselves,
    as after a correction of their times. They are removed where labels are replaced.
    """

    path: Path
    id: str
    sent: bool = False
    kept: int = 0
    unlisted: int = 0
    error: KinesightError | None = None


def upload_dataset(
    client: Client,
    name: str,
    dataset: Dataset,
    on_progress: OnProgress,
    *,
    parallel: int = 4,
    replace_labels: bool = False,
    wait: bool = False,
) -> list[Outcome]:
    """A video's ranges share one upload. With `wait`, it returns when all are extracted."""
    # One label a clip is what any file seems to hold, so it says nothing about earlier uploads.
    if dataset.task != "single":
        client.set_meaning(name, task=dataset.task)
    if dataset.background:
        client.set_meaning(name, background=dataset.background)
    outcomes, pool = [], ThreadPoolExecutor(parallel)
    try:
        send = partial(_send_video, client, name, replace_labels)
        futures = [
            pool.submit(send, clips, clips[0].clip.video_id in dataset.partly_labelled)
            for clips in dataset.by_video()
        ]
        for future in as_completed(futures):
            outcomes.append(future.result())
            on_progress(Progress("Uploading", len(outcomes) / len(futures)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    sent = [outcome for outcome in outcomes if wait and not outcome.error]
    for done, outcome in enumerate(sent, 1):
        try:
            client.wait(outcome.id)
        except VideoError as error:
            outcome.error = error
        on_progress(Progress("Extracting", done / len(sent)))
    return outcomes


def _send_video(
    client: Client, name: str, replace: bool, clips: list[Example], partly_labelled: bool
) -> Outcome:
    first = clips[0]
    outcome = Outcome(Path(first.path or first.name), first.clip.video_id)
    try:
        # A clip's id can also cover how it is played, and the server's is that of its bytes.
        with suppress(OSError), outcome.path.open("rb") as file:
            outcome.id = video_id(file)
        try:
            client.video(outcome.id)
        except NotFoundError:
            client.upload(outcome.path, name=first.name, label=first.labels, **_row(name, first))
            outcome.sent = True
        listed = set()
        for example in clips[outcome.sent :]:
            row = _row(name, example)
            # A clip that is listed with no label erases none.
            overwrite = replace and bool(example.labels)
            stored = client.set_labels(outcome.id, example.labels, replace=overwrite, **row)
            outcome.kept += _differs(stored, example)
            listed.add(Clip(outcome.id, stored["start"], stored["end"]).span)
        if partly_labelled:
            client.set_labels(outcome.id, [], replace=False, dataset=name)
        ranges = [Clip(outcome.id, *e.clip.span) for e in clips if e.labels and e.clip.end]
        for row in (
            client.video(outcome.id)["clips"] if ranges and listed and not outcome.sent else []
        ):
            old = Clip(outcome.id, row["start"], row["end"])
            is_marker = partly_labelled and old.span == Clip(outcome.id).span and not row["labels"]
            is_unlisted = row["dataset"] == name and old.span not in listed and not is_marker
            if is_unlisted and any(map(old.overlaps, ranges)):
                outcome.unlisted += 1
                if replace:
                    client.remove_labels(outcome.id, dataset=name, start=old.start, end=old.end)
    except VideoError as error:
        outcome.error = error
    return outcome


def _row(dataset: str, example: Example) -> dict[str, Any]:
    span = {"start": example.clip.start, "end": example.clip.end}
    return {"dataset": dataset, "split": example.split, "group": example.group, **span}


def _differs(stored: dict[str, Any], example: Example) -> bool:
    return (
        set(example.labels) not in (set(), set(stored["labels"]))
        or example.split not in (None, stored["split"])
        or example.group not in (None, stored["group"])
    )
