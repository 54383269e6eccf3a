"""Rewrites a graph's linear layers in 8-bit integers, with no calibration data.

Every token gets its own scale at run time. So one loud token costs the others no precision, and
a result never depends on what else is in the batch. Integer sums are exact on every processor.

Transformers also have a few loud channels. A Hadamard rotation spreads each over its neighbours,
and the weights undo it. That leaves X-CLIP a quarter of the error, for a twentieth more work.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx
from onnx import helper, numpy_helper

# AVX2 adds pairs of products in 16 bits, which 8-bit weights would overflow.
_WEIGHT_LEVELS = 63
_SMALLEST_LAYER = 256 * 256
_BLOCK = 32
_ROTATION = reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5) / np.sqrt(_BLOCK)
_CONSTANTS = {
    "int8/rotation": _ROTATION.astype(np.float32),
    "int8/blocks": np.array([-1, _BLOCK], np.int64),
    "int8/one": np.array(1, np.float32),
    "int8/levels": np.array(1 / 127, np.float32),
    "int8/middle": np.array(128, np.uint8),
    "int8/tiny": np.array(1e-12, np.float32),
    "int8/last_axis": np.array([-1], np.int64),
}


def quantise_linear_layers(model: onnx.ModelProto) -> None:
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    added = dict(_CONSTANTS)
    quantised_inputs = set()
    nodes = []
    for node in graph.node:
        weights = stored.get(node.input[1]) if node.op_type == "MatMul" else None
        if weights is None or not _suits(weights.dims):
            nodes.append(node)
            continue
        tokens, name, output = node.input[0], weights.name, node.output[0]
        if tokens not in quantised_inputs:
            quantised_inputs.add(tokens)
            nodes += _quantise_tokens(tokens)
        added[f"{name}/int8"], added[f"{name}/step"] = _round(numpy_helper.to_array(weights))
        nodes += [
            helper.make_node(
                "MatMulIntegerToFloat",
                [f"{tokens}/int8", f"{name}/int8", "int8/one", f"{name}/step", "int8/middle"],
                [f"{output}/unscaled"],
                domain="com.microsoft",
            ),
            helper.make_node("Mul", [f"{output}/unscaled", f"{tokens}/step"], [output]),
        ]
    used = {name for node in nodes for name in node.input}
    tensors = [*stored.values(), *(numpy_helper.from_array(v, k) for k, v in added.items())]
    graph.CopyFrom(
        helper.make_graph(
            nodes, graph.name, graph.input, graph.output, [t for t in tensors if t.name in used]
        )
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _suits(shape: Sequence[int]) -> bool:
    return len(shape) == 2 and shape[0] % _BLOCK == 0 and shape[0] * shape[1] >= _SMALLEST_LAYER


def _round(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = (_ROTATION @ weights.reshape(-1, _BLOCK, weights.shape[1])).reshape(weights.shape)
    step = np.maximum(np.abs(weights).max(axis=0), 1e-12) / _WEIGHT_LEVELS
    return np.rint(weights / step).astype(np.int8), step.astype(np.float32)


def _quantise_tokens(x: str) -> list[onnx.NodeProto]:
    steps = [
        ("Shape", [x], "shape"),
        ("Reshape", [x, "int8/blocks"], "blocks"),
        ("MatMul", [f"{x}/blocks", "int8/rotation"], "rotated_blocks"),
        ("Reshape", [f"{x}/rotated_blocks", f"{x}/shape"], "rotated"),
        ("Abs", [f"{x}/rotated"], "size"),
        ("ReduceMax", [f"{x}/size", "int8/last_axis"], "peak"),
        ("Max", [f"{x}/peak", "int8/tiny"], "range"),
        ("Mul", [f"{x}/range", "int8/levels"], "step"),
        ("Div", [f"{x}/rotated", f"{x}/step"], "scaled"),
        ("QuantizeLinear", [f"{x}/scaled", "int8/one", "int8/middle"], "int8"),
    ]
    return [helper.make_node(op, inputs, [f"{x}/{output}"]) for op, inputs, output in steps]
