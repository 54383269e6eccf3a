"""Objects, from one of torchvision's detectors. Their loops keep them in torch, unexported."""

import random
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference import gpu
from kinesight.settings import Settings
from kinesight.specs.teachers import TorchvisionDetector
from kinesight_worker.teachers.detector import BoxTeacher

if TYPE_CHECKING:
    from kinesight_worker.networks.torch_runner import TorchRunner


class TorchvisionTeacher(BoxTeacher):
    def __init__(self, spec: TorchvisionDetector, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._architecture = spec.architecture

    def detect(self, pictures: np.ndarray) -> Arrays:
        return self._runner(pictures=pictures)

    @cached_property
    def _runner(self) -> "TorchRunner":
        import torch

        from kinesight_worker.gpu.devices import usable_devices
        from kinesight_worker.networks.torch_runner import TorchRunner
        from kinesight_worker.teachers.detector_modules import TorchvisionModule, detector_blueprint

        torch.set_num_threads(self._settings.threads)
        blueprint = detector_blueprint(TorchvisionModule(self._architecture))
        # It has no export for the GPU's server to run, so each process holds a copy.
        devices = usable_devices()[0] if gpu.sockets(self._settings) else ["cpu"]
        return TorchRunner(blueprint, random.choice(devices))
