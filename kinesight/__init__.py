"""Learn your own actions from video clips, and recognise them in new video from RGB alone."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# These libraries read their switches on import, so the switches are set before any of them loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from kinesight.client import Client
    from kinesight.errors import KinesightError
    from kinesight.inference.predictor import Predictor
    from kinesight_workflows.descriptors import extract
    from kinesight_workflows.evaluate import evaluate
    from kinesight_workflows.train import train

__all__ = ["Client", "KinesightError", "Predictor", "evaluate", "extract", "train"]

_MODULES = {
    "Client": "kinesight.client",
    "KinesightError": "kinesight.errors",
    "Predictor": "kinesight.inference.predictor",
    "evaluate": "kinesight_workflows.evaluate",
    "extract": "kinesight_workflows.descriptors",
    "train": "kinesight_workflows.train",
}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps `kinesight --help` quick."""
    if name not in _MODULES:
        raise AttributeError(f"module 'kinesight' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
