"""`kinesight upload`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight.errors import UsageError, VideoError
from kinesight_cli import data as options
from kinesight_cli.output import JsonFlag, note, print_error, print_json, progress_bar, show

if TYPE_CHECKING:
    from kinesight.client import Client
    from kinesight.datasets.uploading import Outcome

app = typer.Typer()


@app.command()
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
    videos: options.VideosOption = None,
    test: options.TestOption = None,
    split: options.SplitOption = None,
    names: options.NamesOption = None,
    frame_rate: options.FrameRateOption = None,
    background: options.BackgroundOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Send clips and their labels to a server. Run it again to go on where it stopped."""
    from kinesight.client import Client
    from kinesight.datasets.uploading import upload_dataset

    name = _checked_name(dataset or (data if data.is_dir() else data.parent).resolve().name)
    client = Client(server)
    # A wrong address or key should not wait for every file to be hashed.
    next(client.datasets(), None)
    checked = options.load_data(
        data,
        videos=videos,
        test=test,
        split=split,
        names=names,
        frame_rate=frame_rate,
        background=background,
    )
    # One label a clip is what any file seems to hold, so it says nothing about earlier uploads.
    if checked.task != "single":
        client.set_meaning(name, task=checked.task)
    if checked.background:
        client.set_meaning(name, background=checked.background)
    clips = [(clip.path, clip.example) for clip in checked.clips]
    outcomes = []
    with progress_bar("Uploading", len({e.clip.video_id for _, e in clips})) as advance:
        for outcome in upload_dataset(
            client, name, clips, parallel=parallel, replace_labels=replace_labels
        ):
            outcomes.append(outcome)
            advance(1)
    if wait:
        _wait_for(client, [outcome for outcome in outcomes if not outcome.error])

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
    good = [outcome for outcome in outcomes if not outcome.error]
    failed, sent = len(outcomes) - len(good) + checked.left_out, sum(each.sent for each in good)
    (note if as_json else show)(
        f"Sent: {sent}. Already there: {len(good) - sent}. Failed: {failed}.\n"
        f"To train, where the store is: kinesight train {shlex.quote(name)}"
    )
    if failed:
        raise typer.Exit(1)


def _checked_name(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from kinesight.storage.catalogue import DatasetName

    try:
        return TypeAdapter(DatasetName).validate_python(name)
    except ValidationError:
        raise UsageError(f"{name!r} cannot name a data set: give another with --dataset.") from None


def _wait_for(client: "Client", outcomes: "list[Outcome]") -> None:
    with progress_bar("Extracting", len(outcomes)) as advance:
        for outcome in outcomes:
            try:
                client.wait(outcome.id)
            except VideoError as error:
                outcome.error = error
            advance(1)
