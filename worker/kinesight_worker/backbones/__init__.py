"""Frozen networks that turn a clip's frames into features, keeping the time axis."""

import importlib
from pathlib import Path

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference.glances import encoded_separately
from kinesight.settings import Settings
from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network, exported


class Backbone:
    def __init__(self, spec: BackboneSpec, settings: Settings) -> None:
        self._spec, self._settings = spec.network, settings
        self._network = Network(self._spec.key, self._build, settings)

    def encode(self, pixels: np.ndarray) -> Arrays:
        """One clip's (frames, height, width, 3) uint8, to `frames` (frames, width) and more."""
        if self._spec.separately:
            return encoded_separately(self._network, pixels)
        return {name: batch[0] for name, batch in self._network(pixels=pixels[None]).items()}

    def export(self) -> Path:
        return exported(self._spec.key, self._build, self._settings)

    def _build(self) -> Blueprint:
        """Each kind has a module of its name, which is slow to import as it needs torch."""
        blueprint = importlib.import_module(f"{__name__}.{self._spec.name}").blueprint(self._spec)
        if self._spec.person:
            from kinesight_worker.backbones.person import with_person_crop

            return with_person_crop(blueprint, self._spec.person)
        return blueprint
