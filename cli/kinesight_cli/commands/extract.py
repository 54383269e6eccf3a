"""`kinesight extract`: run the teachers and the backbone, and keep what they saw."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from kinesight_cli import options
from kinesight_cli.output import note, print_error, print_json, show, show_fraction
from kinesight_workflows.extras import require_extras
from kinesight_workflows.terminal import show_progress

app = Typer()


@app.command()
@options.reads_labels
def extract(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="DATA|VIDEO...", help="Folders of clips, label files, data sets or videos."
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write an .npz for each clip here.")
    ] = None,
    preset: options.Preset = None,
    recipe: options.Recipe = None,
    background: options.Background = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Fill the store with each clip's features. What is there already is not computed again."""
    require_extras("worker")
    from kinesight.features import Features
    from kinesight.settings import Settings
    from kinesight.storage.files import make_folder
    from kinesight.store import Store
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import extract_examples
    from kinesight_workflows.descriptors import gather_clips, write_npz

    settings = Settings().with_frame_rate(reading["frame_rate"])
    chosen = read_recipe(preset, recipe, background=background)
    features = Features(Store(settings.store_url), chosen.preset)
    if out:
        make_folder(out)
    examples, unreadable, left_out = gather_clips(
        sources, settings, show_progress, background=chosen.background, **reading
    )
    failures = extract_examples(examples, features, settings, show_progress).failures
    done = [example for example in examples if example.clip not in failures]
    failed = [(e.path or e.name, failures[e.clip]) for e in examples if e.clip in failures]
    for video, error in (*unreadable.items(), *failed):
        print_error(error, as_json=as_json, video=str(video))
        left_out += 1
    for number, example in enumerate(done, 1):
        clip, video = example.clip, str(example.path or example.name)
        result = {"video": video, "id": clip.video_id, "start": clip.start, "end": clip.end}
        result |= {"subject": clip.subject} if clip.subject else {}
        if out:
            result["file"] = str(write_npz(features, example, out))
            show_fraction("Writing", number / len(done))
        if as_json:
            print_json(result)
    summary = f"Clips in the store {settings.store_url}: {len(done)}. Left out: {left_out}."
    (note if as_json else show)(summary + (f" Descriptors are in {out}." if out and done else ""))
    raise Exit(int(left_out > 0))
