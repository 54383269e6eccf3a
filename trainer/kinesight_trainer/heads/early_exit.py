"""How far ahead the best class must be for a model to stop looking at further frames."""

import numpy as np
import torch
from torch import nn

from kinesight.arrays import Arrays
from kinesight.inference import glances

_MOST_CLIPS = 256
# A lead is sure if it is this share of what the further frames usually change it by. Most of that
# change lengthens it. From three frames on it is mostly noise, so only near ties go further.
_SURE_SHARES, _LATER_SHARE = {1: 0.65, 2: 0.65}, 0.15


@torch.no_grad()
def sure_leads(head: nn.Module, inputs: Arrays, by_frame: set[str]) -> dict[int, float]:
    """For each number of frames, the logarithm of a ratio of the two best scores.

    No label is used. Where actions show only in some frames, or in their order, the leads are long.
    """
    rows = np.random.default_rng(0).permutation(len(inputs["frames"]))[:_MOST_CLIPS]
    batch = {name: torch.tensor(array[rows]).float() for name, array in inputs.items()}
    frames = batch["frames"].shape[1]

    def logits(count: int) -> torch.Tensor:
        shown = np.array(glances.order(frames))[glances.turns(frames, count)]
        scores = head(batch | {name: batch[name][:, shown] for name in by_frame})["scores"]
        return (scores + 1e-30).log()

    final, leads = logits(frames), {}
    for count in (count for count in glances.STAGES if count < frames):
        early, classes = logits(count).topk(2)
        changes = (final.gather(1, classes) - early).diff()
        share = _SURE_SHARES.get(count, _LATER_SHARE)
        leads[count] = round(share * changes.square().mean().sqrt().item(), 3)
    return leads
