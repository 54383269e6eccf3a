"""`kinesight models`: the published models, and which of them is live."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight.errors import FormatError, UsageError
from kinesight_cli import options
from kinesight_cli.output import note, print_json, show

if TYPE_CHECKING:
    from kinesight.storage.registry import Registry

app = typer.Typer()
group = typer.Typer()
app.add_typer(group, name="models")

Version = Annotated[str, typer.Argument(help="A version that `kinesight models` lists.")]


@group.callback(invoke_without_command=True)
def models(context: typer.Context, as_json: options.Json = False) -> None:
    """List the store's models, publish one, make one live, or roll back."""
    if not context.invoked_subcommand:
        list_models(as_json)
    elif as_json:
        raise UsageError(f"Put --json after `models {context.invoked_subcommand}`.")


@group.command("list")
def list_models(as_json: options.Json = False) -> None:
    """List the published models, newest first."""
    registry = _registry()
    live, published = None, registry.models()
    try:
        live = registry.live()
    except FormatError as error:
        # The list is what the user needs to choose the live model again.
        note(str(error))
    if as_json:
        rows = [
            model.model_dump(mode="json", exclude={"checksums"}) | {"live": model.version == live}
            for model in published
        ]
        return print_json({"live": live, "models": rows})
    if not published:
        return show("No model is published: run `kinesight train NAME` on an uploaded data set.")
    show(f"{'':6}{'version':<28}{'published':<18}{'classes':>7}  accuracy  of the commonest answer")
    for model in published:
        metrics = model.metrics or {}
        test = metrics.get("timeline") or (metrics.get("test") or {}).get("rgb_only", {})
        keys = "frame_accuracy", "accuracy", "majority_accuracy"
        shares = (test[key] for key in keys if key in test)
        show(
            f"{'live' if model.version == live else '':6}{model.version:<28}"
            f"{model.published.astimezone():%Y-%m-%d %H:%M}  {len(model.classes):>7}"
            + "".join(f"{share:10.1%}" for share in shares)
        )


@group.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="A model folder that `train --out` wrote.")],
    as_json: options.Json = False,
) -> None:
    """Copy a model folder into the store. It goes live only if it is the first."""
    from kinesight.storage import registry as registry_module

    registry = _registry()
    _loads(folder)
    version = registry_module.publish(registry.store, folder)
    if as_json:
        return print_json({"version": version, "live": registry.live()})
    if registry.live() == version:
        return show(f"Published {version}, which is live.")
    show(f"Published {version}. To make it live: kinesight models activate {version}")


@group.command()
def activate(version: Version, as_json: options.Json = False) -> None:
    """Make a model live. Running servers switch to it within seconds."""
    from kinesight.settings import Settings

    registry = _registry()
    _loads(registry.folder(version, Settings().cache_dir))
    registry.activate(version)
    _say_live(version, as_json)


@group.command()
def rollback(as_json: options.Json = False) -> None:
    """Go back to the model that was live before."""
    _say_live(_registry().roll_back(), as_json)


@group.command()
def fetch(
    version: Version,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder that does not exist yet.")],
    as_json: options.Json = False,
) -> None:
    """Copy a model out of the store, for `predict --model`."""
    registry = _registry()
    try:
        registry.fetch(registry.get(version), out)
    except OSError as error:
        raise UsageError(f"{out} cannot be written: {error.strerror}.") from None
    if as_json:
        return print_json({"version": version, "folder": str(out)})
    show(f"Wrote {out}.")


def _registry() -> "Registry":
    from kinesight.settings import Settings
    from kinesight.storage.registry import Registry
    from kinesight.store import Store

    return Registry(Store(Settings().store_url))


def _loads(folder: Path) -> None:
    """A model that cannot be loaded is refused here, and not by each server."""
    from kinesight.inference.predictor import Predictor

    Predictor.load(folder)


def _say_live(version: str, as_json: bool) -> None:
    if as_json:
        print_json({"live": version})
    else:
        show(f"{version} is live.")
