"""Runs exported networks."""

from pathlib import Path

import numpy as np
import onnxruntime

from kinesight.errors import FormatError


class Graph:
    """An ONNX graph on the CPU. Several threads may call it at once."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would otherwise spin on the cores that the decoder needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise FormatError(f"{path} is not a readable ONNX graph: {error}") from error
        self.inputs = [node.name for node in self._session.get_inputs()]
        self.outputs = [node.name for node in self._session.get_outputs()]

    def feeds(self, other: "Graph") -> bool:
        return not set(self.outputs).isdisjoint(other.inputs)

    def __call__(self, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        """Arrays that the graph has no input for are ignored."""
        results = self._session.run(None, {name: arrays[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))
