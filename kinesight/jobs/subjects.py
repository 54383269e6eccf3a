"""What a job is about: a video, a data set or a camera."""

import hashlib
from typing import Literal

from kinesight.storage.catalogue import Catalogue, is_video_id, record_key
from kinesight.store import Store

SubjectType = Literal["video", "dataset", "camera"]
SUBJECT_ID = "(?:[a-z]+_)?[0-9a-f]{64}"


def subject_id(subject_type: SubjectType, name: str) -> str:
    """A video is named by its id. Other names are hashed, so that any text fits in a key."""
    if subject_type == "video":
        return name
    return f"{subject_type}_{hashlib.sha256(name.encode()).hexdigest()}"


def subject_of(job_id: str) -> str:
    return job_id.partition("-")[0]


def log_prefix(job_id: str) -> str:
    """Such as `video=<id> job=<digest>`."""
    subject, _, digest = job_id.partition("-")
    subject_type, _, id = subject.rpartition("_")
    return f"{subject_type or 'video'}={id} job={digest}"


def display_name(store: Store, name: str) -> str:
    """A video's file name. Other subjects are shown by the name that they have."""
    video = Catalogue(store).find(name)
    return video.name if video else name


def revision(store: Store, subject: str) -> object | None:
    """None once the subject is deleted, and another value if it is then stored again.

    Only videos are deleted along with their jobs.
    """
    if not is_video_id(subject):
        return subject
    # A record that is damaged beyond repair is no deletion.
    return Catalogue(store).find(subject) or store.find(record_key(subject))


def discard_results(store: Store, subject: str) -> None:
    """Removes what a worker went on to write after the subject was deleted."""
    store.delete_below(f"features/{subject}")
