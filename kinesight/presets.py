"""What is extracted from each clip. How a model is fitted to it is the trainer's recipe."""

from pydantic import BaseModel, ConfigDict

from kinesight.backbones import XCLIP, XCLIP_GLANCE, BackboneSpec
from kinesight.errors import UsageError
from kinesight.flow import MotionSpec
from kinesight.teachers import ATTENTION, DETR, MOTION_SALIENCY, TRAJECTORIES, Teacher


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: BackboneSpec = XCLIP
    motion: MotionSpec = MotionSpec()
    teachers: tuple[Teacher, ...] = (DETR, ATTENTION, MOTION_SALIENCY, TRAJECTORIES)


PRESETS = {"balanced": Preset(), "fast": Preset(backbone=XCLIP_GLANCE)}
DEFAULT_PRESET = "balanced"


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name!r}: choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
