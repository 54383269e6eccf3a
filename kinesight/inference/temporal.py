"""Runs a temporal model: an encoder of single snippets, then a network along time."""

from collections.abc import Callable

import numpy as np

from kinesight.arrays import Arrays
from kinesight.inference.runtime import Graph
from kinesight.sampling.snippets import (
    MOMENT_SNIPPETS,
    MOMENT_TICKS,
    SNIPPET_TICKS,
    SnippetSampler,
    stacked,
)
from kinesight.video import Video

# How many snippets to either side can change a snippet's `scores`. For its `live_scores` it is
# the second number ahead, and so the rest of twice the first behind.
REACH, LIVE_LOOKAHEAD = 31, 2
# A range of a recording is judged with this much of what surrounds it.
_CONTEXT_TICKS = 2 * MOMENT_TICKS
# A longer clip is judged by this many equal runs.
_RUNS, _RUN_TICKS = 6, 5 * MOMENT_TICKS
# A clip is unknown if, on average, it is this unlikely to show any class.
_LEAST_CHANCE_OF_ACTION = 0.25


class TemporalNetwork:
    def __init__(self, backbone: Graph, encoder: Graph, head: Graph, size_wh: tuple[int, int]):
        self._backbone, self._encoder, self._head, self._size_wh = backbone, encoder, head, size_wh

    def sampler(self) -> SnippetSampler:
        def encode(pixels: np.ndarray) -> Arrays:
            return {name: batch[0] for name, batch in self._backbone(pixels=pixels[None]).items()}

        return SnippetSampler(encode, self._size_wh)

    def read(self, video: Video, ticks: range) -> Arrays:
        """The features of ticks that start with a moment."""
        sampler, shown = self.sampler(), range(max(0, ticks.start - 1), ticks.stop)
        found = [*map(sampler.add, shown, video.at_ticks(shown)), sampler.finish()]
        return stacked([snippet for snippet in found if snippet])

    def embeddings(self, features: Arrays) -> np.ndarray:
        """(snippets, width), from features as `snippets.stacked` gives them."""
        count = len(features["histograms"])
        by_moment = {
            name: features[name].astype(np.float32).repeat(MOMENT_SNIPPETS, axis=0)[:count]
            for name in ("look", "appearance")
        }
        return self._encoder(histograms=features["histograms"], **by_moment)["embeddings"]

    def __call__(self, embeddings: np.ndarray) -> Arrays:
        """`scores` and `live_scores` (snippets, classes), and `familiarity` (snippets,).

        Where one class holds at a time, what the scores leave of 1 is the chance of none.
        """
        return self._head(embeddings=embeddings)

    def clip_outputs(
        self, ticks: range, video_ticks: int, read: Callable[[range], Arrays], *, multi_label: bool
    ) -> Arrays:
        """A clip's mean `scores` and `familiarity`. `read` gives the features of any ticks."""
        rows = []
        for run in judged_runs(ticks):
            context = _with_context(run, video_ticks)
            outputs, offset = self(self.embeddings(read(context))), context.start
            inside = slice((run.start - offset) // SNIPPET_TICKS, _snippets(run.stop - offset))
            rows.append({name: each[inside] for name, each in outputs.items()})
        scores, familiarity = (
            np.concatenate([row[name] for row in rows]).mean(axis=0)
            for name in ("scores", "familiarity")
        )
        if multi_label:
            return {"scores": scores, "familiarity": familiarity}
        return {
            "scores": scores / max(scores.sum(), 1e-30),
            "familiarity": np.minimum(familiarity, scores.sum() - _LEAST_CHANCE_OF_ACTION),
        }


def judged_runs(ticks: range) -> list[range]:
    """The parts of a clip that are looked at. Their length is bounded, however long the clip."""
    if len(ticks) <= _RUNS * (_RUN_TICKS + 2 * _CONTEXT_TICKS):
        return [ticks]
    middles = [ticks[(2 * part + 1) * len(ticks) // (2 * _RUNS)] for part in range(_RUNS)]
    return [range(at - _RUN_TICKS // 2, at + _RUN_TICKS // 2) for at in middles]


def _with_context(run: range, video_ticks: int) -> range:
    start = max(0, run.start - _CONTEXT_TICKS) // MOMENT_TICKS * MOMENT_TICKS
    return range(start, min(video_ticks, SNIPPET_TICKS * _snippets(run.stop + _CONTEXT_TICKS)))


def _snippets(ticks: int) -> int:
    return -(-ticks // SNIPPET_TICKS)
