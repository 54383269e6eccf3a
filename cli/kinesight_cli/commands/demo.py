"""`kinesight demo`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import NotFoundError, UsageError
from kinesight.storage.files import make_folder
from kinesight_cli.figures import show_training
from kinesight_cli.output import JsonFlag, note, print_json, progress_bar, show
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
    as_json: JsonFlag = False,
) -> None:
    """Train on drawn figures, or on DATA, and predict a clip that the model has not seen."""
    require_extras("worker", "trainer")
    from kinesight.inference.model_card import REPORT_FILE
    from kinesight.inference.predictor import Predictor
    from kinesight.settings import Settings
    from kinesight_workflows.dataset import read_dataset

    settings = Settings()
    if data and not data.exists():
        raise NotFoundError(f"{data} is no folder or label file.")
    _claim(out)
    dataset = read_dataset(str(data or _draw_clips(out)), settings)
    note("The first run on a machine also downloads and prepares the pretrained models.")
    from kinesight_trainer.recipe import Recipe
    from kinesight_workflows.train import train_model

    model = out / _MODEL
    outcome, left_out = train_model(dataset, Recipe(), model, settings)
    video, labels, start, end = out / _UNSEEN, [_UNSEEN_ACTION], None, None
    if data:
        held_out = outcome.test.examples[0]
        video, labels = dataset.paths[held_out.clip], list(held_out.labels)
        start, end = held_out.clip.start, held_out.clip.end
    predictions = Predictor.load(model, settings).predict(video, start=start, end=end)
    if as_json:
        answer = {"video": str(video), "labels": labels, "predictions": [*map(asdict, predictions)]}
        print_json(answer | {"test": outcome.metrics["test"], "report": str(model / REPORT_FILE)})
    else:
        show_training(outcome.metrics)
        part = f" from {start:g} s" if start else ""
        show(f'\nThe model never saw {video}{part}, which shows "{", ".join(labels)}". It says:')
        show("\n".join(f"  {each.score:6.1%}  {each.label}" for each in predictions))
        show(f"\nOpen the report in a browser: {model / REPORT_FILE}\n")
        _show_next_steps(shlex.quote(str(model)), shlex.quote(str(video)), drawn=not data)
    if left_out:
        note(f"Clips left out, as named above: {left_out}.")
        raise typer.Exit(1)


def _claim(out: Path) -> None:
    """The demo replaces only what an earlier demo wrote."""
    for name in () if (out / _MARK).exists() else (_CLIPS, _UNSEEN, _MODEL):
        if (out / name).exists():
            raise UsageError(f"{out / name} is not the demo's: choose another --out.")
    make_folder(out)
    (out / _MARK).touch()


def _draw_clips(out: Path) -> Path:
    from kinesight_cli.demo import ACTIONS, draw_clip

    with progress_bar("Drawing", len(ACTIONS) * _CLIPS_PER_ACTION) as advance:
        for action in ACTIONS:
            for number in range(1, _CLIPS_PER_ACTION + 1):
                draw_clip(out / _CLIPS / action / f"{action}{number}.mp4", action, number)
                advance(1)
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
