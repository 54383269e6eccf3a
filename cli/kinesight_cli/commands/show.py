"""`kinesight show`: what the teachers see in a video."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import UsageError
from kinesight_cli import options, output
from kinesight_workflows.extras import require_extras

app = typer.Typer()

_SUFFIXES = (".mp4", ".png", ".jpg", ".jpeg")


@app.command()
def show(
    video: Annotated[Path, typer.Argument(help="A file, or a folder of numbered frames.")],
    out: Annotated[
        Path | None,
        typer.Option(help="An .mp4, or a .png or .jpg contact sheet. Default: NAME-teachers.mp4."),
    ] = None,
    start: Annotated[float, typer.Option(min=0, help="Where to start, in seconds.")] = 0,
    end: Annotated[float | None, typer.Option(help="Where to end, in seconds.")] = None,
    preset: options.Preset = None,
    recipe_file: options.Recipe = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Draw the boxes, saliency and trajectories that the teachers see in a video."""
    require_extras("worker")
    import cv2

    from kinesight.clips import Clip
    from kinesight.overlays import contact_sheet, write_video
    from kinesight.settings import Settings
    from kinesight.storage.files import replacing
    from kinesight.store import Store
    from kinesight.video import open_video, video_id
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_worker.pipeline import Pipeline

    out = out or Path(f"{video.absolute().stem}-teachers.mp4")
    if out.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--out must end in .mp4, .png or .jpg, and {out} does not.")
    settings = Settings().with_frame_rate(frame_rate)
    pipeline = Pipeline(
        Store(settings.store_url), read_recipe(preset, recipe_file).preset, settings
    )
    with open_video(video, settings=settings) as opened:
        if out.exists() and out.samefile(video):
            raise UsageError(f"--out would overwrite {video} itself.")
        opened.check_range(start, end)
        clip = Clip(video_id(video, settings), start, end)
        with replacing(out) as file:
            on_fraction = partial(output.show_fraction, "Extracting")
            pipeline.extract(video, [clip], name=str(video), on_progress=on_fraction)
            on_fraction(1)
            if out.suffix.lower() == ".mp4":
                drawn, total = count(1), len(pipeline.features.ticks(clip))
                write_video(
                    opened,
                    pipeline.features,
                    clip,
                    file,
                    lambda _: output.show_fraction("Drawing", next(drawn) / total),
                )
            else:
                sheet = contact_sheet(opened, pipeline.features, clip)
                file.write(cv2.imencode(out.suffix.lower(), sheet[..., ::-1])[1].tobytes())
    if as_json:
        output.print_json({"video": str(video), "file": str(out)})
    else:
        output.show(f"Wrote {out}")
