"""report.html."""

import html
import json
from pathlib import Path

from kinesight.features import Features
from kinesight_trainer.train import Outcome


def write_report(path: Path, outcome: Outcome, features: Features, costs: dict[str, float]) -> None:
    shown = json.dumps({"test": outcome.metrics["test"], "seconds": costs}, indent=2)
    path.write_text(f"<!doctype html><pre>{html.escape(shown)}</pre>", encoding="utf-8")
