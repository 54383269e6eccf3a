"""Turns a torch module into an ONNX file."""

import warnings
from pathlib import Path

import onnx
import torch

from kinesight_worker.networks import Blueprint
from kinesight_worker.quantise import quantise_linear_layers


def export(blueprint: Blueprint, path: Path) -> None:
    free_axes = {
        name: {0: "batch"} | (blueprint.free_axes or {}).get(name, {})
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
