"""What is to be predicted: one class, several, or a verb with a noun."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from kinesight.clips import Example, TaskName
from kinesight.errors import DataError


@dataclass(frozen=True)
class Task:
    name: TaskName
    classes: tuple[str, ...]

    @classmethod
    def of(cls, examples: Sequence[Example], name: TaskName | None = None) -> "Task":
        classes = tuple(sorted({label for example in examples for label in example.labels}))
        if len(classes) < 2:
            found = f'only "{classes[0]}"' if classes else "no labels"
            raise DataError(f"Training needs two classes or more, and these clips have {found}.")
        if several := next((example for example in examples if len(example.labels) > 1), None):
            if name not in (None, "multi"):
                raise DataError(
                    f'{several.name} has several labels, so the task cannot be "{name}".'
                )
            return cls("multi", classes)
        if name == "verb_noun" and (odd := [c for c in classes if " " not in c]):
            raise DataError(f'The label "{odd[0]}" is not a verb and a noun with a space between.')
        return cls(name or "single", classes)

    def truth(self, examples: Sequence[Example]) -> np.ndarray:
        """(clips, classes) bool. A label that is no class of the task leaves its row empty."""
        rows = [[label in example.labels for label in self.classes] for example in examples]
        return np.array(rows, bool).reshape(len(examples), len(self.classes))

    @cached_property
    def parts(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """For verbs and for nouns: their names, and which class has which, as (classes, names)."""
        if self.name != "verb_noun":
            return {}
        parts = {}
        for place, part in enumerate(("verb", "noun")):
            words = [label.split(" ", 1)[place] for label in self.classes]
            names = sorted(set(words))
            parts[part] = names, np.equal.outer(words, names).astype(np.float32)
        return parts

    def regression_targets(self, truth: np.ndarray) -> np.ndarray:
        """What a least-squares classifier aims at. An action's is its verb's plus its noun's."""
        if not self.parts:
            return truth.astype(np.float32)
        return np.mean([truth @ has @ has.T for _, has in self.parts.values()], axis=0)

    def clip_weights(self, truth: np.ndarray) -> np.ndarray:
        """(clips,) with a mean of 1, so that a rare class counts nearly as much as a common one."""
        if self.name == "multi":
            return np.ones(len(truth), np.float32)
        weights = (truth @ truth.sum(axis=0)) ** -0.75
        return (weights / weights.mean()).astype(np.float32)

    def losses(self, logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        """(clips,). Label smoothing keeps a few easy clips from making the model overconfident."""
        smoothing = 1 / (len(truth) + 2)
        if self.name == "multi":
            soft = truth * (1 - 2 * smoothing) + smoothing
            return binary_cross_entropy_with_logits(logits, soft, reduction="none").sum(dim=1)
        soft = truth * (1 - smoothing) + smoothing / len(self.classes)
        return -(soft * logits.log_softmax(dim=1)).sum(dim=1)

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid() if self.name == "multi" else logits.softmax(dim=1)

    def logits(self, probabilities: torch.Tensor) -> torch.Tensor:
        return probabilities.logit(1e-7) if self.name == "multi" else (probabilities + 1e-30).log()
