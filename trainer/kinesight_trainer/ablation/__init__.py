"""The papers' tables, on any labelled clips."""

from kinesight_trainer.ablation.display import as_text, draw
from kinesight_trainer.ablation.tables import Ablation, run_ablation

__all__ = ["Ablation", "as_text", "draw", "run_ablation"]
