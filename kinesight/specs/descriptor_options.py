"""Choices that are applied when descriptors are read, so changing one extracts nothing."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Moment = Literal["mean", "subspace", "skewness", "kurtosis", "spectrum"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)


class DescriptorOptions(BaseModel):
    """The defaults are the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rbf: bool = True
    steady: bool = False
    singular_vectors: int = Field(default=3, ge=1, le=5)
    moments: tuple[Moment, ...] = Field(default=MOMENTS, min_length=1)
