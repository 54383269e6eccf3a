"""The three models of a run, from the network that the recipe names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from kinesight.arrays import Arrays
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.fusion import fused
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.paper.training import fit_paper_network
from kinesight_trainer.heads.pyramid import fit_pyramid
from kinesight_trainer.heads.ridge_network import fit_networks, fit_probe
from kinesight_trainer.recipe import PaperNetwork, PyramidNetwork, Recipe, RidgeNetwork


@dataclass(frozen=True)
class Models:
    """`by_name` has `probe`, `rgb_only` and, if there are teachers, `exact`."""

    by_name: dict[str, Fitted]
    fell_back_to_probe: bool
    details: dict[str, dict | None]


@dataclass(frozen=True)
class _Heads:
    """`late_fused` are the teachers' vectors that get classifiers of their own in exact mode."""

    rgb_only: Fitted
    exact: Fitted | None
    late_fused: Arrays = field(default_factory=dict)
    # Whoever names a network other than the default wants that one, even where it does badly.
    may_fall_back: bool = False


def _fit_ridge(data: TrainingData, network: RidgeNetwork, recipe: Recipe) -> _Heads:
    return _Heads(*fit_networks(data, recipe.alpha), may_fall_back=True)


def _fit_paper(data: TrainingData, network: PaperNetwork, recipe: Recipe) -> _Heads:
    fit = partial(fit_paper_network, data, network, seed=recipe.seed)
    return _Heads(fit(alpha=recipe.alpha), fit(exact=True) if data.vectors else None)


def _fit_pyramid(data: TrainingData, network: PyramidNetwork, recipe: Recipe) -> _Heads:
    pyramid = fit_pyramid(data, network)
    return _Heads(pyramid, pyramid if data.vectors else None, data.vectors)


_NETWORKS: dict[str, Callable[[TrainingData, Any, Recipe], _Heads]] = {
    "ridge": _fit_ridge,
    "paper": _fit_paper,
    "pyramid": _fit_pyramid,
}


def fit_models(data: TrainingData, recipe: Recipe) -> Models:
    probe, heads = fit_probe(data), _NETWORKS[recipe.network.name](data, recipe.network, recipe)
    rgb_only, exact = heads.rgb_only, heads.exact
    falls_back = heads.may_fall_back and _is_worse(rgb_only, probe, data.labels)
    others = {name: data.inputs[name] for name in recipe.preset.fused_inputs}
    served = fused(probe if falls_back else rgb_only, others, data)
    by_name = {"probe": probe, "rgb_only": served}
    if exact:
        by_name["exact"] = exact = fused(exact, others | heads.late_fused, data)
    details = {
        "rgb_only": served.details | rgb_only.details,
        "exact": exact.details if exact else None,
    }
    return Models(by_name, falls_back, details)


def _is_worse(model: Fitted, probe: Fitted, labels: Labels) -> bool:
    """Whether its loss is higher by over two standard errors. Smaller gaps are often chance."""
    truth = torch.tensor(labels.truth).float()
    own, probes = (labels.task.losses(torch.tensor(m.held_out), truth) for m in (model, probe))
    gaps = ((own - probes).numpy() * labels.task.clip_weights(labels.truth))[labels.validating]
    return len(gaps) > 1 and bool(gaps.mean() > 2 * gaps.std(ddof=1) / len(gaps) ** 0.5)
