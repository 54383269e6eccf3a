"""Trains the ensemble: in each member, the encoder and both temporal networks together."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.temporal.batches import BATCH_SNIPPETS, Batch, Batches
from kinesight_trainer.temporal.footage import Footage
from kinesight_trainer.temporal.muon import Muon
from kinesight_trainer.temporal.network import (
    WIDTH,
    Member,
    ServedEncoder,
    ServedHead,
)
from kinesight_trainer.temporal.teacher import Hallucination, TeacherTargets

# Two networks that train briefly do better than one that trains twice as long.
_MEMBERS, _EPOCHS = 2, 32
_FEWEST_UPDATES, _MOST_UPDATES = 100, 440
_CURVE_POINTS = 20
_LABEL_SMOOTHING = 0.05
# A class counts as if its time were raised to this power, which favours the rare ones.
_FREQUENCY_POWER = 0.75
_TEACHER_WEIGHT = 0.3


def fit_ensemble(
    footage: Footage,
    task: Task,
    targets: TeacherTargets | None,
    alpha: float,
    random: np.random.Generator,
) -> tuple[ServedEncoder, ServedHead, dict[str, list[float]]]:
    """Also returns one member's learning curves. `alpha` weighs the teacher against the labels."""
    batches = Batches(footage, random)
    members = [Member(len(task.classes) + 1) for _ in range(_MEMBERS)]
    # Steps this small gain little from threads, and on a busy machine lose a great deal.
    with threadpool_limits(1):
        curves = [_fit(member, batches, task, targets, alpha) for member in members]
    constants = {name: torch.tensor(array) for name, array in footage.constants.items()}
    head = ServedHead(members, len(task.classes), task.name == "multi")
    return ServedEncoder(members, constants), head, curves[0]


def _fit(
    member: Member, batches: Batches, task: Task, targets: TeacherTargets | None, alpha: float
) -> dict[str, list[float]]:
    updates = _EPOCHS * batches.class_weights.sum() / BATCH_SNIPPETS
    updates = int(np.clip(updates, _FEWEST_UPDATES, _MOST_UPDATES)) // _CURVE_POINTS * _CURVE_POINTS
    plan = [batches.draw() for _ in range(updates)]
    drawn = np.sum([weights @ truth for truth, weights in map(batches.truth, plan)], axis=0)
    wanted = batches.class_weights**_FREQUENCY_POWER
    class_weights = torch.tensor(wanted / wanted.sum() * drawn.sum() / np.maximum(drawn, 1)).float()

    # Naming each snippet alone keeps the encoder from leaning on the order of actions.
    encoder, alone, hallucination = member.encoder, nn.Linear(WIDTH, len(wanted)), Hallucination()
    networks = nn.ModuleList([member, alone, hallucination])
    optimisers = _optimisers(networks, [encoder, member.whole.layers, member.live.layers])
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda done: _rate_share(done / updates))
        for each in optimisers
    ]
    history: dict[str, list[float]] = {}
    for batch in map(batches.load, plan):
        motion = encoder.motion(batch.patches)
        embeddings = encoder(motion, batch.appearance, batch.pieces, batch.is_in_place)
        logits = {
            "labels": member.whole(embeddings, batch.pieces),
            "labels, live": member.live(embeddings, batch.pieces),
            "labels, one snippet": alone(embeddings.relu()),
        }
        losses = {n: _label_loss(each, batch, class_weights, task) for n, each in logits.items()}
        loss = losses["labels"] + losses["labels, live"] + losses["labels, one snippet"] / 2
        if targets:
            histograms, seen = targets.draw()
            losses |= hallucination(encoder.motion(batches.standardised(histograms)), seen)
            loss = loss + alpha * _TEACHER_WEIGHT * (losses["descriptors"] + losses["places"])
        networks.zero_grad()
        loss.backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        for name, value in losses.items():
            history.setdefault(name, []).append(value.item())
    return {
        name: np.reshape(values, (_CURVE_POINTS, -1)).mean(axis=1).tolist()
        for name, values in history.items()
    }


def _optimisers(networks: nn.Module, inner: list[nn.Module]) -> list[torch.optim.Optimizer]:
    """Muon takes the inner layers' matrices, and AdamW all the rest."""
    hidden = [weights for part in inner for weights in part.parameters() if weights.ndim > 1]
    rest = [each for each in networks.parameters() if not any(each is taken for taken in hidden)]
    return [Muon(hidden, 0.02, 0.05), torch.optim.AdamW(rest, 4e-3, weight_decay=0.05, fused=True)]


def _rate_share(progress: float) -> float:
    """The learning rate rises for a tenth of the time, and then falls to nothing."""
    return min(0.04 + progress / 0.1, (1 - progress) / 0.9)


def _label_loss(logits: Tensor, batch: Batch, class_weights: Tensor, task: Task) -> Tensor:
    weights = batch.weights * (batch.truth * class_weights).amax(dim=1)
    if task.name == "multi":
        losses = binary_cross_entropy_with_logits(logits, batch.truth, reduction="none").sum(dim=1)
    else:
        shares = batch.truth / batch.truth.sum(dim=1, keepdim=True).clamp(min=1)
        soft = shares * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING * (class_weights > 0) / len(
            shares.T
        )
        losses = -(soft * logits.log_softmax(dim=1)).sum(dim=1)
    return losses @ weights / batch.weights.sum().clamp(min=1e-9)
