"""Reads a recipe: a preset, then a TOML file over it, then the command's flags."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kinesight.errors import UsageError
from kinesight.presets import Preset, preset_named
from kinesight.settings import DEFAULT_PRESET
from kinesight_trainer.recipe import PaperNetwork, Recipe, RidgeNetwork

Table = dict[str, Any]

_PATH_KEYS = ("path", "folder")


def read_recipe(preset: str | None = None, file: str | Path | None = None, **flags: Any) -> Recipe:
    """Flags that are None are not given."""
    preset, file = preset or os.environ.get("KINESIGHT_PRESET"), Path(file) if file else None
    written = _read_table(file) if file else {}
    named = str(written.pop("preset", preset or DEFAULT_PRESET))
    if preset and named != preset:
        raise UsageError(f'{file} builds on the preset "{named}", and --preset says "{preset}".')
    network = PaperNetwork() if named == "paper" else RidgeNetwork()
    base = preset_named(named).model_dump() | {"network": network.model_dump()}
    if "network" in written:  # Whoever names a network wants that one.
        base["method"] = "windows"
    table = _over(base, written) | {name: flag for name, flag in flags.items() if flag is not None}
    extraction = {name: table.pop(name) for name in Preset().model_dump()}
    if not isinstance(framing := table.pop("framing", True), bool):
        raise UsageError(f"The recipe {file} cannot work at framing: it must be true or false.")
    try:
        recipe = Recipe.model_validate(table | {"preset": extraction})
        return recipe if framing else recipe.model_copy(update={"preset": recipe.preset.unframed})
    except ValidationError as error:
        is_a_flag = any(flags.get(str(step)) is not None for step in error.errors()[0]["loc"][:1])
        raise UsageError(_explained(error, None if is_a_flag else file)) from None


def _read_table(file: Path) -> Table:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"The recipe {file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"The recipe {file} is not TOML in UTF-8: {error}.") from None
    return _anchored(table, file.parent)


def _anchored(value: Any, folder: Path) -> Any:
    """Paths in a recipe start from its own folder."""
    if isinstance(value, list):
        return [_anchored(each, folder) for each in value]
    if not isinstance(value, dict):
        return value
    paths = {k: folder / Path(v).expanduser() for k in _PATH_KEYS if type(v := value.get(k)) is str}
    return {key: _anchored(each, folder) for key, each in value.items()} | paths


def _over(base: Table, written: Table) -> Table:
    """A table changes the preset's key by key, unless its `name` makes it another kind."""
    merged = base | written
    for key in base.keys() & written.keys():
        old, new = base[key], written[key]
        are_tables = isinstance(old, dict) and isinstance(new, dict)
        if are_tables and (old | new).get("name") == old.get("name"):
            merged[key] = old | new
    return merged


def _explained(error: ValidationError, file: Path | None) -> str:
    first = error.errors()[0]
    place = [str(step + 1 if isinstance(step, int) else step) for step in first["loc"]]
    place = [step for step in place if step != "preset"]
    cause = {
        "extra_forbidden": "there is no such setting",
        "union_tag_not_found": "it needs a name",
    }.get(first["type"], first["msg"].removeprefix("Value error, "))
    where = f" at {'.'.join(place)}" if place else ""
    return f"The recipe{f' {file}' if file else ''} cannot work{where}: {cause}."
