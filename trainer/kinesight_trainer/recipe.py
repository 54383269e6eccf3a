"""A recipe says what to extract and how to fit a model to it."""

from typing import Annotated, Literal, Self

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

from kinesight.clips import TaskName
from kinesight.presets import Preset
from kinesight.specs.backbones import VIDEO_NETWORKS, FeatureFiles


class _Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RidgeNetwork(_Choices):
    """Streams and classifier in closed form. It tunes itself, and so has no settings."""

    name: Literal["ridge"] = "ridge"


class PaperNetwork(_Choices):
    """Wang and Koniusz's streams, pooling and PredNet."""

    name: Literal["paper"] = "paper"
    sketch_size: int = Field(default=512, ge=16, le=4096)
    pooling: Literal["weighted", "average", "max"] = "weighted"
    groups: Literal[1, 3] = 3
    epochs: PositiveInt = 50
    # For so long beta is 0.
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


class PyramidNetwork(_Choices):
    """SVMs on a temporal pyramid of the backbone's frames."""

    name: Literal["pyramid"] = "pyramid"
    levels: int = Field(default=3, ge=1, le=6)
    # All nodes with learned weights, those of the last level alone, or one for each frame.
    nodes: Literal["learned", "last_level", "spectrogram"] = "learned"


Network = Annotated[RidgeNetwork | PaperNetwork | PyramidNetwork, Field(discriminator="name")]


class Recipe(_Choices):
    preset: Preset = Preset()
    network: Network = RidgeNetwork()
    # How much the teachers count beside the labels. At 0 the served model owes them nothing.
    alpha: NonNegativeFloat = 1.0
    seed: int = Field(default=0, ge=0, lt=2**32)
    # By default, what the labels suggest.
    task: TaskName | None = None
    background: str | None = None
    false_alarms_per_hour: NonNegativeFloat | None = None

    @property
    def sketch_size(self) -> int | None:
        """Set where the teachers' vectors are the paper's sketched targets."""
        return self.network.sketch_size if isinstance(self.network, PaperNetwork) else None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        backbone, network = self.preset.backbone, self.network
        if isinstance(backbone, FeatureFiles) and self.false_alarms_per_hour is not None:
            raise ValueError("features from files give no timelines, and so no false-alarm rate")
        if isinstance(network, PyramidNetwork):
            if backbone.name in VIDEO_NETWORKS:
                raise ValueError("a pyramid needs a vector for each frame, not a video network")
            leaves = 2 ** (network.levels - 1)
            if network.nodes != "spectrogram" and backbone.frames < leaves:
                raise ValueError(
                    f"a pyramid of {network.levels} levels needs {leaves} frames, "
                    f"and the backbone has frames = {backbone.frames}"
                )
        return self
