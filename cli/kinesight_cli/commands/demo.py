"""`kinesight demo`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import NotFoundError, UsageError
from kinesight.storage.files import make_folder
from kinesight_cli import options
from kinesight_cli.figures import show_training
from kinesight_cli.output import finish, note, print_json, show, show_fraction
from kinesight_workflows.extras import require_extras

app = typer.Typer()

_OUT = Path("demo-output")
_CLIPS, _UNSEEN, _MODEL, _MARK = "clips", "unseen.mp4", "model", ".kinesight-demo"
_CLIPS_PER_ACTION = 10
_UNSEEN_ACTION = "jump"


@app.command()
def demo(
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="Your own class folders or label file.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where all of it goes.")] = _OUT,
    as_json: options.Json = False,
) -> None:
    """Train on drawn figures, or on DATA, and predict a clip that the model has not seen."""
    require_extras("worker", "trainer")
    import kinesight
    from kinesight.datasets.labels import read_labels

    if data and not data.exists():
        raise NotFoundError(f"{data} is no folder or label file.")
    _claim(out)
    clips, model = data or _draw_clips(out), out / _MODEL
    note("The first run on a machine also downloads and prepares the pretrained models.")
    (model / "clips.csv").unlink(missing_ok=True)
    training = kinesight.train(clips, model, preset="balanced")
    video, labels, start, end = out / _UNSEEN, tuple[str, ...]([_UNSEEN_ACTION]), None, None
    if data:
        rows = read_labels(model / "clips.csv").rows
        row = next(row for row in rows if row.split == "test" and row.labels)
        video, labels, start, end = row.path.resolve(), row.labels, row.start, row.end
    predictions, report = (
        training.predictor.predict(video, start=start, end=end),
        model / "report.html",
    )
    if as_json:
        answer = {"video": str(video), "labels": labels, "predictions": [*map(asdict, predictions)]}
        print_json(answer | {"test": training.metrics["test"], "report": str(report)})
    else:
        show_training(training.metrics)
        part = f" from {start:g} s" if start else ""
        show("", f'The model never saw {video}{part}, which shows "{", ".join(labels)}". It says:')
        show(*(f"  {each.score:6.1%}  {each.label}" for each in predictions))
        show("", f"Open the report in a browser: {report}", "")
        _show_next_steps(shlex.quote(str(model)), shlex.quote(str(video)), drawn=not data)
    finish(training.left_out)


def _claim(out: Path) -> None:
    """The demo replaces only what an earlier demo wrote."""
    for name in () if (out / _MARK).exists() else (_CLIPS, _UNSEEN, _MODEL):
        if (out / name).exists():
            raise UsageError(f"{out / name} is not the demo's: choose another --out.")
    make_folder(out)
    (out / _MARK).touch()


def _draw_clips(out: Path) -> Path:
    from kinesight_workflows.drawn_clips import ACTIONS, draw_clip

    clips = [(action, n) for action in ACTIONS for n in range(1, _CLIPS_PER_ACTION + 1)]
    for done, (action, number) in enumerate(clips, 1):
        draw_clip(out / _CLIPS / action / f"{action}{number}.mp4", action, number)
        show_fraction("Drawing", done / len(clips))
    draw_clip(out / _UNSEEN, _UNSEEN_ACTION, _CLIPS_PER_ACTION + 1)
    return out / _CLIPS


def _show_next_steps(model: str, video: str, *, drawn: bool) -> None:
    steps = {
        "Name the action in a video": f"predict {video} --model {model}",
        "See what the teachers see": f"show {video}",
        "Drop videos on a web page": f"serve --model {model}",
    }
    if drawn:
        steps["Learn your own, a folder each"] = "train YOUR_CLIPS --out my-model"
    show("To try next:")
    for purpose, command in steps.items():
        show(f"  {purpose + ':':32}kinesight {command}")
