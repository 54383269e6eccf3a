"""Late fusion: the mean of several streams' calibrated scores."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kinesight.arrays import Arrays
from kinesight_trainer.evaluation.metrics import headline
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.ridge_network import fit_probe


class LateFusion(nn.Module):
    def __init__(self, main: nn.Module, others: dict[str, nn.Module]) -> None:
        super().__init__()
        self.main, self.others = main, others

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = self.main(inputs)
        scores = [outputs["scores"]]
        for name, head in self.others.items():
            frames = inputs[name] if inputs[name].dim() == 3 else inputs[name][:, None]
            scores.append(head({"frames": frames})["scores"])
        return outputs | {"scores": torch.stack(scores).mean(dim=0)}


def fused(main: Fitted, streams: Arrays, data: TrainingData) -> Fitted:
    """Each stream, (clips, width) or (clips, frames, width), gets a linear classifier."""
    if not streams:
        return main
    others = {
        name: fit_probe(
            replace(data, inputs={"frames": rows.reshape(len(rows), -1, rows.shape[-1])})
        )
        for name, rows in streams.items()
    }
    task, truth, validating = (
        data.labels.task,
        data.labels.truth,
        data.labels.validating,
    )
    scores = {
        name: task.probabilities(torch.tensor(each.held_out)).numpy()
        for name, each in ({"network": main} | others).items()
    }
    mean = np.mean([*scores.values()], axis=0)
    quality = {
        name: headline(task, each[validating], truth[validating])
        for name, each in (scores | {"all": mean}).items()
    }
    head = LateFusion(main.head, {name: each.head for name, each in others.items()})
    return Fitted(head, task.logits(torch.tensor(mean)).numpy(), main.details | {"fusion": quality})
