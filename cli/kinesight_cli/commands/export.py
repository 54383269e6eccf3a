"""`kinesight export`: descriptors, hallucinated streams and scores as matrices."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import DataError, UsageError
from kinesight_cli import data as options
from kinesight_cli.output import JsonFlag, note, print_json, show
from kinesight_cli.recipes import PresetOption, RecipeOption, SeedOption
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def export(
    data: options.DataArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")] = Path(
        "export"
    ),
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add this model's streams and scores.")
    ] = None,
    preset: PresetOption = None,
    recipe_file: RecipeOption = None,
    seed: SeedOption = None,
    videos: options.VideosOption = None,
    test: options.TestOption = None,
    split: options.SplitOption = None,
    names: options.NamesOption = None,
    frame_rate: options.FrameRateOption = None,
    background: options.BackgroundOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write each kind of descriptor as an .npy with a row for each clip, and an index.csv."""
    require_extras("trainer")
    from contextlib import suppress

    from kinesight.datasets.splits import assign_splits
    from kinesight.features import Features
    from kinesight.inference.predictor import Predictor
    from kinesight.settings import Settings
    from kinesight.storage.files import filling
    from kinesight.store import Store
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import extracted, grouped, read_dataset

    settings = Settings()
    recipe = read_recipe(preset, recipe_file, seed=seed)
    predictor = Predictor(model, settings.with_threads(1)) if model else None
    extraction = predictor.card.preset if predictor else recipe.preset
    if (preset or recipe_file) and extraction != recipe.preset:
        raise UsageError(f"{model} was trained on other features: leave out --preset and --recipe.")
    if out.is_dir() and any(out.iterdir()):
        raise UsageError(
            f"{out} is not empty, and old rows must not mix with new: give another --out."
        )
    features = Features(Store(settings.store_url), extraction)
    with filling(out) as folder:
        dataset = read_dataset(
            data,
            settings,
            videos=videos,
            test=test,
            split=split,
            names=names,
            frame_rate=frame_rate,
            background=background or recipe.background,
        )
        dataset = grouped(extracted(dataset, features, settings), features)
        examples = dataset.examples
        # The split that `train` would make keeps test clips out of the codebooks. Clips that
        # cannot be split, such as unlabelled ones, stay as they are.
        with suppress(DataError):
            examples = assign_splits(examples, seed=recipe.seed)
        from kinesight_trainer.data.matrices import INDEX_FILE, write_matrices

        note("Encoding the clips")
        shapes = write_matrices(
            examples, features, predictor, folder, seed=recipe.seed, threads=settings.threads
        )
    if as_json:
        print_json({"folder": str(out), "shapes": shapes, "left_out": dataset.left_out})
    else:
        for name, shape in shapes.items():
            show(f"{name + '.npy':44}{' x '.join(map(str, shape))}")
        show(f"They are in {out}, and {INDEX_FILE} says which clip each row is.")
    raise typer.Exit(int(dataset.left_out > 0))
