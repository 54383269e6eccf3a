"""Which frozen network sees a clip's frames, and how many of them."""

from typing import Literal

from pydantic import Field, PositiveInt

from kinesight.specs import Spec, Weights


class BackboneSpec(Spec):
    name: Literal["xclip", "timm"]
    weights: Weights
    frames: int = Field(ge=1, le=64)
    size_wh: tuple[PositiveInt, PositiveInt] = (224, 224)
    # Whether each frame is cropped round what moves, or to its middle.
    view: Literal["motion", "centre"] = "motion"


XCLIP = BackboneSpec(
    name="xclip",
    weights=Weights(
        repository="microsoft/xclip-base-patch32",
        revision="a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    ),
    frames=5,
)
XCLIP_GLANCE = XCLIP.model_copy(update={"frames": 1})
RESNET18 = BackboneSpec(
    name="timm",
    weights=Weights(
        repository="timm/resnet18.a1_in1k", revision="491b427b45c94c7fb0e78b5474cc919aff584bbf"
    ),
    frames=3,
    size_wh=(160, 160),
)
