"""`kinesight download`."""

from pathlib import Path

import typer

from kinesight_cli.extras import require_extras
from kinesight_cli.output import JsonFlag, note, print_json, show
from kinesight_cli.recipes import PresetOption

app = typer.Typer()


@app.command()
def download(
    preset: PresetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch and prepare all pretrained models, so that nothing needs the network afterwards."""
    require_extras("worker")
    import tempfile

    from kinesight.backbones import XCLIP
    from kinesight.presets import DEFAULT_PRESET, preset_named
    from kinesight.settings import Settings
    from kinesight_cli.rehearsal import rehearsed_pipeline
    from kinesight_worker import weights
    from kinesight_worker.text import TextEncoder
    from kinesight_worker.zero_shot import zero_shot_model

    # On a GPU nothing would be exported, and the other machine may have none.
    settings = Settings().model_copy(update={"device": "cpu"})
    chosen = preset_named(preset or DEFAULT_PRESET)
    checkpoints = []
    for each in dict.fromkeys([XCLIP.weights, *weights.named_in(chosen)]):
        note(f"Fetching {each.repository}")
        checkpoints.append(weights.repository_folder(each))
    note("Preparing the backbone and the teachers")
    with tempfile.TemporaryDirectory() as scratch:
        rehearsed_pipeline(Path(scratch), chosen, settings)
    note("Preparing the Kinetics-400 model and the text encoder")
    zero_shot_model(None, settings)
    TextEncoder(XCLIP.weights, settings)(["walk"])

    prepared = [settings.cache_dir / name for name in ("networks", "zero-shot")]
    if as_json:
        print_json({"checkpoints": [*map(str, checkpoints)], "prepared": [*map(str, prepared)]})
        return
    show("This machine needs no network now. For one that has none, copy these with their links")
    show("(tar or rsync -a) into its ~/.cache/huggingface/hub, or its $HF_HOME/hub:")
    show("\n".join(f"  {folder}" for folder in checkpoints))
    show("To spare it preparing them again, copy these into its cache folder, KINESIGHT_CACHE_DIR:")
    show("\n".join(f"  {folder}" for folder in prepared))
