"""Answers the requests for one device, in batches of whatever has arrived meanwhile."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from google.protobuf.message import DecodeError

from kinesight.arrays import Arrays
from kinesight.errors import FormatError, KinesightError
from kinesight.inference.gpu import GpuError
from kinesight_worker.gpu.graph import TorchGraph

_MOST_GRAPHS = 16
_MOST_ROWS = 64


@dataclass(frozen=True)
class Request:
    """`content` is a graph's bytes to load, arrays to run it on, or None to ask for its names."""

    name: str
    content: bytes | Arrays | None
    answers: SimpleQueue[Any] = field(default_factory=SimpleQueue)

    @property
    def kind(self) -> object:
        """Requests of one kind can share a batch."""
        if not isinstance(self.content, dict) or len({len(x) for x in self.content.values()}) > 1:
            return id(self)
        return self.name, [(name, x.shape[1:], x.dtype) for name, x in self.content.items()]


class Server:
    def __init__(self, device: str) -> None:
        self._device = device
        self._graphs: dict[str, TorchGraph] = {}
        self._most_rows: dict[str, int] = {}
        self._arrived: SimpleQueue[Request] = SimpleQueue()

    def serve(self, listener: socket.socket) -> None:
        """Returns when the device has failed."""
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        is_sound = True
        while is_sound:
            waiting = [self._arrived.get() for _ in range(max(1, self._arrived.qsize()))]
            is_sound = self.answer(waiting)
        # The last answers, which name the fault, are still on their way.
        for thread in threading.enumerate():
            if thread.name == "talk":
                thread.join(1)

    def answer(self, waiting: list[Request]) -> bool:
        """Says whether the device is still sound. A graph that is not loaded answers None."""
        is_sound = True
        while waiting:
            kind = waiting[0].kind
            batch = [request for request in waiting if request.kind == kind]
            waiting = [request for request in waiting if request.kind != kind]
            try:
                answers = self._answers(batch)
            except (KinesightError, NotImplementedError) as error:
                answers = [error] * len(batch)
            except Exception as error:
                answers = [GpuError(str(error))] * len(batch)
                # torch has no one class for the errors of the driver and of its GPU libraries.
                is_sound &= not re.search("CUDA (error|driver)|CUBLAS|cuDNN|NVIDIA", str(error))
            for request, answer in zip(batch, answers, strict=True):
                request.answers.put(answer)
        return is_sound

    def _answers(self, batch: list[Request]) -> list[Any]:
        name, content = batch[0].name, batch[0].content
        graph = self._graphs.pop(name, None)
        if isinstance(content, bytes):
            graph = graph or self._load(name, content)
        if not graph:
            return [None] * len(batch)
        # The one that was used longest ago makes room.
        self._graphs = dict([*self._graphs.items(), (name, graph)][-_MOST_GRAPHS:])
        if not isinstance(content, dict):
            return [(graph.inputs, graph.outputs)]
        parts = [request.content for request in batch if isinstance(request.content, dict)]
        if not graph.is_batched or not isinstance(batch[0].kind, tuple):
            return [graph(**part) for part in parts]
        outputs = self._in_batches(name, graph, _joined(parts))
        ends = np.cumsum([len(part[graph.inputs[0]]) for part in parts]).tolist()
        return [_rows(outputs, start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def _in_batches(self, name: str, graph: Callable[..., Arrays], inputs: Arrays) -> Arrays:
        """Halves the batch for good whenever it does not fit."""
        parts, done, total = [], 0, len(next(iter(inputs.values())))
        while done < total:
            count = min(total - done, self._most_rows.get(name, _MOST_ROWS))
            try:
                parts.append(graph(**_rows(inputs, done, done + count)))
                done += count
            except torch.OutOfMemoryError:
                if count == 1:
                    raise
                self._most_rows[name] = count // 2
        return _joined(parts)

    def _load(self, name: str, content: bytes) -> TorchGraph:
        try:
            return TorchGraph(content, self._device)
        except DecodeError as error:
            raise FormatError(f"{name} is not a readable ONNX graph: {error}") from None

    def _accept(self, listener: socket.socket) -> None:
        while True:
            connection = Connection(listener.accept()[0].detach())
            threading.Thread(target=self._talk, args=(connection,), name="talk").start()

    def _talk(self, connection: Connection) -> None:
        with connection, suppress(OSError, EOFError):
            self._arrived.put(request := Request(*connection.recv()))
            connection.send(request.answers.get())


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rows(arrays: Arrays, start: int, end: int) -> Arrays:
    return {name: array[start:end] for name, array in arrays.items()}
