"""A pretrained network on whichever device is present."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from kinesight.arrays import Arrays
from kinesight.errors import FormatError, UsageError
from kinesight.inference.runtime import Graph
from kinesight.settings import Settings
from kinesight_worker.cache import cached
from kinesight_worker.networks.blueprint import Blueprint


def exported(key: str, build: Callable[[], Blueprint], settings: Settings) -> Path:
    """The network as ONNX. Only the first call on a machine builds it, or imports torch."""

    def export(path: Path) -> None:
        from kinesight_worker.networks.onnx_export import export_onnx

        blueprint = build()
        try:
            export_onnx(blueprint, path)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Whatever the architecture raised, no video is at fault.
            cause = str(error).partition("\n")[0]
            raise FormatError(f"The network {key} cannot be exported: {cause}") from error

    return cached(settings.cache_dir / "networks" / f"{key}.onnx", export)


def cuda_devices(settings: Settings) -> int:
    """How many GPUs to use."""
    # Importing torch takes seconds, and without a driver the answer is known.
    has_driver = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
    if settings.device == "cpu" or (settings.device == "auto" and not has_driver):
        return 0
    import torch

    if settings.device == "cuda" and not torch.cuda.is_available():
        raise UsageError("KINESIGHT_DEVICE is cuda, but torch sees no GPU.")
    return torch.cuda.device_count()


class Network:
    """The export on a CPU, or the torch module in half precision on the current GPU."""

    def __init__(self, key: str, build: Callable[[], Blueprint], settings: Settings) -> None:
        self._key, self._build, self._settings = key, build, settings

    def __call__(self, **batch: np.ndarray) -> Arrays:
        return self._run(**batch)

    @cached_property
    def _run(self) -> Callable[..., Arrays]:
        if cuda_devices(self._settings):
            from kinesight_worker.networks.torch_runner import TorchRunner

            return TorchRunner(self._build(), "cuda")
        return Graph(exported(self._key, self._build, self._settings), self._settings.threads)
