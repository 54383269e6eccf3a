"""Where few recordings are labelled, stretches of the others are labelled by a first model."""

import math

import numpy as np
import torch

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.splits import stable_random
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import MOMENT_SNIPPETS
from kinesight.timeline.decoder import viterbi
from kinesight_trainer.temporal.network import ServedEncoder, ServedHead
from kinesight_trainer.temporal.targets import Targets

# With longer labelled recordings there is little to gain. Of the others, as much is used.
_MOST_SECONDS = 900
_STRETCH_SECONDS = 12 * CHUNK_TICKS // TICKS_PER_SECOND
# A sure pseudo-label has this weight, where a real label has 1.
_WEIGHT = 0.5


def unlabelled_stretches(dataset: Dataset) -> list[Example]:
    """From as many recordings as possible. Most stay the same as the labels change."""
    labelled = {e.clip.video_id for e in dataset.examples if e.labels and e.split != "test"}
    if dataset.task == "multi" or sum(dataset.seconds[id] for id in labelled) > _MOST_SECONDS:
        return []
    taken = labelled | {e.clip.video_id for e in dataset.examples if e.split == "test"}
    turns = []
    for clips in (clips for clips in dataset.by_video() if clips[0].clip.video_id not in taken):
        own = {clip: each for each in clips for clip in _stretches(dataset, each)}
        for turn, clip in enumerate(sorted(own, key=stable_random)):
            turns.append(
                (turn, stable_random(clip), Example(clip, own[clip].name, path=own[clip].path))
            )
    ordered = [example for *_, example in sorted(turns, key=lambda each: each[:2])]
    seconds = np.cumsum([end - start for start, end in map(dataset.span, ordered)])
    return [each for each, used in zip(ordered, seconds, strict=True) if used <= _MOST_SECONDS]


def _stretches(dataset: Dataset, example: Example) -> list[Clip]:
    """They begin with chunks, as features by time do."""
    (start, end), chunk = dataset.span(example), CHUNK_TICKS // TICKS_PER_SECOND
    firsts = range(math.ceil(start / chunk) * chunk, math.floor(end), _STRETCH_SECONDS)
    return [Clip(example.clip.video_id, at, min(at + _STRETCH_SECONDS, end)) for at in firsts]


@torch.no_grad()
def pseudo_labels(
    snippets: Arrays, encoder: ServedEncoder, head: ServedHead, order: np.ndarray
) -> Targets:
    """The likeliest path through a stretch. What the model finds unfamiliar gets no label."""
    count = len(snippets["histograms"])
    by_moment = (
        snippets[name].repeat(MOMENT_SNIPPETS, 0)[:count] for name in ("look", "appearance")
    )
    inputs = (torch.tensor(each).float() for each in (snippets["histograms"], *by_moment))
    scores, _, familiarity = head.eval()(*encoder.eval()(*inputs))
    chances = torch.cat([scores, 1 - scores.sum(dim=1, keepdim=True)], dim=1).clamp(1e-6).numpy()
    path, _ = viterbi(np.log(chances)[:, None], order, None)
    truth = (path == np.arange(chances.shape[1])) & (familiarity.numpy() >= 0)[:, None]
    return Targets(truth, (_WEIGHT * (chances * truth).sum(axis=1)).astype(np.float32))
