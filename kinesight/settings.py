"""Settings that every command shares, read from `KINESIGHT_*` environment variables."""

from pathlib import Path
from typing import Literal, Self

import platformdirs
from pydantic import (
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from kinesight.errors import UsageError
from kinesight.resources import usable_cores

DEFAULT_PRESET = "balanced"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KINESIGHT_", env_ignore_empty=True, frozen=True)

    store_url: str = str(platformdirs.user_data_path("kinesight") / "store")
    broker_url: SecretStr | None = None
    cache_dir: Path = platformdirs.user_cache_path("kinesight")
    threads: PositiveInt = Field(default_factory=usable_cores)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    max_video_seconds: PositiveFloat = 4 * 3600
    max_frame_pixels: PositiveInt = 8192 * 4320
    # For video that states no rate of its own: folders of frames, and bare streams.
    frame_rate: PositiveFloat | None = None

    def with_frame_rate(self, frame_rate: float | None) -> Self:
        if frame_rate is not None and not 0 < frame_rate < 1e6:
            raise UsageError(f"The frame rate must be a positive number, not {frame_rate}.")
        return self.model_copy(update={"frame_rate": frame_rate}) if frame_rate else self

    def with_threads(self, threads: int) -> Self:
        return self.model_copy(update={"threads": threads})


class ServiceSettings(Settings):
    """The further settings of `serve`, `worker` and `predictor`."""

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


class WatchSettings(Settings):
    """The further settings of `watch`."""

    state_dir: Path = platformdirs.user_state_path("kinesight") / "watch"
    webhook_secret: SecretStr | None = None
