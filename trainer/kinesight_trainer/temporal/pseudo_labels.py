"""Where few recordings are labelled, stretches of the others are labelled by a first model.

The trajectory teacher has a vote too. It errs in other places than the network does.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.splits import stable_random
from kinesight.descriptors import fisher_vectors, project
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import MOMENT_SNIPPETS, SNIPPET_TICKS
from kinesight.specs.teachers import Trajectories
from kinesight.timeline.decoder import viterbi
from kinesight_trainer.data.codebooks import fit_mixture, fit_projection, sample_trajectories
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT, Standardised, fit_ridge
from kinesight_trainer.temporal.network import ServedEncoder, ServedHead
from kinesight_trainer.temporal.targets import Targets

# With longer labelled recordings there is little to gain. Of the others, as much is used.
_MOST_SECONDS = 900
_STRETCH_SECONDS = 12 * CHUNK_TICKS // TICKS_PER_SECOND
# A sure pseudo-label has this weight, where a real label has 1.
_WEIGHT = 0.5
_TEACHER_SHARE = 2 / 3
# Makes logits of a regression's outputs.
_SLOPE = 10
# The teacher describes a snippet by the trajectories within so many snippets of each offset.
_REACH, _OFFSETS = 3, (-12, -6, 0, 6, 12)
_CODE_SIZE, _MIXTURE_SIZE = 48, 32
_TRAJECTORIES_PER_SECOND = 500


def labelled_recordings(dataset: Dataset) -> list[Example]:
    """Each whole recording that has a label to train on."""
    trained = {e.clip.video_id: e for e in dataset.examples if e.labels and e.split != "test"}
    return [Example(Clip(id), e.name, path=e.path) for id, e in sorted(trained.items())]


def unlabelled_stretches(dataset: Dataset) -> list[Example]:
    """From as many recordings as possible. Most stay the same as the labels change."""
    labelled = {example.clip.video_id for example in labelled_recordings(dataset)}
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
    snippets: Arrays,
    encoder: ServedEncoder,
    head: ServedHead,
    order: np.ndarray,
    teacher_logits: np.ndarray | None,
) -> Targets:
    """The likeliest path through a stretch. What the model finds unfamiliar gets no label."""
    count = len(snippets["histograms"])
    by_moment = (
        snippets[name].repeat(MOMENT_SNIPPETS, 0)[:count] for name in ("look", "appearance")
    )
    inputs = (torch.tensor(each).float() for each in (snippets["histograms"], *by_moment))
    scores, _, familiarity = head.eval()(*encoder.eval()(*inputs))
    logits = torch.cat([scores, 1 - scores.sum(dim=1, keepdim=True)], dim=1).clamp(min=1e-6).log()
    if teacher_logits is not None:
        logits = logits.lerp(torch.tensor(teacher_logits), _TEACHER_SHARE)
    chances = logits.softmax(dim=1).numpy()
    path, _ = viterbi(np.log(chances + 1e-12)[:, None], order, None)
    truth = (path == np.arange(chances.shape[1])) & (familiarity.numpy() >= 0)[:, None]
    return Targets(truth, (_WEIGHT * (chances * truth).sum(axis=1)).astype(np.float32))


def teacher_votes(
    features: Features,
    teacher: Trajectories,
    labelled: dict[Clip, Targets],
    stretches: Sequence[Clip],
    random: np.random.Generator,
) -> dict[Clip, np.ndarray]:
    """Each stretch's logits (snippets, classes + 1), from a regression on the real trajectories."""
    rows = sample_trajectories(features, stretches, teacher, random)
    book = fit_projection(rows, _CODE_SIZE)
    book |= fit_mixture(project(rows, book["mean"], book["components"]), _MIXTURE_SIZE, seed=0)
    known = np.concatenate([_described(features, clip, teacher, book) for clip in labelled])
    truth = np.concatenate([each.truth for each in labelled.values()]).astype(np.float32)
    weights = np.concatenate([each.weights for each in labelled.values()])
    counted = weights > 0
    linear, _ = fit_ridge(
        {"motion": Standardised(known[counted])},
        {"motion": 1},
        truth[counted],
        weights[counted],
        np.full(counted.sum(), NEVER_HELD_OUT),
    )
    # Without the bias, it favours no class where the trajectories say nothing.
    slopes = _SLOPE * linear.weights["motion"]
    return {clip: _described(features, clip, teacher, book) @ slopes for clip in stretches}


def _described(features: Features, clip: Clip, teacher: Trajectories, book: Arrays) -> np.ndarray:
    """A row for each snippet. The clip's mean is taken away, as that is its scene and its actor."""
    ticks = features.ticks(clip)
    most = _TRAJECTORIES_PER_SECOND * len(ticks) // TICKS_PER_SECOND + 1
    seen = features.observations(clip, teacher, row_limit=most)
    codes = project(seen["descriptor"], book["mean"], book["components"])
    middles = (seen["tick"] - teacher.history // 2 - ticks.start) // SNIPPET_TICKS
    snippets, vectors = np.arange(len(ticks[::SNIPPET_TICKS])), []
    mixture = book["priors"], book["means"], book["deviations"]
    for snippet in snippets:
        near = np.abs(middles - snippet) <= _REACH
        vectors.append(fisher_vectors(codes[near], *mixture, seen["weight"][near])[0])
    roots = normalised(np.sign(vectors) * np.sqrt(np.abs(vectors))).astype(np.float32)
    around = np.add.outer(snippets, _OFFSETS).clip(0, snippets[-1])
    return (roots - roots.mean(axis=0))[around].reshape(len(snippets), -1)
