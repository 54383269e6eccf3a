"""Which frozen network sees a clip's frames, and how many of them."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from kinesight.specs.base import Checkpoint, Spec

# These give one vector for a whole clip. The others keep a vector for each frame.
VIDEO_NETWORKS = ("transformers", "torchvision")
# These follow things from frame to frame.
_MOVING = (*VIDEO_NETWORKS, "vjepa2")
DETR_CHECKPOINT = Checkpoint(
    repository="facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
)


class PersonCrop(BaseModel):
    """A Hugging Face detector finds the person in each picture, and the network sees that part."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: Checkpoint = DETR_CHECKPOINT
    size_wh: tuple[PositiveInt, PositiveInt] = (224, 224)


class BackboneSpec(Spec):
    """For torchvision, `weights` names the architecture and its weights: r3d_18, KINETICS400_V1."""

    name: Literal["xclip", "timm", "transformers", "torchvision", "vjepa2"]
    # Version 3 frames the action and brightens dark clips. The network is that of version 2.
    version: int = 3
    weights: Checkpoint
    frames: int = Field(ge=1, le=64)
    size_wh: tuple[PositiveInt, PositiveInt] = (224, 224)
    # Whether each frame is cropped round what moves, or to its middle.
    view: Literal["motion", "centre"] = "motion"
    person: PersonCrop | None = Field(default=None, exclude_if=lambda crop: crop is None)
    # Whether each frame is encoded alone, which lets a prediction stop when it is sure.
    separately: bool = Field(default=False, exclude_if=lambda separately: not separately)

    @property
    def network_wh(self) -> tuple[int, int]:
        return self.person.size_wh if self.person else self.size_wh

    @property
    def unframed(self) -> Self:
        """As release 0.1.0 had it. It also serves those who choose the pictures themselves."""
        return self.model_copy(update={"version": 2})

    @property
    def network(self) -> Self:
        """What is exported and run."""
        return self.unframed.model_copy(update={"frames": 1} if self.separately else {})

    @model_validator(mode="before")
    @classmethod
    def _steady_view(cls, values: Any) -> Any:
        is_video = isinstance(values, dict) and values.get("name") in _MOVING
        return {"view": "centre"} | values if is_video else values

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.name in _MOVING and self.view == "motion":
            raise ValueError('a video network needs view = "centre", as "motion" jumps about')
        if self.separately and self.name not in ("xclip", "timm"):
            raise ValueError("only an xclip or timm backbone can encode frames separately")
        width, height = self.network_wh
        if self.name == "vjepa2" and (width != height or width % 16 or self.frames % 2):
            raise ValueError(
                "V-JEPA 2 takes an even number of square pictures, whose side is a multiple of 16"
            )
        if self.name == "xclip" and self.network_wh not in ((224, 224), (336, 336)):
            raise ValueError("X-CLIP takes pictures of 224 by 224, or its largest model 336 by 336")
        return self


class FusedBackbone(BackboneSpec):
    """A further backbone, whose classifier's scores are averaged with the network's."""

    input: Literal["rgb", "flow"] = "rgb"

    @model_validator(mode="after")
    def _can_see_people(self) -> Self:
        if self.person and self.input == "flow":
            raise ValueError("a detector cannot find a person in flow")
        if self.separately:
            raise ValueError("only the main backbone can encode frames separately")
        return self


class FeatureFiles(BackboneSpec):
    """No network: `folder` has an .npy of shape (time, `width`) for each video."""

    name: Literal["files"] = "files"  # type: ignore[assignment]
    weights: Checkpoint = Checkpoint(repository="", revision="")
    frames: int = Field(default=8, ge=1, le=64)
    person: None = None
    folder: Path
    width: PositiveInt
    # Of the files' names, sizes and dates, so that changed files are read again.
    digest: str

    @model_validator(mode="before")
    @classmethod
    def _pin(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "folder" not in values or "digest" in values:
            return values
        folder = Path(str(values["folder"])).expanduser().absolute()
        files = {file: file.stat() for file in sorted(folder.rglob("*.npy"))}
        if not files:
            raise ValueError(f"{folder} is not a folder with .npy files")
        listing = [(file, facts.st_size, facts.st_mtime_ns) for file, facts in files.items()]
        digest = hashlib.sha256(ascii(listing).encode()).hexdigest()
        return values | {"folder": folder, "digest": digest}


XCLIP = BackboneSpec(
    name="xclip",
    weights=Checkpoint(
        repository="microsoft/xclip-base-patch32",
        revision="a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    ),
    frames=5,
)
XCLIP_ONE_FRAME = XCLIP.model_copy(update={"frames": 1})
XCLIP_GLANCES = XCLIP.model_copy(update={"frames": 8, "separately": True})
RESNET18 = BackboneSpec(
    name="timm",
    weights=Checkpoint(
        repository="timm/resnet18.a1_in1k", revision="491b427b45c94c7fb0e78b5474cc919aff584bbf"
    ),
    frames=3,
    size_wh=(160, 160),
)
