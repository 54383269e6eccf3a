"""A plain install serves predictions. Commands that need more say which extra brings it."""

from importlib.util import find_spec
from typing import Literal

from kinesight.errors import UsageError

_MODULES = {
    "worker": ("numba", "onnx", "timm", "torch", "torchvision", "transformers"),
    "trainer": ("matplotlib", "onnx", "scipy", "sklearn", "torch"),
}


def require_extras(*extras: Literal["worker", "trainer"]) -> None:
    """Call this before importing the extra's package."""
    if not all(find_spec(module) for extra in extras for module in _MODULES[extra]):
        raise UsageError(
            f'This needs more than the plain install: pip install "kinesight[{",".join(extras)}]"'
        )
