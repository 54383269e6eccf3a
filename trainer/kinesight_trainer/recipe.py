"""A recipe says what to extract and how to fit a model to it."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kinesight.clips import Method, TaskName
from kinesight.presets import Preset
from kinesight.specs.backbones import VIDEO_NETWORKS, BackboneSpec, FeatureFiles

# Where the paper's network, with this teacher or with any, is not what the paper did.
_DEPARTURES = (
    ("detector", "Objects come from one detector on sampled frames, not from three Faster R-CNNs."),
    ("person_actions", "People's actions are X-CLIP's guesses, not an AVA detector's."),
    ("attention", "Spatial saliency is DINOv2's attention, not MNL."),
    ("motion_saliency", "Temporal saliency is the speed of the flow, not ACLNet."),
    ("trajectories", "Trajectories are a sample, from flow at 15 frames a second."),
    ("off", "OFF is an image network on pictures of flow, not I3D's flow stream."),
    (None, "A motion pathway is trained first, and the streams share a temporal convolution."),
    (None, "SDF's moments are centred, and exact mode takes IDT and OFF beside ODF and SDF."),
)


class _Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class NetworkSpec(_Choices):
    """What the rest of the trainer needs to know of a network. `heads.fitting` fits it."""

    uses_pathway: ClassVar[bool] = True
    # True for a network that is too slow to fit to each fold in turn.
    needs_validation_set: ClassVar[bool] = False

    @property
    def target_size(self) -> int | None:
        """Set where the teachers' vectors are the paper's sketched targets."""
        return None

    def check_backbone(self, backbone: BackboneSpec) -> None:
        """Raises a ValueError for a backbone that it cannot work with."""

    def notes(self, preset: Preset) -> list[str]:
        """What to tell the user before training."""
        return []


class RidgeNetwork(NetworkSpec):
    """Streams and classifier in closed form. It tunes itself, and so has no settings."""

    name: Literal["ridge"] = "ridge"


class PaperNetwork(NetworkSpec):
    """Wang and Koniusz's streams, pooling and PredNet."""

    needs_validation_set = True
    name: Literal["paper"] = "paper"
    sketch_size: int = Field(default=512, ge=16, le=4096)
    pooling: Literal["weighted", "average", "max"] = "weighted"
    groups: Literal[1, 3] = 3
    epochs: PositiveInt = 50
    # For this many epochs all streams weigh the same.
    equal_epochs: NonNegativeInt = 10
    learning_rate: PositiveFloat = 1e-4
    halving_epochs: PositiveInt = 10
    batch_clips: int = Field(default=32, ge=4)

    @model_validator(mode="after")
    def _has_time_to_search(self) -> Self:
        if self.pooling == "weighted" and self.epochs <= self.equal_epochs:
            raise ValueError(
                f"weighted pooling starts after equal_epochs = {self.equal_epochs}, "
                f"so it needs more than epochs = {self.epochs}"
            )
        return self

    @property
    def target_size(self) -> int:
        return self.sketch_size

    def notes(self, preset: Preset) -> list[str]:
        used = {spec.name for spec in preset.teachers}
        lines = [f"The backbone is {preset.backbone.name}, frozen, not I3D or AssembleNet."]
        lines += [line for teacher, line in _DEPARTURES if teacher in (*used, None)]
        first = "The paper's scores have not been reproduced, and this run departs from it:"
        return [first, *(f"  - {line}" for line in lines)]


class PyramidNetwork(NetworkSpec):
    """SVMs on a temporal pyramid of the backbone's frames."""

    uses_pathway = False
    name: Literal["pyramid"] = "pyramid"
    levels: int = Field(default=3, ge=1, le=6)
    # All nodes with learned weights, those of the last level alone, or one for each frame.
    nodes: Literal["learned", "last_level", "spectrogram"] = "learned"

    def check_backbone(self, backbone: BackboneSpec) -> None:
        if backbone.name in VIDEO_NETWORKS:
            raise ValueError("a pyramid needs a vector for each frame, not a video network")
        leaves = 2 ** (self.levels - 1)
        if self.nodes != "spectrogram" and backbone.frames < leaves:
            raise ValueError(
                f"a pyramid of {self.levels} levels needs {leaves} frames, "
                f"and the backbone has frames = {backbone.frames}"
            )


Network = Annotated[RidgeNetwork | PaperNetwork | PyramidNetwork, Field(discriminator="name")]


class Recipe(_Choices):
    preset: Preset = Preset()
    network: Network = RidgeNetwork()
    # `network` is that of the windows method.
    method: Method = "auto"
    # How much the teachers count beside the labels. At 0 the served model owes them nothing.
    alpha: NonNegativeFloat = 1.0
    seed: int = Field(default=0, ge=0, lt=2**32)
    # By default, what the labels suggest.
    task: TaskName | None = None
    background: str | None = None
    false_alarms_per_hour: NonNegativeFloat | None = None

    @property
    def can_be_temporal(self) -> bool:
        return bool(self.preset.snippets) and not self.preset.fused and self.network.name == "ridge"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        backbone = self.preset.backbone
        if isinstance(backbone, FeatureFiles) and self.false_alarms_per_hour is not None:
            raise ValueError("features from files give no timelines, and so no false-alarm rate")
        if self.method == "temporal" and not self.can_be_temporal:
            raise ValueError(
                "a temporal model needs one X-CLIP or timm backbone that sees whole pictures, "
                "and no other network"
            )
        self.network.check_backbone(backbone)
        return self
