"""Pretrained models from Hugging Face, at pinned revisions. Missing weights are an error."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import get_cached_repo_tree, model_info, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError
from huggingface_hub.utils import disable_progress_bars
from pydantic import BaseModel

from kinesight.errors import FormatError, NotFoundError, UnavailableError
from kinesight.specs.base import Checkpoint

_FILES = ["*.json", "*.txt", "*.safetensors"]
_PATIENCE_SECONDS = 20


def download(checkpoint: Checkpoint, *, checked: str = "*") -> Path:
    """The folder that holds the checkpoint. An intact cached revision makes no request at all.

    Files that match the pattern `checked` are downloaded again if they are damaged.
    """
    repository, revision = checkpoint.repository, checkpoint.revision
    if Path(repository).is_absolute():
        if not Path(repository).is_dir():
            raise NotFoundError(f"The model folder {repository} does not exist.")
        return Path(repository)
    disable_progress_bars()
    snapshot = partial(snapshot_download, repository, revision=revision, allow_patterns=_FILES)
    damaged: list[str] = []
    with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
        # Without the list of its files, half a checkpoint would pass for a whole one.
        get_cached_repo_tree(repository, revision=revision)
        folder = Path(snapshot(local_files_only=True))
        damaged = [file.name for file in folder.glob(checked) if _is_damaged(file)]
        if not damaged:
            return folder
    try:
        # This fails at once with no network, where a download would retry for half a minute.
        model_info(repository, revision=revision, timeout=_PATIENCE_SECONDS)
        if damaged:
            snapshot(allow_patterns=damaged, force_download=True)
        return Path(snapshot())
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0].partition(". ")[0].rstrip(".")
        what = f"The damaged {damaged[0]} of the model" if damaged else "The model"
        raise UnavailableError(
            f"{what} {checkpoint.repository} could not be downloaded ({cause}); for a machine "
            "with no network, run `kinesight download` on another and copy what it lists."
        ) from error


def _is_damaged(file: Path) -> bool:
    """The hub's cache links each file to one named by its SHA-256, or if small by its Git id."""
    name = file.readlink().name if file.is_symlink() else ""
    if len(name) not in (40, 64):
        return False
    git_id = partial(hashlib.sha1, b"blob %d\0" % file.stat().st_size)
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, git_id if len(name) == 40 else hashlib.sha256)
    return digest.hexdigest() != name


def repository_folder(checkpoint: Checkpoint) -> Path:
    """Downloads the checkpoint, and gives the folder of the cache that has its files and links."""
    return download(checkpoint).parent.parent


def named_in(settings: object) -> Iterator[Checkpoint]:
    """Every checkpoint that a preset, or any part of one, names."""
    if isinstance(settings, Checkpoint):
        yield settings
    elif isinstance(settings, BaseModel | tuple):
        for part in settings:  # A model's parts are pairs of a field's name and value.
            yield from named_in(part)


def load_transformers(model_class: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = model_class.from_pretrained(
        download(checkpoint), output_loading_info=True, **options
    )
    _refuse_missing(checkpoint, report["missing_keys"])
    return model.eval().requires_grad_(False)


def load_timm(checkpoint: Checkpoint) -> Any:
    import timm

    try:
        model = timm.create_model(f"local-dir:{download(checkpoint)}", pretrained=True)
    except RuntimeError as error:
        raise FormatError(
            f"The checkpoint {checkpoint.repository} is incomplete: {error}"
        ) from error
    return model.eval().requires_grad_(False)


def _refuse_missing(checkpoint: Checkpoint, missing: set[str]) -> None:
    if missing:
        raise FormatError(
            f"The checkpoint {checkpoint.repository} lacks {len(missing)} weights, "
            f"such as {min(missing)}."
        )
