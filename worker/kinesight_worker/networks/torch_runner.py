"""Runs a network in torch: the GPU path, and the float32 reference for the int8 exports."""

import numpy as np
import torch

from kinesight.arrays import Arrays
from kinesight_worker.networks.blueprint import Blueprint


class TorchRunner:
    def __init__(self, blueprint: Blueprint, device: str, batch_size: int = 64) -> None:
        self._module = blueprint.module.to(device).eval()
        self._inputs, self._outputs = tuple(blueprint.examples), blueprint.outputs
        self._device = device
        self.batch_size = batch_size

    def __call__(self, **batch: np.ndarray) -> Arrays:
        inputs = [batch[name] for name in self._inputs]
        parts = []
        done = 0
        while done < len(inputs[0]):
            try:
                parts.append(self._forward([x[done : done + self.batch_size] for x in inputs]))
                done += self.batch_size
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
                torch.cuda.empty_cache()
        columns = zip(*parts, strict=True)
        return dict(zip(self._outputs, map(np.concatenate, columns), strict=True))

    def _forward(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        half = torch.autocast(self._device, torch.float16, enabled=self._device == "cuda")
        with torch.inference_mode(), half:
            outputs = self._module(*(torch.tensor(x, device=self._device) for x in inputs))
        return [(y.float() if y.is_floating_point() else y).cpu().numpy() for y in outputs]
