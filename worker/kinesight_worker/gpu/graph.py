"""Runs an exported graph in torch.

A GPU thus computes with the very integers that a CPU does, and a model needs only its own folder.
"""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from kinesight.arrays import Arrays
from kinesight_worker.gpu.operators import FIRST_LIST, KNOWN_MODES, OPERATORS

_MOST_PLANS = 128
# Graphs with the same weights, such as X-CLIP on one frame and on several, share them.
_ON_DEVICE: WeakValueDictionary[tuple, Tensor] = WeakValueDictionary()


@dataclass(frozen=True)
class _Node:
    """It `is_fixed` if the shapes of the graph's inputs decide its result."""

    operator: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    first_list: int
    is_fixed: bool
    last_to_need: list[str] = field(default_factory=list)

    def run(self, arguments: list[Any], values: dict[str, Tensor]) -> None:
        results = self.operator(*arguments)
        results = [results] if isinstance(results, Tensor) else results
        values.update(zip(self.outputs, results, strict=True))
        for name in self.last_to_need:
            del values[name]


# The nodes that vary, each with its arguments: a name, or a value that is ready for use.
_Plan = list[tuple[_Node, list[Any]]]


class TorchGraph:
    """Raises NotImplementedError, with the operator's name, for a graph that it cannot run."""

    def __init__(self, content: bytes, device: str) -> None:
        graph = onnx.load_from_string(content).graph
        self.inputs, self.outputs = ([x.name for x in xs] for xs in (graph.input, graph.output))
        first_axes = (x.type.tensor_type.shape.dim[:1] for x in (*graph.input, *graph.output))
        self.is_batched = all(axes and axes[0].dim_param == "batch" for axes in first_axes)
        self._device, self._nodes = device, _nodes(graph)
        self._weights = {each.name: _value(each) for each in graph.initializer}
        self._placed: dict[str, Tensor] = {}
        self._plans: dict[tuple, _Plan] = {}

    def __call__(self, **arrays: np.ndarray) -> Arrays:
        inputs = {name: torch.tensor(arrays[name], device=self._device) for name in self.inputs}
        return {name: each.cpu().numpy() for name, each in self.run(inputs).items()}

    @torch.no_grad()
    def run(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        values, shapes = dict(inputs), tuple(each.shape for each in inputs.values())
        if shapes in self._plans:
            for node, arguments in self._plans[shapes]:
                node.run([values[x] if isinstance(x, str) else x for x in arguments], values)
        else:
            self._plans = dict([*self._plans.items(), (shapes, self._plan(values))][-_MOST_PLANS:])
        return {name: values[name] for name in self.outputs}

    def _plan(self, values: dict[str, Tensor]) -> _Plan:
        """Runs the graph. What is fixed is computed on the CPU, and only this once."""
        fixed, plan = dict(self._weights), []
        for node in self._nodes:
            arguments: list[Any] = []
            for place, name in enumerate(node.inputs):
                if name not in fixed:
                    arguments.append(name or None)
                elif place >= node.first_list:
                    arguments.append(fixed[name].tolist())
                else:
                    arguments.append(fixed[name] if node.is_fixed else self._place(name, fixed))
            given = [values[x] if isinstance(x, str) else x for x in arguments]
            node.run(given, fixed if node.is_fixed else values)
            plan += [] if node.is_fixed else [(node, arguments)]
        return plan

    def _place(self, name: str, fixed: dict[str, Tensor]) -> Tensor:
        value = fixed[name]
        if name in self._placed:
            return self._placed[name]
        digest = hashlib.sha256(value.contiguous().numpy().tobytes()).digest()
        key = self._device, value.dtype, value.shape, digest
        if (placed := _ON_DEVICE.get(key)) is None:
            placed = _ON_DEVICE[key] = value.to(self._device)
        if name in self._weights:
            self._placed[name] = placed
        return placed


def _nodes(graph: onnx.GraphProto) -> list[_Node]:
    nodes, varying = [], {each.name for each in graph.input}
    for node in graph.node:
        is_fixed = node.op_type == "Shape" or varying.isdisjoint(node.input)
        first_list = FIRST_LIST.get(node.op_type, len(node.input))
        if not varying.isdisjoint(node.input[first_list:]):
            raise NotImplementedError(f"{node.op_type} with sizes that depend on the pictures")
        varying.update(() if is_fixed else node.output)
        nodes.append(_Node(_operator(node), [*node.input], [*node.output], first_list, is_fixed))
    needed_later = {each.name for each in graph.output}
    if not varying >= needed_later:
        raise NotImplementedError("outputs that are constant")
    next_to_vary: list[str] = []
    for each in reversed(nodes):
        next_to_vary = next_to_vary if each.is_fixed else each.last_to_need
        next_to_vary += varying.intersection(each.inputs) - needed_later
        needed_later.update(each.inputs)
    return nodes


def _operator(node: onnx.NodeProto) -> Callable[..., Any]:
    attributes = {each.name: _value(helper.get_attribute_value(each)) for each in node.attribute}
    modes = {each for each in attributes.values() if isinstance(each, str)}
    try:
        operator = OPERATORS[node.op_type]
        if attributes:
            inspect.signature(operator).bind(*node.input, **attributes)
    except (KeyError, TypeError, ValueError):
        raise NotImplementedError(f"{node.op_type}({', '.join(attributes)})") from None
    if modes - KNOWN_MODES:
        raise NotImplementedError(f"{node.op_type} by {min(modes - KNOWN_MODES)}")
    return partial(operator, **attributes)


def _value(stored: Any) -> Any:
    if isinstance(stored, onnx.TensorProto):
        return torch.tensor(numpy_helper.to_array(stored))
    return stored.decode() if isinstance(stored, bytes) else stored
