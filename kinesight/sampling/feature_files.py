"""Reads features that the user computed elsewhere, in place of a backbone's."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kinesight.clips import VideoPath, ticks_between
from kinesight.errors import DataError, UsageError
from kinesight.specs.backbones import FeatureFiles
from kinesight.video import Source


def feature_file(spec: FeatureFiles, source: Source) -> Path:
    """For `walk/1.mp4`, the folder's `walk/1.npy`, or failing that its `1.npy`."""
    if not isinstance(source, VideoPath | str):
        raise UsageError("Features from files go by a video's path, so uploads cannot have them.")
    video = Path(source).absolute()
    places = [spec.folder / video.parent.resolve().name, spec.folder]
    for file in (place / f"{video.stem}.npy" for place in places):
        if file.is_file():
            return file
    raise DataError(f"{source} has no features: {spec.folder / video.stem}.npy does not exist.")


def read_features(
    spec: FeatureFiles, source: Source, ticks: range, video_seconds: float
) -> dict[str, np.ndarray]:
    """`frames` (spec.frames, spec.width): the means of equal parts of the clip."""
    file = feature_file(spec, source)
    rows = _load_rows(file, spec.width)
    total = len(ticks_between(None, None, video_seconds))
    edges = np.linspace(ticks.start, ticks.stop, spec.frames + 1) * len(rows) / total
    starts = edges[:-1].astype(int)
    stops = np.maximum(edges[1:].astype(int), starts + 1)
    frames = np.array([rows[a:b].mean(0, np.float32) for a, b in zip(starts, stops, strict=True)])
    if not np.isfinite(frames).all():
        raise DataError(f"{file} holds values that are not finite.")
    # Such features can have any scale, which might overflow the trainer's half precision.
    return {"frames": frames / (np.linalg.norm(frames, axis=1).mean() + 1e-12)}


def check_feature_files(spec: FeatureFiles, videos: Iterable[Path]) -> None:
    """Each video has a usable file, and shares it with no other."""
    owners: dict[Path, Path] = {}
    for video in videos:
        file = feature_file(spec, video)
        if owners.setdefault(file, video) != video:
            raise DataError(f"{file} would be the features of both {owners[file]} and {video}.")
        _load_rows(file, spec.width)


def _load_rows(file: Path, width: int) -> np.ndarray:
    """(time, width), left on disk."""
    try:
        rows = np.atleast_2d(np.load(file, mmap_mode="r"))
    except (OSError, ValueError, EOFError):
        raise DataError(f"{file} is not a readable .npy file of numbers.") from None
    if rows.dtype.kind not in "fiu" or rows.shape[1:] != (width,) or not len(rows):
        raise DataError(
            f"{file} holds {rows.dtype} of shape {rows.shape}, not numbers in rows of {width}."
        )
    return rows
