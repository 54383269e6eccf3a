"""A map on which clips lie close when they look alike and the model scores them alike."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE

from kinesight.clips import Example
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features
from kinesight_trainer.report.mistakes import Answers
from kinesight_trainer.train import Outcome

_FEWEST_CLIPS, _MOST_CLIPS = 5, 500
# How much looks count beside scores: enough to spread the clips of one class.
_LOOKS_SHARE = 0.4


@dataclass(frozen=True)
class Dot:
    """`x` and `y` run from 0 to 100."""

    example: Example
    x: float
    y: float
    wrong: bool


def clip_map(outcome: Outcome, features: Features) -> dict[str, list[Dot]]:
    """Each first label's dots. Only clips that were scored while held out are placed."""
    sides = [Answers.of(outcome, scored) for scored in (outcome.validation, outcome.test)]
    examples = [example for side in sides for example in side.examples]
    if len(examples) < _FEWEST_CLIPS:
        return {}
    rows = np.random.default_rng(0).permutation(len(examples))[:_MOST_CLIPS]
    scores = np.concatenate([side.scores for side in sides])[rows]
    wrong = np.concatenate([side.wrong for side in sides])
    looks = np.array(
        [features.encoding(examples[r].clip)["frames"].mean(axis=0, dtype=np.float32) for r in rows]
    )
    vectors = np.hstack([np.sqrt(scores), _LOOKS_SHARE * normalised(looks - looks.mean(axis=0))])
    layout = TSNE(perplexity=min(30, len(rows) / 3), max_iter=400, init="random", random_state=0)
    places = layout.fit_transform(vectors)
    places = 100 * (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    dots = defaultdict(list)
    for row, (x, y) in zip(rows, places.tolist(), strict=True):
        dots[examples[row].labels[0]].append(Dot(examples[row], x, y, bool(wrong[row])))
    return dict(sorted(dots.items()))
