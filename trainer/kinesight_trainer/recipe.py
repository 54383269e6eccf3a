"""A recipe says what to extract and how to fit a model to it."""

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from kinesight.model_card import TaskName
from kinesight.presets import Preset


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Preset = Preset()
    # How much the teachers count beside the labels. At 0 the served model owes them nothing.
    alpha: NonNegativeFloat = 1.0
    seed: NonNegativeInt = 0
    # By default, what the labels suggest.
    task: TaskName | None = None
    background: str | None = None
    false_alarms_per_hour: NonNegativeFloat | None = None
