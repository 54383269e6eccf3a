"""Open-set recognition: a clip is unknown if it is far from the mean of every class."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight_trainer.heads.blocks import BLOCKS, PROBE_BLOCK
from kinesight_trainer.heads.interface import TrainingData

# For each block, a cosine that is always enough.
_ENOUGH = {PROBE_BLOCK: 0.4, "motion_either_way": 0.3}
_REJECTED_SHARE = 0.01


class Familiarity(nn.Module):
    """From named inputs to (batch,). Below 0, the clip is unknown."""

    def __init__(self, data: TrainingData) -> None:
        super().__init__()
        self.means, self.thresholds = {}, {}
        truth = torch.tensor(data.labels.truth).float()
        folds = torch.tensor(data.folds[: len(truth)])
        inputs = {name: torch.from_numpy(rows[: len(truth)]) for name, rows in data.inputs.items()}
        for name in _ENOUGH if "motion" in inputs else [PROBE_BLOCK]:
            vectors = normalize(BLOCKS[name].compute(inputs).float())
            sums, cosines = truth.T @ vectors, []
            for fold in folds.unique():
                held = folds == fold
                means = normalize(sums - truth[held].T @ vectors[held])
                cosines.append((vectors[held] @ means.T).amax(dim=1))
            low = float(np.quantile(torch.cat(cosines).numpy(), _REJECTED_SHARE))
            self.means[name], self.thresholds[name] = normalize(sums).T, min(low, _ENOUGH[name])

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        margins = [
            (normalize(BLOCKS[name].compute(inputs)) @ means).amax(dim=1) - self.thresholds[name]
            for name, means in self.means.items()
        ]
        return torch.stack(margins).amin(dim=0)


class WithFamiliarity(nn.Module):
    def __init__(self, head: nn.Module, familiarity: Familiarity) -> None:
        super().__init__()
        self.head, self.familiarity = head, familiarity

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.head(inputs) | {"familiarity": self.familiarity(inputs)}
