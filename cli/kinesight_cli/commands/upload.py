"""`kinesight upload`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from kinesight.errors import NotFoundError, UsageError
from kinesight_cli import options
from kinesight_cli.output import note, print_error, print_json, show
from kinesight_workflows.terminal import show_progress

app = typer.Typer()


@app.command()
@options.reads_labels
def upload(
    data: Annotated[Path, typer.Argument(help="A folder of classes, a label file or a video.")],
    server: Annotated[
        str, typer.Option(metavar="URL", help="The server. Its key is KINESIGHT_API_KEY.")
    ] = "http://127.0.0.1:8000",
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The data set to add to.  [default: the folder's name]"),
    ] = None,
    replace_labels: Annotated[
        bool, typer.Option("--replace-labels", help="Overwrite labels that the server has.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until all is extracted.")] = False,
    parallel: Annotated[int, typer.Option(min=1, max=32, help="Uploads at a time.")] = 4,
    background: options.Background = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Send clips and their labels to a server. Run it again to go on where it stopped."""
    from kinesight.client import Client
    from kinesight.settings import Settings
    from kinesight_workflows.dataset import check_dataset, for_training, usable
    from kinesight_workflows.upload import upload_dataset

    if not os.path.lexists(data):
        raise NotFoundError(f"{data} does not exist.")
    name = _checked_name(dataset or (data if data.is_dir() else data.parent).resolve().name)
    client = Client(server)
    # A wrong address or key should not wait for every file to be hashed.
    next(client.datasets(), None)
    settings = Settings().with_frame_rate(reading["frame_rate"])
    checked = usable(check_dataset(data, settings, show_progress, **reading), show_progress)
    # Only the listed ranges are sent. Their gaps are worked out anew for each training.
    checked.background = for_training(checked, background, show_progress).background
    outcomes = upload_dataset(
        client,
        name,
        checked,
        show_progress,
        parallel=parallel,
        replace_labels=replace_labels,
        wait=wait,
    )
    for problem in checked.problems:
        if as_json and problem.severity == "error":
            error = {"code": problem.code, "message": problem.message}
            print_json({"video": problem.origin, "error": error})
    for outcome in sorted(outcomes, key=lambda each: each.path):
        if outcome.error:
            print_error(outcome.error, as_json=as_json, video=str(outcome.path))
        elif as_json:
            line = {"video": str(outcome.path), "id": outcome.id, "sent": outcome.sent}
            print_json(line | {"dataset": name})
    if kept := sum(outcome.kept for outcome in outcomes):
        note(f"Clips that keep the server's differing labels: {kept}. See --replace-labels.")
    if extra := sum(outcome.unlisted for outcome in outcomes):
        done = "They are removed." if replace_labels else "--replace-labels removes them."
        note(f"Ranges on the server that overlap these and are not listed: {extra}. {done}")
    good = [outcome for outcome in outcomes if not outcome.error]
    failed, sent = len(outcomes) - len(good) + checked.left_out, sum(each.sent for each in good)
    say = note if as_json else show
    say(f"Sent: {sent}. Already there: {len(good) - sent}. Failed: {failed}.")
    say(f"Press Train on the page, or run where the store is: kinesight train {shlex.quote(name)}")
    if failed:
        raise typer.Exit(1)


def _checked_name(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from kinesight.storage.catalogue import DatasetName

    try:
        return TypeAdapter(DatasetName).validate_python(name)
    except ValidationError:
        raise UsageError(f"{name!r} cannot name a data set: give another with --dataset.") from None
