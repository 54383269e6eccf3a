"""The options that choose a recipe, for `kinesight_trainer.recipe_files.read_recipe`."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.clips import TaskName

PresetOption = Annotated[
    str | None,
    typer.Option(
        "--preset", envvar="KINESIGHT_PRESET", help="balanced, fast or paper.  [default: balanced]"
    ),
]
RecipeOption = Annotated[
    Path | None, typer.Option("--recipe", metavar="FILE", help="A TOML file over the preset.")
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", min=0, max=2**32 - 1, help="Decides splits and the model.")
]
TaskOption = Annotated[
    TaskName | None,
    typer.Option("--task", help='verb_noun reads labels as "verb noun".  [default: as labelled]'),
]
