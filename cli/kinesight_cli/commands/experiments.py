"""`kinesight export` and `kinesight ablate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from kinesight.errors import UsageError
from kinesight_cli import options
from kinesight_cli.output import finish, note, print_json, show
from kinesight_workflows.extras import require_extras
from kinesight_workflows.terminal import show_progress

app = Typer()
_MATRICES, _PLOT = Path("export"), Path("ablation.png")


@app.command()
@options.reads_labels
def export(
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")] = _MATRICES,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Add this model's streams and scores.")
    ] = None,
    preset: options.Preset = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    background: options.Background = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Write each kind of descriptor as an .npy with a row for each clip, and an index.csv."""
    require_extras("trainer")
    from kinesight import Predictor
    from kinesight.settings import Settings
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import read_dataset

    settings = Settings().with_frame_rate(reading["frame_rate"])
    chosen = read_recipe(preset, recipe, seed=seed, background=background)
    predictor = Predictor(model, settings.with_threads(1)) if model else None
    if predictor and (preset or recipe) and predictor.card.preset != chosen.preset:
        raise UsageError(f"{model} was trained on other features: leave out --preset and --recipe.")
    if out.is_dir() and any(out.iterdir()):
        raise UsageError(
            f"{out} is not empty, and old rows must not mix with new: give another --out."
        )
    dataset = read_dataset(data, settings, show_progress, background=chosen.background, **reading)
    from kinesight_workflows.experiments import export_matrices

    shapes, left_out = export_matrices(dataset, chosen, predictor, out, settings, show_progress)
    if as_json:
        print_json({"folder": str(out), "shapes": shapes, "left_out": left_out})
    else:
        show(*(f"{name + '.npy':44}{' x '.join(map(str, each))}" for name, each in shapes.items()))
        show(f"They are in {out}, and index.csv says which clip each row is.")
    finish(left_out)


@app.command()
@options.reads_labels
def ablate(
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The plot: .png, .svg or .pdf.")] = _PLOT,
    folds: Annotated[int, Option(min=2, metavar="K", help="Folds, by group.")] = 3,
    preset: options.Preset = None,
    recipe: options.Recipe = None,
    task: options.Task = None,
    seed: options.Seed = None,
    background: options.Background = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Print and plot what each part is worth on DATA. Clips that are marked test take no part."""
    require_extras("trainer")
    from kinesight.settings import Settings
    from kinesight.storage.files import make_folder, replacing
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import read_dataset

    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--out must end in .png, .svg or .pdf, and {out} does not.")
    settings = Settings().with_frame_rate(reading["frame_rate"])
    chosen = read_recipe(preset, recipe, seed=seed, task=task, background=background)
    make_folder(out.parent)
    dataset = read_dataset(data, settings, show_progress, background=chosen.background, **reading)
    from kinesight_trainer.ablation import as_text, draw
    from kinesight_workflows import experiments

    ablation, left_out = experiments.ablate(dataset, chosen, folds, settings, show_progress)
    if as_json:
        print_json(asdict(ablation) | {"plot": str(out), "left_out": left_out})
    else:
        show(*as_text(ablation).split("\n"))
    with replacing(out) as file:
        draw(ablation, file, out.suffix.lower().removeprefix("."))
    note(f"The plot is {out}.")
    finish(left_out)
