"""What every network is fitted to, and what comes of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import nn

from kinesight.arrays import Arrays
from kinesight.specs.teachers import TeacherSpec
from kinesight_trainer.heads.classifier import Labels

# What the names of hallucinated streams start with.
HALLUCINATED = "hallucinated_"


@dataclass(frozen=True)
class TrainingData:
    """Everything that a network may learn from. Labelled clips come first, and no test clip."""

    inputs: Arrays  # The backbone's outputs and `motion`, a row for each clip
    teachers: dict[str, TeacherSpec]
    vectors: Arrays  # Each teacher's, a row for each clip
    folds: np.ndarray  # Of all clips, for streams
    labels: Labels


@dataclass(frozen=True)
class Fitted:
    """A head, its held-out logits for the labelled clips, and facts for the report."""

    head: nn.Module
    held_out: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)
