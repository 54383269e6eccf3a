"""`kinesight download`."""

from pathlib import Path

import typer

from kinesight_cli import options
from kinesight_cli.output import note, print_json, show
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def download(
    preset: options.Preset = None,
    as_json: options.Json = False,
) -> None:
    """Fetch and prepare all pretrained models, so that nothing needs the network afterwards."""
    require_extras("worker")
    import tempfile

    from kinesight.clips import Clip
    from kinesight.presets import preset_named
    from kinesight.settings import DEFAULT_PRESET, Settings
    from kinesight.specs.backbones import XCLIP
    from kinesight.store import Store
    from kinesight.video import video_id
    from kinesight_cli.demo import draw_clip
    from kinesight_worker.networks import checkpoints
    from kinesight_worker.networks.text import TextEncoder
    from kinesight_worker.pipeline import Pipeline
    from kinesight_worker.zero_shot import zero_shot_model

    # On a GPU nothing would be exported, and the other machine may have none.
    settings = Settings().model_copy(update={"device": "cpu"})
    chosen = preset_named(preset or DEFAULT_PRESET)
    folders = []
    for each in dict.fromkeys([XCLIP.weights, *checkpoints.named_in(chosen)]):
        note(f"Fetching {each.repository}")
        folders.append(checkpoints.repository_folder(each))
    note("Preparing the backbone and the teachers")
    with tempfile.TemporaryDirectory() as scratch:
        # A first extraction exports the networks and compiles the kernels.
        video = Path(scratch, "drawn.mp4")
        draw_clip(video, "walk", 1, seconds=0.8)
        pipeline = Pipeline(Store(Path(scratch, "store")), chosen, settings)
        pipeline.extract(video, [Clip(video_id(video))], name=video.name)
    note("Preparing the Kinetics-400 model and the text encoder")
    zero_shot_model(None, settings)
    TextEncoder(XCLIP.weights, settings)(["walk"])

    prepared = [settings.cache_dir / name for name in ("networks", "zero-shot")]
    if as_json:
        print_json({"checkpoints": [*map(str, folders)], "prepared": [*map(str, prepared)]})
        return
    show("This machine needs no network now. For one that has none, copy these with their links")
    show("(tar or rsync -a) into its ~/.cache/huggingface/hub, or its $HF_HOME/hub:")
    show(*(f"  {folder}" for folder in folders))
    show("To spare it preparing them again, copy these into its cache folder, KINESIGHT_CACHE_DIR:")
    show(*(f"  {folder}" for folder in prepared))
