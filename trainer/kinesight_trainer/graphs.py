"""Writes the trained pathway and heads as ONNX graphs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kinesight.arrays import Arrays
from kinesight.errors import DataError
from kinesight.inference import model_card
from kinesight.sampling.flow import GRID_WH
from kinesight_trainer.heads.familiarity import WithStillness
from kinesight_trainer.pathway.model import MotionPathway
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.onnx_export import export_onnx

_MAX_GRAPH_BYTES = 2e9


def export_pathway(pathway: MotionPathway, path: Path) -> None:
    steps = np.zeros((2, 8, GRID_WH[1], GRID_WH[0], 3), np.float16)
    module, outputs = WithStillness(pathway), ("motion", "mirrored_motion", "stillness")
    free_axes = {"steps": {0: "runs", 1: "length"}}
    export_onnx(
        Blueprint(module, {"steps": steps}, outputs, free_axes, int8=False, batched=False), path
    )


def export_temporal(encoder: nn.Module, head: nn.Module, snippet: Arrays, folder: Path) -> None:
    """`snippet` has the stored features of any one snippet. Both graphs take any number."""
    examples = {"histograms": snippet["histograms"].repeat(2, axis=0)} | {
        name: snippet[name].astype(np.float32).repeat(2, axis=0) for name in ("look", "appearance")
    }
    [embeddings] = encoder.eval()(*map(torch.tensor, examples.values()))
    encoding = Blueprint(encoder, examples, ("embeddings",), int8=False)
    export_onnx(encoding, folder / model_card.MOTION_FILE)
    inputs, outputs = embeddings.detach().numpy(), ("scores", "live_scores", "familiarity")
    scoring = Blueprint(head, {"embeddings": inputs}, outputs, int8=False)
    export_onnx(scoring, folder / model_card.HEAD_FILE)


def export_head(head: nn.Module, inputs: Arrays, path: Path) -> None:
    """`head` maps named inputs to named outputs. The graph takes one clip at a time."""
    if (size := sum(weights.nbytes for weights in head.parameters())) > _MAX_GRAPH_BYTES:
        raise DataError(
            f"The model would take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB. "
            "Use fewer classes, teachers or fused backbones."
        )
    # Sorted, as the store gives arrays in any order and the file's bytes decide the version.
    examples = {name: array[:1].astype(np.float32) for name, array in sorted(inputs.items())}
    outputs = tuple(head({name: torch.tensor(array) for name, array in examples.items()}))
    module = _ByPosition(head, list(examples))
    export_onnx(Blueprint(module, examples, outputs, int8=False, batched=False), path)


class _ByPosition(nn.Module):
    def __init__(self, head: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.head, self.names = head, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(dict(zip(self.names, inputs, strict=True))).values())
