"""Writing a command's output files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kinesight.errors import UsageError


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"The folder {folder} cannot be made: {error.strerror}.") from error


@contextmanager
def filling(folder: Path, *, last: str = "") -> Iterator[Path]:
    """An empty folder whose files move to `folder` on success, so a failed run harms nothing.

    The file named `last` is absent meanwhile, so that a reader never takes a mixture as whole.
    """
    make_folder(folder)
    try:
        staging = tempfile.TemporaryDirectory(prefix=".kinesight-", dir=folder)
    except OSError as error:
        raise UsageError(f"Nothing can be written to {folder}: {error.strerror}.") from None
    with staging as name:
        yield Path(name)
        if last:
            (folder / last).unlink(missing_ok=True)
        for file in sorted(Path(name).iterdir(), key=lambda file: file.name == last):
            file.replace(folder / file.name)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    make_folder(path.parent)
    draft = path.with_name(f".kinesight-{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
