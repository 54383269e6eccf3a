"""Turns a torch module into an ONNX file."""

import warnings
from pathlib import Path

import onnx
import torch

from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.quantise import quantise_linear_layers


def export_onnx(blueprint: Blueprint, path: Path) -> None:
    batch = {0: "batch"} if blueprint.batched else {}
    free_axes = {
        name: batch | (blueprint.free_axes or {}).get(name, {})
        for name in (*blueprint.examples, *blueprint.outputs)
    }
    # Tracing takes seconds where the dynamo exporter takes minutes, but warns of every shape check.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            blueprint.module.eval(),
            tuple(map(torch.tensor, blueprint.examples.values())),
            path,
            input_names=list(blueprint.examples),
            output_names=list(blueprint.outputs),
            dynamic_axes=free_axes,
            opset_version=20,
            dynamo=False,
        )
    if blueprint.int8:
        model = onnx.load(path, format="protobuf")
        quantise_linear_layers(model)
        onnx.save(model, path, format="protobuf")
