"""`kinesight download`."""

from pathlib import Path

import typer

from kinesight_cli.output import JsonFlag, note, print_json, show
from kinesight_cli.recipes import PresetOption
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def download(
    preset: PresetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch and prepare all pretrained models, so that nothing needs the network afterwards."""
    require_extras("worker")
    import tempfile

    from kinesight.presets import preset_named
    from kinesight.settings import DEFAULT_PRESET, Settings
    from kinesight.specs.backbones import XCLIP
    from kinesight_worker.networks import checkpoints
    from kinesight_worker.networks.text import TextEncoder
    from kinesight_worker.zero_shot import zero_shot_model
    from kinesight_workflows.warmup import warmed_up_pipeline

    # On a GPU nothing would be exported, and the other machine may have none.
    settings = Settings().model_copy(update={"device": "cpu"})
    chosen = preset_named(preset or DEFAULT_PRESET)
    folders = []
    for each in dict.fromkeys([XCLIP.weights, *checkpoints.named_in(chosen)]):
        note(f"Fetching {each.repository}")
        folders.append(checkpoints.repository_folder(each))
    note("Preparing the backbone and the teachers")
    with tempfile.TemporaryDirectory() as scratch:
        warmed_up_pipeline(Path(scratch), chosen, settings)
    note("Preparing the Kinetics-400 model and the text encoder")
    zero_shot_model(None, settings)
    TextEncoder(XCLIP.weights, settings)(["walk"])

    prepared = [settings.cache_dir / name for name in ("networks", "zero-shot")]
    if as_json:
        print_json({"checkpoints": [*map(str, folders)], "prepared": [*map(str, prepared)]})
        return
    show("This machine needs no network now. For one that has none, copy these with their links")
    show("(tar or rsync -a) into its ~/.cache/huggingface/hub, or its $HF_HOME/hub:")
    show("\n".join(f"  {folder}" for folder in folders))
    show("To spare it preparing them again, copy these into its cache folder, KINESIGHT_CACHE_DIR:")
    show("\n".join(f"  {folder}" for folder in prepared))
