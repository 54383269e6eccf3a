"""Which worker holds a job.

Try number n of a job belongs to whoever creates `claims/<id>.<n>`, and keeps rewriting it as a
heartbeat. Marking a claim as dead opens the next number. Work is idempotent, so a worker that was
given up too early only does it twice.
"""

import logging

from pydantic import BaseModel, ValidationError

from kinesight.jobs.records import Job, Jobs
from kinesight.jobs.subjects import log_prefix
from kinesight.store import Store

log = logging.getLogger("kinesight.jobs")


class Claim(BaseModel):
    owner: str
    beat: int = 0
    progress: float = 0.0
    stage: str | None = None
    died_of: str | None = None

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


def claim_key(job_id: str, number: int) -> str:
    return f"claims/{job_id}.{number}"


def read_claim(store: Store, key: str) -> Claim | None:
    content = store.find(key)
    try:
        return None if content is None else Claim.model_validate_json(content)
    except ValidationError:
        return Claim(owner="", died_of="its machine lost power.")


def open_try(store: Store, job_id: str) -> tuple[str, Claim | None, list[str]]:
    """The key and holder of the first try that has not died, and what the earlier ones died of."""
    deaths: list[str] = []
    while True:
        key = claim_key(job_id, len(deaths) + 1)
        claim = read_claim(store, key)
        if not claim or not claim.died_of:
            return key, claim, deaths
        deaths.append(claim.died_of)


def give_back(store: Store, job_id: str) -> None:
    """Frees the job of a worker that was stopped on purpose, at no cost in tries."""
    key, claim, _ = open_try(store, job_id)
    # If the subject is gone the claim stays, so that a sweep sends a worker to clear up.
    if claim and Jobs(store).pending(job_id):
        store.delete(key)


def record_crash(store: Store, job_id: str, cause: object, owner: str | None = None) -> None:
    """Ends the try of a worker that is known to be dead. The next sweep sends the job again.

    Where the news can come late, `owner` keeps it from ending the try of a worker that took over.
    """
    key, claim, _ = open_try(store, job_id)
    if claim and owner in (None, claim.owner):
        mark_dead(store, job_id, key, claim, cause)


def mark_dead(store: Store, job_id: str, key: str, claim: Claim, cause: object) -> None:
    claim.died_of = str(cause)
    store.put(key, claim.encode())
    log.warning("%s lost its worker: %s", log_prefix(job_id), cause)


def up_to_date(store: Store, job: Job) -> Job:
    """A record, with `running` and the progress filled in if it has not ended."""
    if job.status != "queued":
        return job
    job = Jobs(store).pending(job.id) or job
    _, claim, _ = open_try(store, job.id)
    if not claim:
        return job
    progress = max(job.progress, claim.progress)
    return job.model_copy(update={"status": "running", "progress": progress, "stage": claim.stage})
