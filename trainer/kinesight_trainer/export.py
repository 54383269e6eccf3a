"""Writes trained modules as ONNX graphs."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from kinesight.arrays import Arrays
from kinesight.flow import GRID_WH
from kinesight_trainer.pathway import MotionPathway


def export_pathway(pathway: MotionPathway, path: Path) -> None:
    steps = torch.zeros(2, 8, GRID_WH[1], GRID_WH[0], 3, dtype=torch.float16)
    outputs = ["motion", "mirrored_motion"]
    _export(pathway, {"steps": steps}, outputs, {"steps": {0: "runs", 1: "length"}}, path)


def export_head(head: nn.Module, inputs: Arrays, path: Path) -> None:
    """`head` maps named inputs to named outputs. The graph takes one clip at a time."""
    # Sorted, as the store gives arrays in any order and the file's bytes decide the version.
    examples = {name: torch.tensor(array[:1]).float() for name, array in sorted(inputs.items())}
    _export(_ByPosition(head, list(examples)), examples, list(head(examples)), {}, path)


class _ByPosition(nn.Module):
    def __init__(self, head: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.head, self.names = head, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(dict(zip(self.names, inputs, strict=True))).values())


def _export(
    module: nn.Module,
    examples: dict[str, Tensor],
    outputs: list[str],
    free_axes: dict[str, dict[int, str]],
    path: Path,
) -> None:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            path,
            input_names=list(examples),
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=20,
            dynamo=False,
        )
