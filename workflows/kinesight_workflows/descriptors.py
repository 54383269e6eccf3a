"""What the teachers see, as arrays: `kinesight.extract`, and the files of the `extract` command."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from kinesight.arrays import Arrays
from kinesight.clips import Clip, Example
from kinesight.datasets.labels.formats import LABEL_ENDINGS
from kinesight.errors import VideoError
from kinesight.features import Features, boxes_suffix, npz_bytes
from kinesight.settings import Settings
from kinesight.storage.files import replacing
from kinesight.store import Store
from kinesight.video import is_frame_folder, open_video, video_id
from kinesight_trainer.recipe_files import read_recipe
from kinesight_workflows.dataset import ReadOptions, is_stored, read_dataset
from kinesight_workflows.extract import extract_clip
from kinesight_workflows.progress import OnProgress
from kinesight_workflows.terminal import show_progress

_LABEL_SUFFIXES = (*LABEL_ENDINGS, ".txt", ".list", ".lst")
_LONGEST_STEM_BYTES = 180


def extract(
    video: str | Path,
    *,
    start: float | None = None,
    end: float | None = None,
    preset: str | None = None,
    recipe: str | Path | None = None,
    frame_rate: float | None = None,
    settings: Settings | None = None,
    on_progress: OnProgress = show_progress,
) -> Arrays:
    """The arrays that `kinesight extract --out` writes, for a video or a range of it in seconds.

    They are kept in the store, so a second call computes nothing.

    >>> kinesight.extract("wave.mp4")["sdf_motion"].shape
    (3892,)
    """
    settings = (settings or Settings()).with_frame_rate(frame_rate)
    features = Features(Store(settings.store_url), read_recipe(preset, recipe).preset)
    with open_video(Path(video), settings=settings) as opened:
        opened.check_range(start, end)
        clip = Clip(video_id(Path(video), settings, opened), start, end)
    extract_clip(clip, Path(video), features, settings, on_progress)
    return features.descriptors(clip)


def gather_clips(
    sources: Iterable[Path],
    settings: Settings,
    on_progress: OnProgress,
    *,
    background: str | None = None,
    **options: Unpack[ReadOptions],
) -> tuple[list[Example], dict[Path, VideoError], int]:
    """The clips of any mix of videos and data sets, the unreadable videos, and rows left out."""
    examples, unreadable, left_out = [], {}, 0
    for source in sources:
        if _is_dataset(source, settings):
            dataset = read_dataset(source, settings, on_progress, background=background, **options)
            examples += dataset.examples
            left_out += dataset.left_out
            continue
        try:
            examples.append(Example(Clip(video_id(source, settings)), source.name, path=source))
        except VideoError as error:
            unreadable[source] = error
    return examples, unreadable, left_out


def write_npz(features: Features, example: Example, folder: Path) -> Path:
    """The video's id is in the name, so no clip of this run or an earlier one is overwritten."""
    clip, path = example.clip, Path(example.path or example.name)
    stem = os.fsencode(path.absolute().stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    whole = clip.start is None and clip.end is None
    span = "" if whole else f"-{clip.start or 0:.10g}-{clip.end or 0:.10g}"
    target = folder / f"{stem}-{clip.video_id[:12]}{span}{boxes_suffix(clip.boxes)}.npz"
    with replacing(target) as file:
        file.write(npz_bytes(features.descriptors(clip)))
    return target


def _is_dataset(source: Path, settings: Settings) -> bool:
    if not os.path.lexists(source) and is_stored(source, settings):
        return True
    if os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a name that is too long.
        return not is_frame_folder(source)
    return source.suffix.lower() in _LABEL_SUFFIXES
