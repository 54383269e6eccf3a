"""The base of all settings that decide a stored feature."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Spec(BaseModel):
    """Settings that decide a stored feature. Raise `version` when the algorithm changes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: int = 1

    @property
    def key(self) -> str:
        """Changes with any setting, so a stale feature is never found."""
        return f"{self.name}-{hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]}"


class Weights(BaseModel):
    model_config = ConfigDict(frozen=True)

    repository: str
    revision: str
