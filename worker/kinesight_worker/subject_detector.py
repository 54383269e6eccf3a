"""The detector that goes into each model folder, so that a plain install can find subjects."""

from pathlib import Path

from kinesight.settings import Settings
from kinesight.specs.teachers import DETR
from kinesight_worker.networks.network import exported
from kinesight_worker.teachers.detector import DetectorTeacher


def detector_file(settings: Settings) -> Path:
    return exported(DETR.key, DetectorTeacher(DETR, settings).blueprint, settings)
