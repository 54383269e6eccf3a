"""Fetches and prepares all that a preset needs, for a machine with no network."""

import tempfile
from pathlib import Path

from kinesight.clips import Clip
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import XCLIP
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_worker.networks import checkpoints
from kinesight_worker.networks.text import TextEncoder
from kinesight_worker.pipeline import Pipeline
from kinesight_worker.zero_shot import zero_shot_model
from kinesight_workflows.drawn_clips import draw_clip
from kinesight_workflows.progress import OnProgress, Progress


def download_models(preset: Preset, settings: Settings, on_progress: OnProgress) -> list[Path]:
    """Returns the checkpoints' folders. What is prepared from them goes into the cache."""
    folders = []
    for each in dict.fromkeys([XCLIP.weights, *checkpoints.named_in(preset)]):
        on_progress(Progress(f"Fetching {each.repository}"))
        folders.append(checkpoints.repository_folder(each))
    on_progress(Progress("Preparing the backbone and the teachers"))
    with tempfile.TemporaryDirectory() as scratch:
        # A first extraction exports the networks and compiles the kernels.
        video = Path(scratch, "drawn.mp4")
        draw_clip(video, "walk", 1, seconds=0.8)
        pipeline = Pipeline(Store(Path(scratch, "store")), preset, settings)
        pipeline.extract(video, [Clip(video_id(video))], name=video.name)
    on_progress(Progress("Preparing the Kinetics-400 model and the text encoder"))
    zero_shot_model(None, settings)
    TextEncoder(XCLIP.weights, settings)(["walk"])
    return folders
