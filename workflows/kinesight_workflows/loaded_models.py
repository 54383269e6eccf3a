"""What a worker process keeps between its tasks, and the faults of its machine."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from kinesight.errors import UnavailableError, UsageError
from kinesight.inference.predictor import Predictor
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.storage.registry import Registry
from kinesight.store import Store

if TYPE_CHECKING:
    from kinesight_worker.pipeline import Pipeline


class LoadedModels:
    """Connects and loads nothing until it is asked, and then each model once."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def store(self) -> Store:
        return Store(self.settings.store_url)

    @cached_property
    def pipeline(self) -> Callable[[Preset], "Pipeline"]:
        return lru_cache(maxsize=2)(self._load_pipeline)

    @cached_property
    def predictor(self) -> Callable[[str], Predictor]:
        """By the version of a published model."""
        return lru_cache(maxsize=1)(self._load_predictor)

    def _load_pipeline(self, preset: Preset) -> "Pipeline":
        # A plain install lacks it, and can still do timelines.
        from kinesight_worker.pipeline import Pipeline

        return Pipeline(self.store, preset, self.settings)

    def _load_predictor(self, version: str) -> Predictor:
        folder = Registry(self.store).folder(version, self.settings.cache_dir)
        return Predictor.load(folder, self.settings)


@contextmanager
def machine_faults() -> Iterator[None]:
    """Names the faults that are the machine's, so that no video is blamed for them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'The worker lacks {error.name} for extraction: pip install "kinesight[worker]"'
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UnavailableError(f"The worker's disk is full: {error}") from error
        raise
