"""What is needed to export or run a torch module. It does not import torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Blueprint:
    """A torch module with examples of its inputs.

    `forward` takes the inputs in the order of `examples`, and returns a tuple in the order of
    `outputs`. Axes other than the batch are fixed at the examples' sizes, unless `free_axes`
    names them.
    """

    module: Any
    examples: dict[str, np.ndarray]
    outputs: tuple[str, ...]
    free_axes: dict[str, dict[int, str]] | None = None
    int8: bool = True
    # False where the first axis is fixed, or is named in `free_axes`.
    batched: bool = True
