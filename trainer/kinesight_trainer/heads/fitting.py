"""The three models of a run, from the network that the recipe names."""

from dataclasses import dataclass

import torch

from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.fusion import fused
from kinesight_trainer.heads.paper.training import fit_paper_network
from kinesight_trainer.heads.pyramid import fit_pyramid
from kinesight_trainer.heads.ridge_network import Fitted, TrainingData, fit_networks, fit_probe
from kinesight_trainer.recipe import PaperNetwork, PyramidNetwork, Recipe


@dataclass(frozen=True)
class Models:
    """`by_name` has `probe`, `rgb_only` and, if there are teachers, `exact`."""

    by_name: dict[str, Fitted]
    fell_back_to_probe: bool
    details: dict[str, dict | None]


def fit_models(data: TrainingData, recipe: Recipe) -> Models:
    network, probe, falls_back = recipe.network, fit_probe(data), False
    others = {name: data.inputs[name] for name in recipe.preset.fused_inputs}
    others_when_exact, exact = others, None
    if isinstance(network, PyramidNetwork):
        rgb_only = fit_pyramid(data, network)
        if data.vectors:
            exact, others_when_exact = rgb_only, others | data.vectors
    elif isinstance(network, PaperNetwork):
        rgb_only = fit_paper_network(data, network, alpha=recipe.alpha, seed=recipe.seed)
        if data.vectors:
            exact = fit_paper_network(data, network, seed=recipe.seed, exact=True)
    else:
        rgb_only, exact = fit_networks(data, recipe.alpha)
        # Whoever names another network wants that one, even where it does badly.
        falls_back = _is_worse(rgb_only, probe, data.labels)
    served = fused(probe if falls_back else rgb_only, others, data)
    by_name = {"probe": probe, "rgb_only": served}
    if exact:
        by_name["exact"] = exact = fused(exact, others_when_exact, data)
    details = {
        "rgb_only": served.details | rgb_only.details,
        "exact": exact.details if exact else None,
    }
    return Models(by_name, falls_back, details)


def _is_worse(model: Fitted, probe: Fitted, labels: Labels) -> bool:
    """By over two standard errors: on a few dozen clips, smaller gaps come and go by chance."""
    truth = torch.tensor(labels.truth).float()
    own, probes = (labels.task.losses(torch.tensor(m.held_out), truth) for m in (model, probe))
    gaps = ((own - probes).numpy() * labels.task.clip_weights(labels.truth))[labels.validating]
    return len(gaps) > 1 and bool(gaps.mean() > 2 * gaps.std(ddof=1) / len(gaps) ** 0.5)
