"""`kinesight show`: what the teachers see in a video."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import UsageError
from kinesight_cli import output
from kinesight_cli.recipes import PresetOption, RecipeOption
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
    preset: PresetOption = None,
    recipe_file: RecipeOption = None,
    as_json: output.JsonFlag = False,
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
    settings = Settings()
    pipeline = Pipeline(
        Store(settings.store_url), read_recipe(preset, recipe_file).preset, settings
    )
    with open_video(video, settings=settings) as opened:
        if out.exists() and out.samefile(video):
            raise UsageError(f"--out would overwrite {video} itself.")
        opened.check_range(start, end)
        clip = Clip(video_id(video), start, end)
        with replacing(out) as file:
            with output.fraction_bar("Extracting") as on_progress:
                pipeline.extract(video, [clip], name=str(video), on_progress=on_progress)
                on_progress(1)
            if out.suffix.lower() == ".mp4":
                with output.progress_bar("Drawing", len(pipeline.features.ticks(clip))) as advance:
                    write_video(opened, pipeline.features, clip, file, advance)
            else:
                sheet = contact_sheet(opened, pipeline.features, clip)
                file.write(cv2.imencode(out.suffix.lower(), sheet[..., ::-1])[1].tobytes())
    if as_json:
        output.print_json({"video": str(video), "file": str(out)})
    else:
        output.show(f"Wrote {out}")
