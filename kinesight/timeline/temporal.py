"""Scores a run of frames, or their stored features, with a temporal model."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference.temporal import LIVE_LOOKAHEAD, REACH, TemporalNetwork
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import MOMENT_SNIPPETS, SNIPPET_TICKS, Snippet, stacked
from kinesight.timeline.decoder import Span
from kinesight.video import Frame
from kinesight.video.glance import StillnessMeter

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
        return self._add_snippet(self._sampler.add(self._next_tick(), frame, hurry=hurry))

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


class RestingScorer(TemporalScorer):
    """For a camera. While its picture is still, features and then scores are repeated.

    A snippet's frames are held until its last one has been looked at, so no motion is missed.
    """

    def __init__(self, network: TemporalNetwork) -> None:
        super().__init__(network, live=True)
        self._stillness = StillnessMeter()
        # The last frame of the snippet before, and those of this snippet so far.
        self._held: list[Frame] = []
        self._rested, self._scores = 0, list[Span]()

    @property
    def ticks(self) -> int:
        return self._state.ticks + len(self._held[1:])

    def add(self, frame: Frame, *, hurry: bool = False) -> list[Span]:
        if not self._held:
            spans = super().add(frame, hurry=hurry)
            # By then the backbone has looked at the still picture.
            if self.ticks % SNIPPET_TICKS == 0 and self._stillness(frame) > MOMENT_SNIPPETS:
                self._held, self._rested = [frame], 0
            return spans
        self._held.append(frame)
        if len(self._held) <= SNIPPET_TICKS:
            return []
        if not self._stillness(frame):
            return self._wake()
        self._held = [frame]
        return self._rest()

    def finish(self) -> list[Span]:
        return self._wake() + super().finish()

    def _wake(self) -> list[Span]:
        held, self._held = self._held, []
        if held and self._rested:
            self._sampler.add(self._state.ticks - 1, held[0])
        return [span for frame in held[1:] for span in TemporalScorer.add(self, frame)]

    def _rest(self) -> list[Span]:
        state = self._state
        state.ticks, self._rested = state.ticks + SNIPPET_TICKS, self._rested + 1
        if self._rested > 2 * REACH:
            # The network would be given what it was given last time.
            state.first, state.scored = state.first + 1, state.scored + 1
            first, [last] = self._scores[0].stop, self._scores
            self._scores = [replace(last, first=first, stop=first + SNIPPET_TICKS)]
            return self._scores
        # A median, as one of these snippets may show the flicker of a keyframe.
        recent = state.embeddings[-MOMENT_SNIPPETS:]
        state.embeddings.append(recent[-1] if self._rested > 1 else np.median(recent, 0).tolist())
        self._scores = self._scored(self._ahead, self._batch)
        return self._scores
