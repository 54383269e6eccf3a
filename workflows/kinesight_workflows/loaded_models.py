"""What a worker process keeps between its tasks, and the faults of its machine."""

import errno
import re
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


class GpuError(UnavailableError):
    def __init__(self, cause: object) -> None:
        super().__init__(cause)
        self._cause = str(cause).partition("\n")[0].rstrip(".")

    def __str__(self) -> str:
        return f"The GPU cannot be used ({self._cause}): KINESIGHT_DEVICE=cpu does without it."


class LoadedModels:
    """Connects and loads nothing until it is asked, and then each model once."""

    def __init__(self, settings: Settings, process_number: int) -> None:
        self.settings, self._process_number = settings, process_number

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
        # A plain install has neither, and can still do timelines.
        from kinesight_worker.networks.network import cuda_devices
        from kinesight_worker.pipeline import Pipeline

        try:
            gpus = cuda_devices(self.settings)
        except UsageError as error:  # It was there when the command began.
            raise GpuError(error) from None
        if gpus:
            import torch

            torch.cuda.set_device(self._process_number % gpus)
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
    except RuntimeError as error:
        # torch has no one class for the errors of the driver and of its GPU libraries.
        if re.search("CUDA|CUBLAS|cuDNN|NVIDIA", str(error)):
            raise GpuError(str(error)) from error
        raise
