"""Trains the ensemble: in each member, the encoder and both temporal networks together."""

from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from kinesight_trainer.data.tasks import Task
from kinesight_trainer.optimiser import Optimiser
from kinesight_trainer.temporal.batches import BATCH_SNIPPETS, Batch, Batches
from kinesight_trainer.temporal.footage import Footage
from kinesight_trainer.temporal.network import (
    WIDTH,
    Member,
    ServedEncoder,
    ServedHead,
)
from kinesight_trainer.temporal.teacher import Hallucination, TeacherTargets


@dataclass(frozen=True)
class Schedule:
    members: int
    fewest_updates: int
    most_updates: int


# Two networks that train briefly do better than one that trains twice as long.
USUAL, FIRST_MODEL, WITH_PSEUDO_LABELS = (
    Schedule(2, 100, 440),
    Schedule(1, 100, 100),
    Schedule(2, 150, 440),
)
Ensemble = tuple[ServedEncoder, ServedHead, dict[str, list[float]]]
_EPOCHS = 32
_LABEL_SMOOTHING = 0.05
# A class counts as if its time were raised to this power, which favours the rare ones.
_FREQUENCY_POWER = 0.75
_TEACHER_WEIGHT = 0.3


def fit_ensemble(
    footage: Footage,
    task: Task,
    targets: TeacherTargets | None,
    alpha: float,
    schedule: Schedule,
    random: np.random.Generator,
) -> Ensemble:
    """Also returns one member's learning curves. `alpha` weighs the teacher against the labels."""
    batches = Batches(footage, random)
    members = [Member(len(task.classes) + 1) for _ in range(schedule.members)]
    updates = _EPOCHS * batches.class_weights.sum() / BATCH_SNIPPETS
    updates = int(np.clip(updates, schedule.fewest_updates, schedule.most_updates))
    # Steps this small gain little from threads, and on a busy machine lose a great deal.
    with threadpool_limits(1):
        curves = [_fit(member, batches, task, targets, alpha, updates) for member in members]
    constants = {name: torch.tensor(array) for name, array in footage.constants.items()}
    head = ServedHead(members, len(task.classes), task.name == "multi")
    return ServedEncoder(members, constants), head, curves[0]


def _fit(
    member: Member,
    batches: Batches,
    task: Task,
    targets: TeacherTargets | None,
    alpha: float,
    updates: int,
) -> dict[str, list[float]]:
    plan = [batches.draw() for _ in range(updates)]
    drawn = np.sum([weights @ truth for truth, weights in map(batches.truth, plan)], axis=0)
    wanted = batches.class_weights**_FREQUENCY_POWER
    class_weights = torch.tensor(wanted / wanted.sum() * drawn.sum() / np.maximum(drawn, 1)).float()

    # Naming each snippet alone keeps the encoder from leaning on the order of actions.
    encoder, alone, hallucination = member.encoder, nn.Linear(WIDTH, len(wanted)), Hallucination()
    networks = nn.ModuleList([member, alone, hallucination])
    optimiser = Optimiser(
        networks, [encoder, member.whole.layers, member.live.layers], updates, 0.05
    )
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
        optimiser.step(loss, losses)
    return optimiser.curves()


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
