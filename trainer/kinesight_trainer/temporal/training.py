"""Trains the encoder and both temporal networks together."""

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
    Encoder,
    ServedEncoder,
    ServedHead,
    TemporalConvolutions,
)
from kinesight_trainer.temporal.teacher import Hallucination

_EPOCHS = 60
_FEWEST_UPDATES, _MOST_UPDATES = 120, 800
_CURVE_POINTS = 20
_LABEL_SMOOTHING = 0.05
# A class counts as if its time were raised to this power, which favours the rare ones.
_FREQUENCY_POWER = 0.7
_TEACHER_WEIGHT = 0.3


def fit_network(
    footage: Footage,
    task: Task,
    hallucination: Hallucination | None,
    alpha: float,
    random: np.random.Generator,
) -> tuple[ServedEncoder, ServedHead, dict[str, list[float]]]:
    """Also returns the learning curves. `alpha` weighs the teacher against the labels."""
    batches, outputs = Batches(footage, random), len(task.classes) + 1
    updates = _EPOCHS * batches.class_weights.sum() / BATCH_SNIPPETS
    updates = int(np.clip(updates, _FEWEST_UPDATES, _MOST_UPDATES)) // _CURVE_POINTS * _CURVE_POINTS
    plan = [batches.draw() for _ in range(updates)]
    drawn = np.sum([weights @ truth for truth, weights in map(batches.truth, plan)], axis=0)
    wanted = batches.class_weights**_FREQUENCY_POWER
    class_weights = torch.tensor(wanted / wanted.sum() * drawn.sum() / np.maximum(drawn, 1)).float()

    encoder = Encoder().to(memory_format=torch.channels_last)
    whole, live = (TemporalConvolutions(outputs, live=each) for each in (False, True))
    # Naming each snippet alone keeps the encoder from leaning on the order of actions.
    alone = nn.Linear(WIDTH, outputs)
    networks = nn.ModuleList([encoder, whole, live, alone, *filter(None, [hallucination])])
    optimisers = _optimisers(networks, [encoder, whole.layers, live.layers])
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda done: _rate_share(done / updates))
        for each in optimisers
    ]
    history: dict[str, list[float]] = {}
    # Steps this small gain little from threads, and on a busy machine lose a great deal.
    with threadpool_limits(1):
        for batch in map(batches.load, plan):
            embeddings = encoder(encoder.motion(batch.patches), batch.appearance, batch.pieces)
            logits = {
                "labels": whole(embeddings, batch.pieces),
                "labels, live": live(embeddings, batch.pieces),
                "labels, one snippet": alone(embeddings.relu()),
            }
            losses = {
                n: _label_loss(each, batch, class_weights, task) for n, each in logits.items()
            }
            loss = losses["labels"] + losses["labels, live"] + losses["labels, one snippet"] / 2
            if hallucination:
                histograms, targets = hallucination.draw()
                losses |= hallucination(encoder.motion(batches.standardised(histograms)), targets)
                loss = loss + alpha * _TEACHER_WEIGHT * (losses["descriptors"] + losses["places"])
            networks.zero_grad()
            loss.backward()
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                schedule.step()
            for name, value in losses.items():
                history.setdefault(name, []).append(value.item())
    curves = {
        name: np.reshape(values, (_CURVE_POINTS, -1)).mean(axis=1).tolist()
        for name, values in history.items()
    }
    constants = {name: torch.tensor(array) for name, array in footage.constants.items()}
    head = ServedHead(whole, live, len(task.classes), task.name == "multi")
    return ServedEncoder(encoder, constants), head, curves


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
