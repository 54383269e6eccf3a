"""What is extracted from each clip. How a model is fitted to it is the trainer's recipe."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kinesight.errors import UsageError
from kinesight.sampling.flow import MotionSpec
from kinesight.specs.backbones import (
    XCLIP,
    XCLIP_GLANCES,
    XCLIP_ONE_FRAME,
    BackboneSpec,
    FeatureFiles,
    FusedBackbone,
)
from kinesight.specs.descriptor_options import DescriptorOptions
from kinesight.specs.teachers import (
    ATTENTION,
    DETR,
    MOTION_SALIENCY,
    PERSON_ACTIONS,
    PERSON_VIEWS,
    TRAJECTORIES,
    FlowFeatures,
    MotionSaliency,
    Snippets,
    Teacher,
    Trajectories,
)

_TEACHERS = (DETR, ATTENTION, MOTION_SALIENCY, TRAJECTORIES)
_FIRST_TEACHERS = (DETR, PERSON_VIEWS, *_TEACHERS[1:])


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: Annotated[BackboneSpec | FeatureFiles, Field(discriminator="name")] = XCLIP_GLANCES
    fused: tuple[FusedBackbone, ...] = ()
    motion: MotionSpec = MotionSpec()
    teachers: tuple[Teacher, ...] = _TEACHERS
    descriptors: DescriptorOptions = DescriptorOptions(steady=True)
    # For temporal models: features are stored by time alone, and not for each clip.
    by_time: bool = Field(default=False, exclude_if=lambda by_time: not by_time)

    @model_validator(mode="after")
    def _samples_one_way(self) -> Self:
        versions = {spec.version for spec in (self.backbone, self.motion, *self.fused)}
        if len(versions) > 1 and not self.by_time:
            raise ValueError("the backbones and the motion need the same version")
        return self

    @property
    def is_framed(self) -> bool:
        """Whether clips are cropped round their action, and brightened if they are dark."""
        return self.motion.version > 2

    @property
    def unframed(self) -> "Preset":
        """With the sampling of release 0.1.0, which shows a model each frame as it is."""
        fused = tuple(spec.unframed for spec in self.fused)
        return self.model_copy(
            update={
                "backbone": self.backbone.unframed,
                "motion": MotionSpec(version=2),
                "fused": fused,
            }
        )

    @property
    def as_first_released(self) -> "Preset":
        """What a store of release 0.1.0 has in its place."""
        backbone = XCLIP if self.backbone == XCLIP_GLANCES else self.backbone
        teachers = _FIRST_TEACHERS if self.teachers == _TEACHERS else self.teachers
        return self.model_copy(update={"backbone": backbone, "teachers": teachers}).unframed

    @property
    def snippets(self) -> Snippets | None:
        """None unless the backbone can look at one whole picture at a time."""
        if self.backbone.name not in ("xclip", "timm") or self.backbone.person:
            return None
        one_picture = {"frames": 1, "separately": False}
        return Snippets(backbone=self.backbone.unframed.model_copy(update=one_picture))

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
    "fast": Preset(backbone=XCLIP_ONE_FRAME),
    "paper": Preset(backbone=XCLIP, teachers=_PAPER_TEACHERS, descriptors=DescriptorOptions()),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name!r}: choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
