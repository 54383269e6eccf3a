"""Scores a run of frames, or their stored features, with a temporal model."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference.temporal import LIVE_LOOKAHEAD, REACH, TemporalNetwork
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import SNIPPET_TICKS, Snippet, stacked
from kinesight.timeline.decoder import Span
from kinesight.video import Frame

_BATCH_SNIPPETS = 60


@dataclass
class TemporalState:
    """The `embeddings` of the snippets from number `first`, of which `scored` is the next due."""

    kind: Literal["temporal"] = "temporal"
    ticks: int = 0
    first: int = 0
    scored: int = 0
    embeddings: list[list[float]] = field(default_factory=list)

    @property
    def first_needed_tick(self) -> int:
        return max(0, self.ticks - 1)


class TemporalScorer:
    """Takes the frame of every tick, from tick 0. It holds what the network can reach."""

    pause_ticks = CHUNK_TICKS

    def __init__(self, network: TemporalNetwork, *, live: bool = False) -> None:
        self._network, self._sampler, self._state = network, network.sampler(), TemporalState()
        self._output = "live_scores" if live else "scores"
        self._ahead, self._batch = (LIVE_LOOKAHEAD, 1) if live else (REACH, _BATCH_SNIPPETS)

    @property
    def ticks(self) -> int:
        return self._state.ticks

    def resume(self, state: TemporalState, frames: Iterator[Frame]) -> None:
        """Takes the first of `frames`, which start at the state's `first_needed_tick`."""
        self._state = deepcopy(state)
        self._sampler.add(state.first_needed_tick, next(frames))

    def state(self) -> TemporalState:
        return deepcopy(self._state)

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Span]:
        """Each moment is computed once, so there is nothing for `hurry` to skip."""
        return self._add_snippet(self._sampler.add(self._next_tick(), frame))

    def add_features(self, features: Arrays, stop_tick: int) -> list[Span]:
        """Takes the stored features of the next chunk, in place of its frames."""
        self._state.ticks = stop_tick
        self._state.embeddings += self._network.embeddings(features).tolist()
        return self._scored(self._ahead, self._batch)

    def finish(self) -> list[Span]:
        return self._add_snippet(self._sampler.finish()) + self._scored(0, 1)

    def _next_tick(self) -> int:
        self._state.ticks += 1
        return self._state.ticks - 1

    def _add_snippet(self, snippet: Snippet | None) -> list[Span]:
        return self.add_features(stacked([snippet]), snippet.ticks.stop) if snippet else []

    def _scored(self, ahead: int, at_least: int) -> list[Span]:
        state = self._state
        due = range(state.scored, state.first + len(state.embeddings) - ahead)
        if len(due) < at_least:
            return []
        outputs = self._network(np.array(state.embeddings, np.float32))
        spans = [
            Span(
                number * SNIPPET_TICKS,
                min(state.ticks, (number + 1) * SNIPPET_TICKS),
                outputs[self._output][number - state.first].tolist(),
                bool(outputs["familiarity"][number - state.first] < 0),
            )
            for number in due
        ]
        first = max(state.first, due.stop - (2 * REACH - self._ahead))
        del state.embeddings[: first - state.first]
        state.first, state.scored = first, due.stop
        return spans
