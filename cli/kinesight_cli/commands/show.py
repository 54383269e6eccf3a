"""`kinesight show`: what the teachers see in a video, or what a model finds in it."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import UsageError
from kinesight_cli import options, output, timelines
from kinesight_workflows.extras import require_extras
from kinesight_workflows.terminal import show_progress

app = typer.Typer()


@app.command()
def show(
    video: Annotated[Path, typer.Argument(help="A file, or a folder of numbered frames.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="An .mp4, or a .png or .jpg sheet. Default: NAME-teachers.mp4 or -timeline.mp4."
        ),
    ] = None,
    start: Annotated[float, typer.Option(min=0, help="Where to start, in seconds.")] = 0,
    end: Annotated[float | None, typer.Option(help="Where to end, in seconds.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw this model's timeline instead.")
    ] = None,
    subjects: timelines.SubjectsOption = False,
    subject_kind: timelines.SubjectKindOption = None,
    zone: timelines.ZoneOption = None,
    threshold: timelines.ThresholdOption = None,
    preset: options.Preset = None,
    recipe_file: options.Recipe = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Draw what the teachers see in a video or, with --model, who does what."""
    from kinesight.settings import Settings
    from kinesight_workflows import render

    out = out or Path(f"{video.absolute().stem}-{'timeline' if model else 'teachers'}.mp4")
    settings = Settings().with_frame_rate(frame_rate)
    scope = timelines.scope_of(subjects, subject_kind, zone)
    if model and (preset or recipe_file):
        raise UsageError("Choose either --model, to draw its timeline, or the teachers' recipe.")
    if not model and (scope or threshold):
        raise UsageError("Subjects, zones and thresholds belong to a timeline: add --model DIR.")
    if model:
        from kinesight.inference.predictor import Predictor

        asked = Predictor.load(model, settings), scope, timelines.parsed(threshold)
        render.render_timeline(video, start, end, out, *asked, show_progress)
    else:
        require_extras("worker")
        from kinesight.features import Features
        from kinesight.store import Store
        from kinesight_trainer.recipe_files import read_recipe

        features = Features(Store(settings.store_url), read_recipe(preset, recipe_file).preset)
        render.render_teachers(video, start, end, out, features, settings, show_progress)
    if as_json:
        output.print_json({"video": str(video), "file": str(out)})
    else:
        output.show(f"Wrote {out}")
