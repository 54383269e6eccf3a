"""`kinesight store usage|verify|prune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kinesight_cli import options
from kinesight_cli.output import note, print_json, show

if TYPE_CHECKING:
    from kinesight.storage.maintenance import Share

app = typer.Typer()
group = typer.Typer(no_args_is_help=True)
app.add_typer(group, name="store", help="See what takes the store's space, check it, or tidy it.")


@group.command()
def usage(as_json: options.Json = False) -> None:
    """Show what takes the space."""
    from dataclasses import asdict

    from kinesight.settings import Settings
    from kinesight.storage import maintenance
    from kinesight.store import Store

    store = Store(Settings().store_url)
    shares = maintenance.usage(store)
    total = maintenance.Share(
        sum(share.objects for share in shares.values()),
        sum(share.bytes for share in shares.values()),
    )
    if as_json:
        parts = {name: asdict(share) for name, share in shares.items()}
        return print_json({"store": store.url, **asdict(total), "parts": parts})
    show(store.url)
    _show_shares(shares | {"total": total})


@group.command()
def verify(
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Rebuild what is damaged, or else drop it."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Read everything and check it against its checksum."""
    from kinesight.settings import Settings
    from kinesight.storage import verification
    from kinesight.store import Store

    store = Store(Settings().store_url)
    note(f"Reading all of {store.url} ...")
    checked, damages = verification.verify(store)
    problems = []
    for damage in damages:
        done = damage.repair() if repair else None
        dropped = done is not None and done.startswith(("Dropped", "Withdrew"))
        problems.append(
            {"key": damage.key, "message": damage.message, "dropped": dropped, "repair": done}
        )
        if not as_json:
            show(f"{damage.message} {done or ''}".strip())
    if as_json:
        print_json({"checked": checked, "problems": problems})
    else:
        show(f"Objects checked: {checked}. Problems: {len(problems)}.")
    if not all(problem["repair"] for problem in problems):
        raise typer.Exit(1)


@group.command()
def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    keep_models: Annotated[
        int, typer.Option(min=0, help="How many of the newest models stay, besides those in use.")
    ] = 5,
    custom_features: Annotated[
        bool,
        typer.Option(
            "--custom-features",
            help="Also remove the features that no preset and no remaining model uses.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Remove stale features, abandoned uploads and old models."""
    from dataclasses import asdict

    from kinesight.settings import Settings
    from kinesight.storage import maintenance
    from kinesight.store import Store

    pruned = maintenance.prune(
        Store(Settings().store_url),
        keep_models=keep_models,
        dry_run=dry_run,
        custom_features=custom_features,
    )
    if as_json:
        return print_json({"dry_run": dry_run, **asdict(pruned)})
    show("Would remove:" if dry_run else "Removed:")
    _show_shares(
        {
            "stale features": pruned.stale_features,
            "abandoned uploads": pruned.abandoned_uploads,
            "old models": pruned.old_models,
        }
    )
    for version in pruned.model_versions:
        show(f"    {version}")


def _show_shares(shares: "dict[str, Share]") -> None:
    from pydantic import ByteSize

    for name, share in shares.items():
        size = ByteSize(share.bytes).human_readable(decimal=True, separator=" ")
        show(f"  {name:<28}{size:>12}{share.objects:>12,} objects")
