"""Alerts by HTTP, signed as the Standard Webhooks specification says."""

import base64
import hmac
import logging
import secrets
import time
from contextlib import suppress

import httpx

from kinesight.errors import UnavailableError
from kinesight.events.records import CameraEvent
from kinesight.settings import WatchSettings
from kinesight.store import Store
from kinesight_workflows.watch.outbox import RejectedError

log = logging.getLogger("kinesight.watch")
_TIMEOUT_SECONDS = 10
# These find fault with the body, so the same alert would get the same answer for ever.
_REJECTIONS = (400, 413, 415, 422)
_SECRET_FILE = "webhook-secret"


class Webhook:
    def __init__(self, name: str, address: str, secret: str) -> None:
        self.name, self._address, self._key = name, address, secret.encode()
        if secret.startswith("whsec_"):
            with suppress(ValueError):
                self._key = base64.b64decode(secret.removeprefix("whsec_") + "==")
        self._http = httpx.Client(timeout=_TIMEOUT_SECONDS)

    def send(self, event: CameraEvent, body: bytes) -> None:
        timestamp = str(int(time.time()))
        signature = hmac.digest(self._key, f"{event.id}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "Webhook-Id": event.id,
            "Webhook-Timestamp": timestamp,
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            # The answer's body is not read, as it could be endless.
            with self._http.stream("POST", self._address, content=body, headers=headers) as answer:
                status = answer.status_code
        except httpx.HTTPError as error:
            # Such an error can quote the answer, and the answer the address.
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise UnavailableError(f"it cannot be reached ({cause}).") from None
        if not 200 <= status < 300:
            failure = RejectedError if status in _REJECTIONS else UnavailableError
            raise failure(f"it answers with status {status}.")


def default_secret(settings: WatchSettings) -> str:
    """The operator's, or else one that is made once for this machine."""
    if settings.webhook_secret:
        return settings.webhook_secret.get_secret_value()
    folder, path = Store(settings.state_dir), settings.state_dir / _SECRET_FILE
    folder.create(_SECRET_FILE, b"whsec_" + base64.b64encode(secrets.token_bytes(24)))
    path.chmod(0o600)
    log.info("Webhooks that have no secret of their own are signed with the one in %s.", path)
    return path.read_text().strip()
