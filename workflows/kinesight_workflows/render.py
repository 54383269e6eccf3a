"""Draws what the teachers see in a video, as a video or as a contact sheet."""

from itertools import count
from pathlib import Path

import cv2

from kinesight.clips import Clip
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.overlays import contact_sheet, write_video
from kinesight.settings import Settings
from kinesight.storage.files import replacing
from kinesight.video import open_video, video_id
from kinesight_workflows.extract import extract_clip
from kinesight_workflows.progress import OnProgress, Progress


def render_teachers(
    video: Path,
    start: float,
    end: float | None,
    out: Path,
    features: Features,
    settings: Settings,
    on_progress: OnProgress,
) -> None:
    """The ending of `out` says which of the two it is."""
    suffix = out.suffix.lower()
    if suffix not in (".mp4", ".png", ".jpg", ".jpeg"):
        raise UsageError(f"--out must end in .mp4, .png or .jpg, and {out} does not.")
    with open_video(video, settings=settings) as opened:
        if out.exists() and out.samefile(video):
            raise UsageError(f"--out would overwrite {video} itself.")
        opened.check_range(start, end)
        clip = Clip(video_id(video, settings, opened), start, end)
        with replacing(out) as file:
            extract_clip(clip, video, features, settings, on_progress)
            if suffix == ".mp4":
                drawn, total = count(1), len(features.ticks(clip))
                write_video(
                    opened,
                    features,
                    clip,
                    file,
                    lambda _: on_progress(Progress("Drawing", next(drawn) / total)),
                )
            else:
                sheet = contact_sheet(opened, features, clip)
                file.write(cv2.imencode(suffix, sheet[..., ::-1])[1].tobytes())
