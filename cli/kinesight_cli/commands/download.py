"""`kinesight download`."""

import typer

from kinesight_cli import options
from kinesight_cli.output import print_json, show
from kinesight_workflows.extras import require_extras
from kinesight_workflows.terminal import show_progress

app = typer.Typer()


@app.command()
def download(
    preset: options.Preset = None,
    as_json: options.Json = False,
) -> None:
    """Fetch and prepare all pretrained models, so that nothing needs the network afterwards."""
    require_extras("worker")
    from kinesight.presets import preset_named
    from kinesight.settings import DEFAULT_PRESET, Settings
    from kinesight_workflows.download import download_models

    settings = Settings()
    folders = download_models(preset_named(preset or DEFAULT_PRESET), settings, show_progress)
    prepared = [settings.cache_dir / name for name in ("networks", "zero-shot")]
    if as_json:
        print_json({"checkpoints": [*map(str, folders)], "prepared": [*map(str, prepared)]})
        return
    show("This machine needs no network now. For one that has none, copy these with their links")
    show("(tar or rsync -a) into its ~/.cache/huggingface/hub, or its $HF_HOME/hub:")
    show(*(f"  {folder}" for folder in folders))
    show("To spare it preparing them again, copy these into its cache folder, KINESIGHT_CACHE_DIR:")
    show(*(f"  {folder}" for folder in prepared))
