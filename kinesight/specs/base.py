"""The base of all settings that decide a stored feature."""

import hashlib
import re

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


class Checkpoint(BaseModel):
    model_config = ConfigDict(frozen=True)

    repository: str
    revision: str

    @property
    def short_revision(self) -> str:
        """For file names. Only a commit is told apart from all others by how it starts."""
        if re.fullmatch("[0-9a-f]{40}", self.revision):
            return self.revision[:12]
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]
