"""Trains the motion pathway on what the trajectory teacher saw at each place and time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors import project
from kinesight.features import Features
from kinesight.sampling.flow import CELLS_WH
from kinesight.specs.teachers import Trajectories
from kinesight_trainer.data.codebooks import fit_mixture, fit_projection
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.optimiser import Optimiser
from kinesight_trainer.pathway import model as pathway
from kinesight_trainer.pathway.targets import TrajectoryTargets, teacher_losses, trajectory_teacher

_MOST_CLIPS = 1200
_MOST_SLICES_PER_CLIP = 12
_BATCH_SLICES = 8
_EPOCHS = 3
_FEWEST_UPDATES, _MOST_UPDATES = 200, 1200
# A clip has only one label, so a larger weight would soon overfit.
_LABEL_LOSS_WEIGHT = 0.02
_CODEBOOK_ROWS = 30_000


@dataclass(frozen=True)
class _TrainingSlices:
    """One row for each slice of motion."""

    slices: Tensor
    codes: Tensor  # (slices, cells, code): the mean descriptor of the trajectories in each cell
    counts: Tensor  # (slices, cells): how many of the stored trajectories that is
    presence: Tensor  # (slices, cells): from 0 for none to 1 for many
    truth: Tensor  # (slices, classes), empty for an unlabelled clip
    mirror: Callable[[list[Tensor], tuple[int, int]], list[Tensor]] | None


def fit_pathway(
    features: Features,
    clips: Sequence[Clip],
    truth: np.ndarray,
    task: Task,
    alpha: float,
    seed: int,
) -> tuple[pathway.MotionPathway, dict[str, list[float]]]:
    """The pathway and its learning curves. `alpha` weighs the teacher against the labels."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    chosen = random.permutation(len(clips))[:_MOST_CLIPS]
    teacher = trajectory_teacher(features.preset, alpha)
    # Steps this small gain little from threads, and on a busy machine lose a great deal.
    with threadpool_limits(1):
        examples = _gather(features, [clips[i] for i in chosen], truth[chosen], teacher, random)
        coder, curves = _train(examples, task, alpha if teacher else 0)
        return pathway.MotionPathway(coder, _fit_codebook(coder, examples.slices, seed)), curves


def _gather(
    features: Features,
    clips: Sequence[Clip],
    truth: np.ndarray,
    teacher: Trajectories | None,
    random: np.random.Generator,
) -> _TrainingSlices:
    taught = teacher and TrajectoryTargets(features, clips, teacher, pathway.CODE_SIZE, random)
    parts = []
    for clip, labels in zip(clips, truth, strict=True):
        motion = features.motion(clip)
        slices = pathway.slices(
            pathway.histograms(torch.tensor(motion["steps"])), len(motion["steps"])
        )
        kept = random.permutation(len(slices))[:_MOST_SLICES_PER_CLIP]
        half = pathway.SLICE_STEPS // 2
        at = np.s_[:, half : 1 - half : 2]
        middles = motion["ticks"][at].ravel()[kept]
        regions = motion["regions"][at].reshape(-1, 4)[kept] if "regions" in motion else None
        targets = [np.zeros((len(kept), 0))] * 3
        if taught:
            targets = taught.by_cell(clip, middles, CELLS_WH, 1.5, regions)
        columns = (slices[kept].numpy(), *targets, np.tile(labels, (len(kept), 1)))
        parts.append([torch.tensor(column).half() for column in columns])
    inputs, codes, counts, presence, labelled = map(torch.cat, zip(*parts, strict=True))
    mirror = taught.mirrored if taught else None
    return _TrainingSlices(inputs, codes, counts, presence, labelled, mirror)


def _train(
    examples: _TrainingSlices, task: Task, alpha: float
) -> tuple[pathway.LocalCoder, dict[str, list[float]]]:
    coder = pathway.LocalCoder()
    classifier = torch.nn.Linear(2 * pathway.CODE_SIZE, len(task.classes))
    count = len(examples.slices)
    updates = int(np.clip(_EPOCHS * count // _BATCH_SLICES, _FEWEST_UPDATES, _MOST_UPDATES))
    optimiser = Optimiser(
        torch.nn.ModuleList([coder, classifier]), [coder.near, coder.far], updates, 0.01
    )
    for number, batch in enumerate(torch.randint(count, (updates, _BATCH_SLICES))):
        slices, truth = examples.slices[batch].float(), examples.truth[batch].float()
        targets = [
            each[batch].float() for each in (examples.codes, examples.counts, examples.presence)
        ]
        # The teacher's targets can be mirrored, and labels cannot: they may be left and right.
        if examples.mirror and number % 2:
            slices, targets = pathway.mirrored_slices(slices), examples.mirror(targets, CELLS_WH)
            truth = torch.zeros_like(truth)
        slices = slices.contiguous(memory_format=torch.channels_last)
        codes, presence = coder(slices)
        both_signs = torch.cat([codes, -codes], dim=2).relu()
        shares = torch.nn.functional.normalize(presence.sigmoid(), p=1)
        logits = classifier((both_signs * shares[..., None]).sum(dim=1))
        losses = {"labels": (task.losses(logits, truth) * truth.amax(dim=1)).mean()}
        loss = _LABEL_LOSS_WEIGHT * losses["labels"]
        if alpha:
            losses |= teacher_losses(codes, presence, *targets)
            loss = loss + alpha * (losses["descriptors"] + losses["places"])
        optimiser.step(loss, losses)
    return coder.eval().requires_grad_(False), optimiser.curves()


def _fit_codebook(coder: pathway.LocalCoder, slices: Tensor, seed: int) -> Arrays:
    chosen = slices[torch.randperm(len(slices))[:2000]]
    outputs = [coder(batch.float()) for batch in chosen.split(64)]
    codes, presence = (torch.cat(part).flatten(0, 1) for part in zip(*outputs, strict=True))
    drawn = torch.multinomial(presence.sigmoid() + 1e-6, min(_CODEBOOK_ROWS, len(codes)), True)
    rows = codes[drawn].numpy()
    # The mixture is diagonal, so the codes are turned to their principal axes first.
    projection = fit_projection(rows, pathway.CODE_SIZE)
    turned = project(rows, projection["mean"], projection["components"])
    return projection | fit_mixture(turned, pathway.MIXTURE_SIZE, seed)
