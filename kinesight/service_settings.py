"""The service's settings, read from `KINESIGHT_*` environment variables like all others."""

from pathlib import Path

from pydantic import ByteSize, NonNegativeInt, PositiveFloat, SecretStr, field_validator

from kinesight.presets import DEFAULT_PRESET
from kinesight.settings import Settings


class ServiceSettings(Settings):
    broker_url: SecretStr | None = None
    preset: str = DEFAULT_PRESET
    index_dir: Path | None = None

    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None

    max_upload_bytes: ByteSize = ByteSize(4 * 2**30)
    max_waiting_predictions: NonNegativeInt = 24
    inline_timeline_seconds: PositiveFloat = 60

    task_seconds: PositiveFloat = 30
    heartbeat_seconds: PositiveFloat = 5
    sweep_seconds: PositiveFloat = 5
    stale_seconds: PositiveFloat = 30
    stall_seconds: PositiveFloat = 1800
    index_seconds: PositiveFloat = 60

    @field_validator("api_key", "predict_key", mode="before")
    @classmethod
    def _as_a_header_carries_it(cls, key: object) -> object:
        return (key.strip() or None) if isinstance(key, str) else key
