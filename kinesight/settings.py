"""Settings that every command shares, read from `KINESIGHT_*` environment variables."""

import os
from pathlib import Path
from typing import Literal, Self

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KINESIGHT_", env_ignore_empty=True, frozen=True)

    store_url: str = str(platformdirs.user_data_path("kinesight") / "store")
    cache_dir: Path = platformdirs.user_cache_path("kinesight")
    threads: PositiveInt = Field(default_factory=_usable_cores)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    max_video_seconds: PositiveFloat = 4 * 3600
    max_frame_pixels: PositiveInt = 8192 * 4320

    def with_threads(self, threads: int) -> Self:
        return self.model_copy(update={"threads": threads})
