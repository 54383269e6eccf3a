"""Turns a phrase into a search vector, for the command line and for the API."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from kinesight.errors import UsageError
from kinesight_workflows.extras import require_extras

if TYPE_CHECKING:
    import numpy as np

    from kinesight.presets import Preset
    from kinesight.settings import Settings


def text_embedder(settings: "Settings", preset: "Preset") -> "Callable[[str], np.ndarray]":
    """Nothing is loaded until the first phrase."""

    @cache
    def load() -> "Callable[[str], np.ndarray]":
        if preset.backbone.name != "xclip":
            raise UsageError("Search by text needs the X-CLIP backbone, which this preset lacks.")
        require_extras("worker")
        from kinesight.search.vectors import phrase_vectors
        from kinesight_worker.networks.text import TextEncoder

        return phrase_vectors(TextEncoder(preset.backbone.weights, settings))

    return lambda phrase: load()(phrase)
