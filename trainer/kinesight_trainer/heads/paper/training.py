"""Trains the paper's network. Validation clips choose the weights, and are never learned from."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from kinesight_trainer.heads.classifier import calibration
from kinesight_trainer.heads.interface import HALLUCINATED, Fitted, TrainingData
from kinesight_trainer.heads.paper import stream_weights
from kinesight_trainer.heads.paper.model import InputNormaliser, PaperHead, Tensors
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT
from kinesight_trainer.heads.svm import validation_score
from kinesight_trainer.recipe import PaperNetwork

_SVM_CLIPS = 1500
_CLIPS_AT_ONCE = 512
# Calibration expects outputs that span about 1, and logits span about this much.
_LOGIT_SPAN = 8


def fit_paper_network(
    data: TrainingData,
    choices: PaperNetwork,
    *,
    alpha: float = 1.0,
    seed: int = 0,
    exact: bool = False,
) -> Fitted:
    """`data.vectors` are the sketched targets. At `alpha` 0 there is only HAF."""
    torch.manual_seed(seed)
    targets = list(data.vectors)
    groups = stream_weights.grouped(targets if alpha and not exact else [], choices.groups)
    hallucinated = [stream for members in groups.values() for stream in members]
    normaliser = InputNormaliser(data.inputs)
    head = PaperHead(data.labels.task, normaliser, choices, hallucinated, targets if exact else [])
    return _Training(head, data, choices, groups, alpha).run()


class _Training:
    def __init__(
        self,
        head: PaperHead,
        data: TrainingData,
        choices: PaperNetwork,
        groups: stream_weights.Groups,
        alpha: float,
    ) -> None:
        self._head, self._choices, self._groups, self._alpha = head, choices, groups, alpha
        self._labels = labels = data.labels
        self._normalised = _normalised(head.normaliser, data)
        self._targets = {name: torch.from_numpy(rows) for name, rows in data.vectors.items()}
        count, self._labelled = len(data.inputs["frames"]), len(labels.truth)
        self._held = torch.tensor(np.flatnonzero(labels.folds != NEVER_HELD_OUT))
        # Unlabelled clips teach the streams alone.
        learning = torch.arange(count if groups else self._labelled)
        self._learning = learning[~torch.isin(learning, self._held)]
        self._svm_rows = torch.randperm(self._labelled)[:_SVM_CLIPS]
        self._svm_score = partial(validation_score, labels=labels.rows(self._svm_rows.numpy()))
        self._accuracy: dict[str, float] = {}
        if choices.pooling == "weighted" and labels.validating.any():
            some = {name: self._targets[name][self._svm_rows].numpy() for name in head.names[:-1]}
            self._accuracy = stream_weights.accuracies(some, groups, self._svm_score)

    def run(self) -> Fitted:
        head, choices, labels = self._head, self._choices, self._labels
        optimiser = torch.optim.Adam(head.parameters(), choices.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, choices.halving_epochs, 0.5)
        search, validating = stream_weights.GoldenSearch(), labels.validating
        curves: dict[str, list[float]] = defaultdict(list)
        for epoch in range(choices.epochs):
            if self._accuracy and epoch >= choices.equal_epochs and not search.is_settled:
                search.step(partial(self._beta_score, self._streams(self._svm_rows)), epoch + 1)
            head.shares = self._shares(search.beta)
            for name, loss in self._epoch(optimiser).items():
                curves[name].append(loss)
            schedule.step()
            curves["validation"].append(labels.mean_loss(self._held_out(), validating).item())

        head.requires_grad_(False)
        slope, shift = calibration(self._held_out().numpy() / _LOGIT_SPAN + 0.5, labels)
        head.slope, head.shift = slope / _LOGIT_SPAN, torch.tensor(slope / 2 + shift).float()
        details: dict[str, Any] = {
            "validation_loss": curves.pop("validation") if validating.any() else [],
            "training_loss": {name: curves[name] for name in ("labels", "streams") if curves[name]},
            "hallucination": self._similarity(),
        }
        if not head.takes_maximum:
            details["weights"] = dict(zip(head.names, head.shares.tolist(), strict=True))
        if self._accuracy:
            details |= {
                "stream_accuracy": self._accuracy,
                "beta": search.beta,
                "beta_search": search.steps,
            }
        return Fitted(head, self._held_out().numpy(), details)

    def _epoch(self, optimiser: torch.optim.Optimizer) -> dict[str, float]:
        self._head.train()
        # The last epoch's statistics are served: a running mean would lag behind on few clips.
        self._head.norm.reset_running_stats()
        order = self._learning[torch.randperm(len(self._learning))]
        batches = order.tensor_split(max(1, round(len(order) / self._choices.batch_clips)))
        means: dict[str, float] = defaultdict(float)
        for rows in batches:
            losses = self._losses(rows)
            optimiser.zero_grad()
            (losses["labels"] + self._alpha * losses.get("streams", 0)).backward()
            optimiser.step()
            for name, loss in losses.items():
                means[name] += loss.item() / len(batches)
        self._head.eval()
        return means

    def _losses(self, rows: Tensor) -> Tensors:
        head, targets = self._head, self._targets_of(rows)
        streams = head.streams({name: each[rows] for name, each in self._normalised.items()})
        labelled = rows < self._labelled
        truth = torch.tensor(self._labels.truth[rows[labelled].numpy()]).float()
        errors = head.task.losses(head.logits(streams, targets)[labelled], truth)
        losses = {"labels": errors.sum() / max(1, len(errors))}
        if self._groups:
            wanted = torch.stack([targets[name] for name in head.names[:-1]], dim=1)
            saw_anything = wanted.any(dim=2)
            errors = (streams[:, :-1] - wanted).square().sum(dim=2) * saw_anything
            losses["streams"] = (errors.sum(dim=0) / saw_anything.sum(dim=0).clamp(min=1)).mean()
        return losses

    def _targets_of(self, rows: Tensor) -> Tensors:
        return {name: each[rows].float() for name, each in self._targets.items()}

    def _shares(self, beta: float) -> Tensor:
        return torch.tensor([*stream_weights.shares(self._groups, self._accuracy, beta).values()])

    def _beta_score(self, streams: Tensor, beta: float) -> float:
        return self._svm_score(self._head.pooled(streams, self._shares(beta)).numpy())

    @torch.no_grad()
    def _streams(self, rows: Tensor) -> Tensor:
        batches = (
            {k: v[part] for k, v in self._normalised.items()} for part in rows.split(_CLIPS_AT_ONCE)
        )
        return torch.cat([self._head.streams(batch) for batch in batches])

    @torch.no_grad()
    def _held_out(self) -> Tensor:
        logits, held = torch.zeros(self._labels.truth.shape), self._held
        if len(held):
            logits[held] = self._head.logits(self._streams(held), self._targets_of(held))
        return logits

    def _similarity(self) -> dict[str, float]:
        """The mean cosine on validation clips, about the mean target, which any stream learns."""
        if not len(self._held):
            return {}
        streams, targets = self._streams(self._held), self._targets_of(self._held)
        similarity = {}
        for at, name in enumerate(self._head.names[:-1]):
            mean = self._targets[name][self._learning].mean(dim=0, dtype=torch.float32)
            cosines = cosine_similarity(streams[:, at] - mean, targets[name] - mean)
            similarity[HALLUCINATED + name] = cosines.mean().item()
        return similarity


def _normalised(normaliser: InputNormaliser, data: TrainingData) -> Tensors:
    inputs = {k: torch.from_numpy(v) for k, v in data.inputs.items() if k in ("frames", "motion")}
    batches = [
        normaliser(
            {name: each[start : start + _CLIPS_AT_ONCE].float() for name, each in inputs.items()}
        )
        for start in range(0, len(inputs["frames"]), _CLIPS_AT_ONCE)
    ]
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
