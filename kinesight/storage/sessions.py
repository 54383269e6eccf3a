"""Browser sessions. They lie in the store, so that every API knows when one has ended."""

import hmac
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel, SecretStr

from kinesight.errors import FormatError
from kinesight.store import Store

KEY_PATTERN = "sessions/[0-9a-f]{64}"
LIFETIME = timedelta(hours=12)


class Session(BaseModel):
    expires: AwareDatetime


class Sessions:
    def __init__(self, store: Store, api_key: SecretStr) -> None:
        self._store, self._api_key = store, api_key

    def open(self) -> str:
        """Starts a session and returns its token. Sessions that have expired are removed."""
        now, token = datetime.now(UTC), secrets.token_urlsafe(32)
        for entry in self._store.entries("sessions"):
            if re.fullmatch(KEY_PATTERN, entry.key) and entry.modified < now - LIFETIME:
                self._store.delete(entry.key)
        self._store.put(
            self._key(token), Session(expires=now + LIFETIME).model_dump_json().encode()
        )
        return token

    def is_open(self, token: str) -> bool:
        with suppress(FormatError):
            session = self._store.read(self._key(token), Session)
            return session is not None and datetime.now(UTC) < session.expires
        return False

    def close(self, token: str) -> None:
        self._store.delete(self._key(token), durable=True)

    def _key(self, token: str) -> str:
        """A copy of the store reveals no token, and a new API key ends every session."""
        secret = self._api_key.get_secret_value().encode()
        return f"sessions/{hmac.digest(secret, token.encode(errors='replace'), 'sha256').hex()}"
