"""Puts a new model into a folder so that no interruption loses the old one or the new one."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kinesight.errors import KinesightError, UsageError
from kinesight.inference.model_card import CARD_FILE, NEXT_FOLDER, file_names, read_card
from kinesight.presets import Preset
from kinesight.storage.files import make_folder, replacing

_STAGING = ".kinesight-staging"


@contextmanager
def replacing_model(out: Path, preset: Preset, cache_dir: Path) -> Iterator[Path]:
    """An empty folder to build a model in. If that succeeds, it becomes the model of `out`.

    One rename commits it, and from then on it is what readers load, wherever this is stopped.
    """
    staging = out / _STAGING
    make_folder(out)
    with _alone_in(out, cache_dir):
        _install_next(out)
        own = _own_files(out)
        for name in file_names(preset):
            if name not in own and (out / name).exists():
                raise UsageError(f"{out / name} is not a model's file: choose another --out.")
        # What killed runs have left.
        for path in out.glob(".kinesight-*"):
            if path.is_dir():
                shutil.rmtree(path)
            elif path.suffix == ".partial":
                path.unlink()
        make_folder(staging)
        try:
            yield staging
            for file in staging.iterdir():
                _flush(file)
            staging.rename(out / NEXT_FOLDER)
            _install_next(out)
        finally:
            _install_next(out)  # Finishes what Ctrl-C has interrupted.
            shutil.rmtree(staging, ignore_errors=True)


def _install_next(out: Path) -> None:
    """Can be repeated. The old card goes first and the new one comes last."""
    new = out / NEXT_FOLDER
    if new.is_dir():
        for name in reversed(_own_files(out)):
            (out / name).unlink(missing_ok=True)
        for file in sorted(new.iterdir(), key=lambda file: file.name == CARD_FILE):
            with file.open("rb") as source, replacing(out / file.name) as copy:
                shutil.copyfileobj(source, copy)
            _flush(out / file.name)
        shutil.rmtree(new.rename(out / _STAGING))


def _flush(path: Path) -> None:
    """A copy must outlast a power cut before the other one is deleted."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _own_files(out: Path) -> list[str]:
    with suppress(KinesightError):
        return read_card(out).file_names
    return []


@contextmanager
def _alone_in(out: Path, cache_dir: Path) -> Iterator[None]:
    name = hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]
    try:
        lock = FileLock(cache_dir / "locks" / name).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another run is training into {out}: choose another --out.") from None
    with lock:
        yield
