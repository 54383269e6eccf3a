"""What is extracted from each clip. How a model is fitted to it is the trainer's recipe."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from kinesight.backbones import XCLIP, XCLIP_GLANCE, BackboneSpec, FeatureFiles, FusedBackbone
from kinesight.descriptor_options import DescriptorOptions
from kinesight.errors import UsageError
from kinesight.flow import MotionSpec
from kinesight.teachers import (
    ATTENTION,
    DETR,
    MOTION_SALIENCY,
    PERSON_ACTIONS,
    PERSON_VIEWS,
    TRAJECTORIES,
    FlowFeatures,
    MotionSaliency,
    Teacher,
    Trajectories,
)


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: Annotated[BackboneSpec | FeatureFiles, Field(discriminator="name")] = XCLIP
    fused: tuple[FusedBackbone, ...] = ()
    motion: MotionSpec = MotionSpec()
    teachers: tuple[Teacher, ...] = (DETR, PERSON_VIEWS, ATTENTION, MOTION_SALIENCY, TRAJECTORIES)
    descriptors: DescriptorOptions = DescriptorOptions(steady=True)

    @property
    def fused_inputs(self) -> dict[str, FusedBackbone]:
        """Each further backbone by the name of its features, and of its graph in a model folder."""
        return {f"fused_{number}": spec for number, spec in enumerate(self.fused, 1)}


_PAPER_TEACHERS = (
    DETR,
    PERSON_ACTIONS,
    ATTENTION,
    MotionSaliency(people=DETR),
    Trajectories(people=DETR),
    FlowFeatures(people=DETR),
)
PRESETS = {
    "balanced": Preset(),
    "fast": Preset(backbone=XCLIP_GLANCE),
    "paper": Preset(teachers=_PAPER_TEACHERS, descriptors=DescriptorOptions()),
}
DEFAULT_PRESET = "balanced"


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name!r}: choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
