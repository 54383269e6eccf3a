"""Sends a data set to a server, leaving out what the server has."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kinesight.client import Client
from kinesight.clips import Clip, Example
from kinesight.datasets.boxes import during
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
            client.upload(outcome.path, name=first.name, **_first_row(name, first))
            outcome.sent = True
        listed = set()
        for example in clips[outcome.sent and not first.clip.boxes :]:
            row = _row(name, example)
            # A clip that is listed with no label erases none.
            overwrite = replace and bool(example.labels)
            stored = client.set_labels(outcome.id, example.labels, replace=overwrite, **row)
            outcome.kept += _differs(stored, example)
            listed.add(_place(stored))
        if partly_labelled:
            listed.add(_place(client.set_labels(outcome.id, [], replace=False, dataset=name)))
        ranges = [e.clip for e in clips if e.labels and e.clip.end]
        for row in client.video(outcome.id)["clips"] if ranges and not outcome.sent else []:
            old = Clip(first.clip.video_id, row["start"], row["end"], row.get("subject"))
            is_unlisted = row["dataset"] == name and _place(row) not in listed
            if is_unlisted and any(old.overlaps(r) and old.subject == r.subject for r in ranges):
                outcome.unlisted += 1
                if replace:
                    span = {"start": old.start, "end": old.end, "subject": old.subject}
                    client.remove_labels(outcome.id, dataset=name, **span)
    except VideoError as error:
        outcome.error = error
    return outcome


def _row(dataset: str, example: Example) -> dict[str, Any]:
    clip = example.clip
    span = {
        "start": clip.start,
        "end": clip.end,
        "subject": clip.subject,
        "boxes": clip.boxes or None,
    }
    return {"dataset": dataset, "split": example.split, "group": example.group, **span}


def _first_row(dataset: str, example: Example) -> dict[str, Any]:
    """What goes with the file. A subject's row follows later, and needs no whole picture."""
    if example.clip.boxes:
        return {"start": example.clip.span[0], "end": example.clip.span[0] + 1}
    return {"label": example.labels, **_row(dataset, example)}


def _place(row: dict[str, Any]) -> tuple[float, float | None, str | None]:
    return row["start"] or 0, row["end"], row.get("subject")


def _differs(stored: dict[str, Any], example: Example) -> bool:
    return (
        set(example.labels) not in (set(), set(stored["labels"]))
        or example.split not in (None, stored["split"])
        or example.group not in (None, stored["group"])
        or during(example.clip.boxes, stored["start"], stored["end"])
        != tuple(map(tuple, stored.get("boxes", ())))
    )
