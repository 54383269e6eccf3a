"""ONNX's operators in torch, as far as torch's exporter uses them for our networks.

Parameters have the names of ONNX's attributes.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

Sizes = list[int]

_TYPES = {
    TensorProto.BOOL: torch.bool,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.UINT8: torch.uint8,
}
_PADDINGS = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}
_INTERPOLATIONS = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
KNOWN_MODES = {*_PADDINGS, *_INTERPOLATIONS, "asymmetric", "half_pixel", "floor", "none", "tanh"}
# A power of two, which keeps the sums within half precision's range and rounds nothing.
_HEADROOM = 8192


def _integer_product(
    tokens: Tensor, weights: Tensor, scale: Tensor, steps: Tensor, zero: Tensor
) -> Tensor:
    """Half precision holds 8-bit integers exactly, and every GPU multiplies it quickly."""
    kind = torch.float32 if tokens.is_cpu else torch.float16
    sums = (tokens.to(kind) - zero).div_(_HEADROOM) @ weights.to(kind)
    return sums * (steps * (scale * _HEADROOM))


def _quantise(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return (x / scale).round_().add_(zero).clamp_(0, 255).to(torch.uint8)


def _padded(
    x: Tensor, pads: Sizes, value: float | None = None, *, mode: str = "constant"
) -> Tensor:
    """ONNX lists the last axes' starts and then their ends, and torch pairs them backwards."""
    pairs = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
    sides = [side for pair in pairs[::-1] for side in pair]
    sides = sides if mode == "constant" else sides[: 2 * (x.ndim - 2)]
    return functional.pad(x, sides, _PADDINGS[mode], value) if any(sides) else x


def _convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    dilations: Sizes,
    group: int,
    kernel_shape: Sizes,
    pads: Sizes,
    strides: Sizes,
) -> Tensor:
    convolve = (torch.conv1d, torch.conv2d, torch.conv3d)[len(kernel_shape) - 1]
    starts, ends = pads[: len(strides)], pads[len(strides) :]
    if starts != ends:
        x, starts = _padded(x, pads), [0] * len(strides)
    return convolve(x, weights, bias, strides, starts, dilations, group)


def _max_pool(
    x: Tensor, *, ceil_mode: int, dilations: Sizes, kernel_shape: Sizes, pads: Sizes, strides: Sizes
) -> Tensor:
    pool = getattr(functional, f"max_pool{len(strides)}d")
    return pool(_padded(x, pads, -math.inf), kernel_shape, strides, 0, dilations, bool(ceil_mode))


def _average_pool(
    x: Tensor,
    *,
    ceil_mode: int,
    count_include_pad: int,
    kernel_shape: Sizes,
    pads: Sizes,
    strides: Sizes,
) -> Tensor:
    pool, starts = getattr(functional, f"avg_pool{len(strides)}d"), pads[: len(strides)]
    return pool(x, kernel_shape, strides, starts, bool(ceil_mode), bool(count_include_pad))


def _resize(
    x: Tensor,
    _region: None,
    scales: list[float] | None,
    sizes: Sizes | None = None,
    *,
    mode: str,
    **_as_in_torch: Any,
) -> Tensor:
    factors = scales[2:] if scales else None
    return functional.interpolate(x, sizes[2:] if sizes else None, factors, _INTERPOLATIONS[mode])


def _slice(
    x: Tensor, starts: Sizes, ends: Sizes, axes: Sizes | None = None, steps: Sizes | None = None
) -> Tensor:
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = (axes[at] if axes else at) % x.ndim
        kept = range(x.shape[axis])[start : end : steps[at] if steps else 1]
        rising = kept if kept.step > 0 else kept[::-1]
        x = x[(slice(None),) * axis + (slice(rising.start, rising.stop, rising.step),)]
        x = x if kept.step > 0 else x.flip(axis)
    return x


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.ndim
    rows = x.index_select(axis, indices.reshape(-1) % x.shape[axis])
    return rows.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _reshape(x: Tensor, shape: Sizes, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[at] for at, n in enumerate(shape)])


def _unsqueeze(x: Tensor, axes: Sizes) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


def _gemm(
    a: Tensor, b: Tensor, c: Tensor, *, alpha: float = 1, beta: float = 1, transB: int = 0
) -> Tensor:
    return torch.addmm(c, a, b.T if transB else b, alpha=alpha, beta=beta)


def _layer_norm(
    x: Tensor, gain: Tensor, bias: Tensor | None = None, *, axis: int, epsilon: float
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], gain, bias, epsilon)


def _reduce(
    function: Callable[..., Tensor], x: Tensor, axes: Sizes | None = None, *, keepdims: int = 1
) -> Tensor:
    return function(x, dim=axes or list(range(x.ndim)), keepdim=bool(keepdims))


def _arg_max(x: Tensor, *, axis: int, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    """torch's exporter never asks for the last of equals."""
    return x.argmax(axis, bool(keepdims))


OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name.lower())
        for name in (
            *("Abs", "Add", "Cos", "Erf", "Exp", "Floor", "Greater", "IsNaN", "Less", "Log"),
            *("MatMul", "Mul", "Neg", "Pow", "Reciprocal", "Relu", "Sigmoid", "Sign", "Sin"),
            *("Sqrt", "Sub", "Tanh", "Tile", "Where"),
        )
    },
    "And": torch.logical_and,
    "ArgMax": _arg_max,
    "AveragePool": _average_pool,
    "Cast": lambda x, *, to, saturate=1: x.to(_TYPES[to]),
    "Clip": lambda x, least=None, most=None: x.clamp(least, most),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda *, value: value,
    "ConstantOfShape": lambda shape, *, value: value.new_full(shape, value.item()),
    "Conv": _convolve,
    "CumSum": torch.cumsum,
    "Div": lambda a, b: a.div(b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "Flatten": lambda x, *, axis: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "GatherElements": lambda x, indices, *, axis: x.gather(axis, indices),
    "Gelu": lambda x, *, approximate="none": functional.gelu(x, approximate=approximate),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "GreaterOrEqual": torch.ge,
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "MatMulIntegerToFloat": _integer_product,
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "MaxPool": _max_pool,
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Mod": lambda a, b: a % b,
    "Not": torch.logical_not,
    "Pad": _padded,
    "QuantizeLinear": _quantise,
    "Range": torch.arange,
    "ReduceL2": partial(_reduce, torch.linalg.vector_norm),
    "ReduceMax": partial(_reduce, torch.amax),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceSum": partial(_reduce, torch.sum),
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x: torch.tensor(x.shape, dtype=torch.int64),
    "Slice": _slice,
    "Softmax": lambda x, *, axis=-1: x.softmax(axis),
    "Split": lambda x, sizes, *, axis=0: x.split(sizes, axis),
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "TopK": lambda x, k, *, axis, largest=1, sorted=1: x.topk(k[0], axis, bool(largest)),
    "Transpose": lambda x, *, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
# From this input on, an operator takes plain numbers and not tensors.
FIRST_LIST = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys(
    (
        *("Clip", "CumSum", "Expand", "Pad", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"),
        *("Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze"),
    ),
    1,
)
