"""A review puts an event's clip into a data set, with the right label on the event's seconds."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from kinesight.clips import Clip
from kinesight.errors import ConflictError, DataError, FormatError
from kinesight.events.changes import announce
from kinesight.events.records import CameraEvent, Review, Verdict, event_key, get_event
from kinesight.jobs.records import Job
from kinesight.storage.catalogue import StoredVideo
from kinesight.video import video_id
from kinesight_services import labelling
from kinesight_services.labelling import Edit, blank_row
from kinesight_services.service import Service

DEFAULT_DATASET = "events"
_SHORTEST_SECONDS = 0.5


def review(
    service: Service, id: str, verdict: Verdict, label: str | None, dataset: str | None
) -> CameraEvent:
    """A later review replaces an earlier one."""
    with service.lock(id):
        event = get_event(service.store, id)
        if not event.is_reviewable:
            raise DataError("Only a `start` or an `ongoing` event can be reviewed.")
        dataset = dataset or _dataset_of(service, event)
        video = _stored_clip(service, event)
        with service.lock(video.id):
            if verdict == "false_alarm":
                label = _background(service, dataset, video)
            label = label or event.label or ""
            if event.review and event.review.dataset != dataset:
                _remove_rows(service, event.review)
            _label(service, event, video, dataset, label)
        event.review = Review(
            verdict=verdict, label=label, dataset=dataset, video_id=video.id, time=datetime.now(UTC)
        )
        content = event.review.model_dump_json().encode()
        service.store.put(event_key(id, "review"), content, durable=True)
        announce(service.store, [id])
    return event


def withdraw(service: Service, id: str) -> None:
    """Takes the clip out of its data set again. It stays among the videos."""
    with service.lock(id):
        if earlier := get_event(service.store, id).review:
            with service.lock(earlier.video_id):
                _remove_rows(service, earlier)
            service.store.delete(event_key(id, "review"), durable=True)
            announce(service.store, [id])


def _dataset_of(service: Service, event: CameraEvent) -> str:
    if event.review:
        return event.review.dataset
    with suppress(FormatError):
        if (model := service.registry.find(event.model or "")) and model.dataset:
            return model.dataset
    return DEFAULT_DATASET


def _stored_clip(service: Service, event: CameraEvent) -> StoredVideo:
    content = event.clip and service.store.find(event_key(event.id, "mp4"))
    if not content:
        raise ConflictError("The event has no clip. One is stored a few seconds after its action.")
    file = io.BytesIO(content)
    name = re.sub(r"[:\\]", ".", f"{event.camera} {event.time:%Y-%m-%d %H:%M:%S}.mp4")
    identity = video_id(file)
    with service.lock(identity):
        if not (video := service.catalogue.find(identity)):
            service.add_video(video := service.examine(file, identity, name), file)
    service.submit(Job.extraction(Clip(video.id), service.features.preset))
    return video


def _background(service: Service, dataset: str, video: StoredVideo) -> str:
    """A data set that has no background class is given one."""
    if not service.catalogue.config(dataset).background:
        labelling.add_video(service, dataset, video, video.name)
        labelling.mark_fully_labelled(service, dataset, video, True)
    return service.catalogue.config(dataset).background or labelling.DEFAULT_BACKGROUND


def _label(
    service: Service, event: CameraEvent, video: StoredVideo, dataset: str, label: str
) -> None:
    """The clip counts as partly labelled, since other actions may come before and after."""
    assert event.clip
    start = max(0, min(event.clip.start, video.seconds - _SHORTEST_SECONDS))
    end = min(max(event.clip.end, start + _SHORTEST_SECONDS), video.seconds - 0.002)
    clip = Clip(video.id, round(start, 3) or None, round(end, 3))
    if event.clip.boxes:
        clip = replace(clip, subject=str(event.subject), boxes=event.clip.boxes)
    # Neighbouring events share footage, so they must stay on one side of a split.
    group = f"{event.camera} {event.time:%Y-%m-%d %H}h"
    rows = {Clip(video.id): (), clip: (label,)}
    edits = [
        Edit(blank_row(dataset, each, video.name), {"labels": labels, "group": group})
        for each, labels in rows.items()
    ]
    labelling.save(service, edits)


def _remove_rows(service: Service, review: Review) -> None:
    rows = service.catalogue.clips(review.video_id, review.dataset)
    labelling.save(service, [Edit(row, None) for row in rows])
