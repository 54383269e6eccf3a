"""Scores an exported model on stored clips."""

from collections.abc import Sequence

import numpy as np

from kinesight.clips import Example
from kinesight.features import Features
from kinesight.predictor import Predictor
from kinesight_trainer.material import for_each


def stored_scores(
    predictor: Predictor,
    features: Features,
    examples: Sequence[Example],
    *,
    exact: bool,
    threads: int,
) -> np.ndarray:
    """(clips, classes), through the same graphs that `predict` runs."""
    outputs = for_each(
        lambda clip: predictor.stored_outputs(features, clip, exact=exact),
        [example.clip for example in examples],
        threads,
    )
    return np.array([each["scores"] for each in outputs])
