"""Times the three models of a report on one of the user's clips."""

from pathlib import Path

from kinesight.features import Features
from kinesight.settings import Settings
from kinesight_cli.dataset import Dataset


def seconds_per_clip(
    folder: Path, dataset: Dataset, features: Features, settings: Settings
) -> dict[str, float]:
    return {}
