"""From the scores of any model to events: the likeliest order of classes, then thresholds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kinesight.errors import UsageError
from kinesight.inference.model_card import ModelCard
from kinesight.sampling.snippets import SNIPPET_TICKS
from kinesight.timeline.segments import SHORTEST_TICKS, Event, Merger, Run, Segment

# One least score for all classes, or one for each named class. "" names all the others.
Threshold = float | Mapping[str, float] | None

# How many snippets are awaited before one is decided, in a file and on a live stream.
_LAG, _LIVE_LAG = 30, 1
# On a stream the order counts for less, as it would hold each change back.
_LIVE_ORDER_WEIGHT = 0.6
_TINY = 1e-12
_LOWEST_FAVOURED, _BEATEN = 0.01, 0.2


@dataclass(frozen=True)
class Span:
    """Ticks from `first` to before `stop`, with a probability for each of the model's classes."""

    first: int
    stop: int
    scores: list[float]
    is_unknown: bool = False


@dataclass
class DecoderState:
    """`forward` has the log chance of the best path to each state, before the `pending` spans."""

    forward: list[list[float]] | None = None
    pending: list[Span] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    unknown_ticks: int = 0


class Decoder:
    """Takes spans in order of time.

    Where one class holds at a time, there is one chain of states: the classes, and none of them.
    A multi-label model has a chain for each class, whose states are present and absent.
    """

    def __init__(
        self,
        card: ModelCard,
        threshold: Threshold = None,
        *,
        live: bool = False,
        state: DecoderState | None = None,
        least_score: float = 0.0,
    ) -> None:
        """`least_score` is that of a segment whose class has no `threshold`."""
        self._card, self.state = card, state or DecoderState()
        self._is_multi = card.task == "multi"
        given = check_threshold(card, threshold)
        self._least = dict.fromkeys(card.actions, max(card.threshold, least_score)) | given
        # The score from which each class beats its absence, and that from which it is favoured.
        usual = np.array(card.class_thresholds or [0.5] * len(card.classes))
        asked = np.array([given.get(name, np.nan) for name in card.classes])
        self._even = np.where(np.isnan(asked), usual, 0.5).clip(_TINY, 1 - _TINY)
        self._favoured = np.where(asked < 0.5, np.maximum(asked, _LOWEST_FAVOURED), np.inf)
        self._is_quiet = np.array([*(name == card.background for name in card.classes), True])
        self._transitions = (
            np.array(card.transitions) * (_LIVE_ORDER_WEIGHT if live else 1)
            if card.transitions
            else None
        )
        self._lag = 0 if self._transitions is None else _LIVE_LAG if live else _LAG
        # Deciding many spans at once saves work, where nobody is waiting for them.
        self._batch = 1 if live else self._lag + 1
        shortest = SNIPPET_TICKS if card.has_temporal else SHORTEST_TICKS
        self._merger = Merger(
            overlapping=self._is_multi, shortest_ticks=shortest, thresholds=self._least
        )
        self._merger.runs = self.state.runs

    def add(self, spans: Iterable[Span]) -> list[Event]:
        events = []
        for span in spans:
            self.state.pending.append(span)
            if len(self.state.pending) == self._lag + self._batch:
                events += self._decide(self._batch)
        return events

    def finish(self) -> list[Event]:
        """Ends whatever is going on."""
        last = self._decide(len(self.state.pending)) if self.state.pending else []
        return [*last, *self._merger.finish()]

    def ended(self, events: Iterable[Event]) -> list[Segment]:
        """The segments that these events end. One whose score has since sunk too low is dropped."""
        segments = (event.segment for event in events if event.kind == "end")
        return [each for each in segments if each.score >= self._least[each.label]]

    def _decide(self, count: int) -> list[Event]:
        state, classes, events = self.state, self._card.classes, list[Event]()
        emissions = self._emissions(np.array([span.scores for span in state.pending]))
        if self._transitions is None:
            path = emissions.argmax(axis=2)
        else:
            path, forward = viterbi(emissions, self._transitions, state.forward)
            state.forward = forward[count - 1].tolist()
        for span, states in zip(state.pending[:count], path, strict=False):
            chosen = np.flatnonzero(states == 0) if self._is_multi else states
            held = {
                classes[index]: span.scores[index]
                for index in ([] if span.is_unknown else chosen)
                if index < len(classes) and classes[index] in self._least
            }
            state.unknown_ticks += span.is_unknown * (span.stop - span.first)
            for tick in range(span.first, span.stop):
                events += self._merger.add(tick, held)
        del state.pending[:count]
        return events

    def _emissions(self, scores: np.ndarray) -> np.ndarray:
        """(spans, chains, states): the logarithm of each state's score."""
        rest = 1 - (scores if self._is_multi else scores.sum(axis=1, keepdims=True))
        # A class could not win below one half, so one that reaches a lower threshold counts as one
        # half or more, and beats the quiet states. An action that scores higher still wins.
        is_favoured = scores >= self._favoured
        present = np.where(
            is_favoured, scores / (2 * self._favoured), scores * (1 / self._even - 1)
        )
        if self._is_multi:
            states = np.stack([present, np.where(is_favoured, np.minimum(rest, _BEATEN), rest)], 2)
        else:
            states = np.concatenate([present, rest], axis=1)
            is_beaten = is_favoured.any(axis=1, keepdims=True) & self._is_quiet
            states = np.where(is_beaten, np.minimum(states, _BEATEN), states)[:, None]
        return np.log(np.maximum(states, _TINY))


def viterbi(
    emissions: np.ndarray, transitions: np.ndarray, before: list[list[float]] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The best path (steps, chains), and the best log chance of each state after each step.

    emissions: (steps, chains, states). transitions: (chains, from, to). Both are logarithms.
    """
    forward, came_from = np.empty_like(emissions), np.zeros(emissions.shape, int)
    best = None if before is None else np.array(before)
    for step, emission in enumerate(emissions):
        if best is not None:
            arriving = best[:, :, None] + transitions
            came_from[step], emission = arriving.argmax(axis=1), emission + arriving.max(axis=1)
        best = forward[step] = emission - emission.max(axis=1, keepdims=True)
    path, chains = np.empty(emissions.shape[:2], int), np.arange(emissions.shape[1])
    path[-1] = forward[-1].argmax(axis=1)
    for step in range(len(path) - 1, 0, -1):
        path[step - 1] = came_from[step, chains, path[step]]
    return path, forward


def parse_threshold(texts: Iterable[str]) -> dict[str, float]:
    """From what a user types: `0.6` for all classes, or `fall=0.3` for one."""
    thresholds = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        try:
            thresholds[label.strip()] = float(number)
        except ValueError:
            raise UsageError(f"A threshold is written 0.6 or fall=0.3, not {text!r}.") from None
    return thresholds


def check_threshold(card: ModelCard, threshold: Threshold) -> dict[str, float]:
    """The threshold of each class that has one, by the model's spelling."""
    if threshold is None:
        return {}
    given = dict(threshold) if isinstance(threshold, Mapping) else {"": threshold}
    actions = card.actions
    spelling = {name.casefold(): name for name in actions}
    for label, least in given.items():
        if not isinstance(least, float | int | np.floating) or not 0 <= least <= 1:
            raise UsageError(f"A threshold is a score from 0 to 1, not {least!r}.")
        if label and label.casefold() not in spelling:
            some = ", ".join(actions[:20]) + (", ..." if len(actions) > 20 else "")
            raise UsageError(f"A threshold names {label!r}, and the model reports only {some}.")
    shared = dict.fromkeys(actions, given.pop("")) if "" in given else {}
    return shared | {spelling[label.casefold()]: least for label, least in given.items()}
