"""Writes many videos' trajectories into one folder, in parallel and overwriting nothing."""

import filecmp
import itertools
from collections.abc import Iterator
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from kinesight.errors import KinesightError, UsageError
from kinesight.settings import Settings
from kinesight_worker.trajectories import save_trajectories


def write_trajectories(
    videos: list[str], out: Path, settings: Settings
) -> Iterator[tuple[str, tuple[int, Path] | KinesightError]]:
    """Each video in order, with its number of trajectories and their file, or an error."""
    videos = list(dict.fromkeys(videos))
    threads = min(len(videos), settings.threads)
    share = settings.with_threads(settings.threads // threads)
    cv2.setNumThreads(1)
    try:
        out.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".unfinished-", dir=out, ignore_cleanup_errors=True)
    except OSError as error:
        raise UsageError(f"{out} cannot be used as the output folder: {error.strerror}.") from None

    names = _Names(out, videos)
    drafts = [Path(scratch.name, f"{index}.npy") for index in range(len(videos))]
    # Unlike an executor, this pool does not wait for running videos after Ctrl-C.
    with scratch, ThreadPool(threads) as pool:
        save = partial(save_trajectories, settings=share)
        jobs = [pool.apply_async(save, pair) for pair in zip(videos, drafts, strict=True)]
        for video, draft, job in zip(videos, drafts, jobs, strict=True):
            try:
                yield video, (job.get(), names.publish(draft, video))
            except KinesightError as error:
                yield video, error
            except OSError as error:
                yield (
                    video,
                    KinesightError(f"{video} could not be saved in {out}: {error.strerror}."),
                )
            draft.unlink(missing_ok=True)


class _Names:
    """Gives out <stem>.npy, then <stem>-2.npy. A file with the same rows is reused, not doubled."""

    def __init__(self, out: Path, videos: list[str]) -> None:
        self._out = out
        self._stems = {_stem(video).casefold() for video in videos}
        self._given: set[str] = set()

    def publish(self, draft: Path, video: str) -> Path:
        stem = _stem(video)
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        spare = (name for name in numbered if name.casefold() not in self._stems)
        name = next(name for name in itertools.chain([stem], spare) if self._claim(name, draft))
        self._given.add(name.casefold())
        return draft.replace(self._out / f"{name}.npy")

    def _claim(self, name: str, draft: Path) -> bool:
        if name.casefold() in self._given:
            return False
        path = self._out / f"{name}.npy"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return path.is_file() and filecmp.cmp(path, draft, shallow=False)
        return True


def _stem(video: str) -> str:
    path = Path(video)
    return path.resolve().name if path.is_dir() else path.stem
