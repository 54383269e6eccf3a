"""Runs a network in float32: one that cannot be exported, or the reference for an int8 export."""

import numpy as np
import torch

from kinesight.arrays import Arrays
from kinesight.inference.gpu import GpuError
from kinesight_worker.networks.blueprint import Blueprint


class TorchRunner:
    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self._blueprint, self._device = blueprint, device

    @torch.inference_mode()
    def __call__(self, **batch: np.ndarray) -> Arrays:
        """One row at a time, as several processes may share the device."""
        blueprint, rows = self._blueprint, []
        try:
            module = blueprint.module.to(self._device).eval()
            for row in zip(*(batch[name] for name in blueprint.examples), strict=True):
                outputs = module(*(torch.tensor(x[None], device=self._device) for x in row))
                rows.append([y.cpu().numpy() for y in outputs])
        except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
            raise GpuError(str(error)) from error
        columns = map(np.concatenate, zip(*rows, strict=True))
        return dict(zip(blueprint.outputs, columns, strict=True))
