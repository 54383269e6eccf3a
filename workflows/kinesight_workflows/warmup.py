"""A first extraction, on a drawn clip, after which a pipeline has all that it needs at hand."""

from pathlib import Path

from kinesight.clips import Clip
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_cli.demo import draw_clip
from kinesight_worker.pipeline import Pipeline


def warmed_up_pipeline(scratch: Path, preset: Preset, settings: Settings) -> Pipeline:
    """Its weights are downloaded, its networks exported and loaded, and its kernels compiled.

    It stores nothing outside the folder `scratch`.
    """
    video = scratch / "drawn.mp4"
    draw_clip(video, "walk", 1, seconds=0.8)
    pipeline = Pipeline(Store(scratch / "store"), preset, settings)
    pipeline.extract(video, [Clip(video_id(video))], name=video.name)
    return pipeline
