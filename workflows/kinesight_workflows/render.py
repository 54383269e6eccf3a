"""Draws what the teachers see in a video, or its timeline, as a video or as a contact sheet."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from kinesight.clips import Clip, ticks_between
from kinesight.errors import UsageError
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.overlays import contact_sheet, write_mp4, write_video
from kinesight.overlays.subjects import timeline_pictures
from kinesight.settings import Settings
from kinesight.storage.files import replacing
from kinesight.timeline import timeline
from kinesight.timeline.decoder import Threshold
from kinesight.timeline.scope import Scope
from kinesight.video import Video, open_video, video_id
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
    from kinesight_workflows.extract import extract_clip  # A plain install lacks what it needs.

    with _rendering(video, start, end, out, settings) as (opened, file):
        clip = Clip(video_id(video, settings, opened), start, end)
        extract_clip(clip, video, features, settings, on_progress)
        if _is_video(out):
            drawn, total = count(1), len(features.ticks(clip))
            write_video(
                opened,
                features,
                clip,
                file,
                lambda _: on_progress(Progress("Drawing", next(drawn) / total)),
            )
        else:
            file.write(_encoded(contact_sheet(opened, features, clip), out))


def render_timeline(
    video: Path,
    start: float,
    end: float | None,
    out: Path,
    predictor: Predictor,
    scope: Scope,
    threshold: Threshold,
    on_progress: OnProgress,
) -> None:
    """The timeline is that of the whole video, as `predict` gives it, whatever part is drawn."""
    with _rendering(video, start, end, out, predictor.settings) as (opened, file):
        found = timeline(
            predictor,
            video,
            threshold=threshold,
            scope=scope,
            on_progress=lambda done: on_progress(Progress("Watching", done)),
        )
        shown = ticks_between(start, end, opened.seconds)
        if _is_video(out):

            def pictures() -> Iterator[np.ndarray]:
                for done, each in enumerate(
                    timeline_pictures(opened, found, scope, shown, shown), 1
                ):
                    yield each
                    on_progress(Progress("Drawing", done / len(shown)))

            write_mp4(file, pictures())
        else:
            ticks = [shown[(2 * part + 1) * len(shown) // 8] for part in range(4)]
            sheet = [*timeline_pictures(opened, found, scope, ticks, shown)]
            file.write(_encoded(np.vstack([np.hstack(sheet[:2]), np.hstack(sheet[2:])]), out))


@contextmanager
def _rendering(
    video: Path, start: float, end: float | None, out: Path, settings: Settings
) -> Iterator[tuple[Video, BinaryIO]]:
    """Refuses what cannot work before any work is done."""
    if out.suffix.lower() not in (".mp4", ".png", ".jpg", ".jpeg"):
        raise UsageError(f"--out must end in .mp4, .png or .jpg, and {out} does not.")
    with open_video(video, settings=settings) as opened:
        if out.exists() and out.samefile(video):
            raise UsageError(f"--out would overwrite {video} itself.")
        opened.check_range(start, end)
        with replacing(out) as file:
            yield opened, file


def _is_video(out: Path) -> bool:
    return out.suffix.lower() == ".mp4"


def _encoded(picture: np.ndarray, out: Path) -> bytes:
    return cv2.imencode(out.suffix.lower(), picture[..., ::-1])[1].tobytes()
