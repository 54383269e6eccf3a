"""A pretrained network on whichever device is present."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from kinesight.arrays import Arrays
from kinesight.errors import FormatError
from kinesight.inference.gpu import load_graph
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


class Network:
    """It is exported and loaded when it is first called."""

    def __init__(self, key: str, build: Callable[[], Blueprint], settings: Settings) -> None:
        self._key, self._build, self._settings = key, build, settings

    def __call__(self, **batch: np.ndarray) -> Arrays:
        return self._run(**batch)

    @cached_property
    def _run(self) -> Callable[..., Arrays]:
        return load_graph(exported(self._key, self._build, self._settings), self._settings)
