"""Connecting to an S3 bucket, and telling what its errors mean."""

import html
import math
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from obstore.store import S3Store

from kinesight.errors import UsageError

PART_BYTES = 5 * 2**20
# Each part in flight is held in memory.
PARTS_IN_FLIGHT = 4
ANSWER_SECONDS = 60
_SLOWEST_BYTES_PER_SECOND = 10_000
# The S3 client takes its credentials from any of these sets of variables.
_CREDENTIAL_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)
# Wrong credentials, rights, region or bucket, or a request that the service does not support.
_REFUSALS = re.compile(r"status code: (400|401|403|405|501) |redirect without|>NoSuchBucket<")
_PASSING_FAULTS = re.compile(r"<Code>(RequestTimeout|IncompleteBody|BadDigest|ExpiredToken)<")


def connect(url: str, answer_seconds: int) -> S3Store:
    if not url.startswith("s3://"):
        raise UsageError(f"The store must be a folder or s3://bucket, not {url}.")
    require_credentials(url, os.environ)
    options: Any = {"timeout": "1h", "read_timeout": f"{answer_seconds}s", "allow_http": True}
    # Enough for a hiccup. A longer outage is reported, and jobs wait it out.
    retries: Any = {
        "max_retries": 6,
        "retry_timeout": timedelta(seconds=20),
        "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2)},
    }
    return S3Store.from_url(url, client_options=options, retry_config=retries)


def answer_seconds(bytes_to_send: int) -> int:
    """How long to wait for an answer. The client's timer also runs while it is still sending.

    The time is rounded up to a power of two, since each value needs a client of its own.
    """
    sending = min(bytes_to_send, PART_BYTES * PARTS_IN_FLIGHT) / _SLOWEST_BYTES_PER_SECOND
    return ANSWER_SECONDS * 2 ** math.ceil(math.log2(max(1, sending / ANSWER_SECONDS)))


def require_credentials(url: str, variables: Mapping[str, str]) -> None:
    """With none, the client would ask a cloud's metadata address, and elsewhere wait in vain."""
    if not any(all(map(variables.get, names)) for names in _CREDENTIAL_SOURCES):
        raise UsageError(
            f"The store {url} needs credentials: set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT for an EC2 instance's role."
        )


def is_refusal(error: Exception) -> bool:
    """Whether the same request would fail again, however long one waits."""
    return bool(_REFUSALS.search(str(error))) and not _PASSING_FAULTS.search(str(error))


def cause(error: Exception) -> str:
    """One line from obstore's long message, with S3's own code and explanation if it gave any."""
    text, _, details = str(error).partition("\n\nDebug source:")
    summary = re.sub(r":\s*(<.*)?$", "", text.partition("\n")[0].rpartition(" - ")[2])
    summary = summary.removeprefix("Server returned non-2xx status code: ")
    parts = re.findall(r"<(?:Code|Message)>([^<]+)<", text)
    parts += re.findall(r'message: "(.*)"|(TimedOut)', details)[-1:]
    return ": ".join(dict.fromkeys([summary, *(html.unescape("".join(part)) for part in parts)]))
