"""Pretrained models from Hugging Face, at pinned revisions and never with a random layer."""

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
from kinesight.specs.base import Weights

_FILES = ["*.json", "*.txt", "*.safetensors"]
_PATIENCE_SECONDS = 20


def download(weights: Weights) -> Path:
    """The folder that holds the checkpoint. A cached revision makes no request at all."""
    repository, revision = weights.repository, weights.revision
    if Path(repository).is_absolute():
        if not Path(repository).is_dir():
            raise NotFoundError(f"The model folder {repository} does not exist.")
        return Path(repository)
    disable_progress_bars()
    snapshot = partial(snapshot_download, repository, revision=revision, allow_patterns=_FILES)
    with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
        # Without the list of its files, half a checkpoint would pass for a whole one.
        get_cached_repo_tree(repository, revision=revision)
        return Path(snapshot(local_files_only=True))
    try:
        # This fails at once with no network, where a download would retry for half a minute.
        model_info(repository, revision=revision, timeout=_PATIENCE_SECONDS)
        return Path(snapshot())
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UnavailableError(
            f"The model {weights.repository} could not be downloaded ({cause}); for a machine "
            "with no network, run `kinesight download` on another and copy what it lists."
        ) from error


def repository_folder(weights: Weights) -> Path:
    """Downloads the checkpoint, and gives the folder of the cache that has its files and links."""
    return download(weights).parent.parent


def named_in(settings: object) -> Iterator[Weights]:
    """Every checkpoint that a preset, or any part of one, names."""
    if isinstance(settings, Weights):
        yield settings
    elif isinstance(settings, BaseModel | tuple):
        for part in settings:  # A model's parts are pairs of a field's name and value.
            yield from named_in(part)


def load_transformers(model_class: Any, weights: Weights, **options: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = model_class.from_pretrained(
        download(weights), output_loading_info=True, **options
    )
    _refuse_missing(weights, report["missing_keys"])
    return model.eval().requires_grad_(False)


def load_timm(weights: Weights) -> Any:
    import timm

    try:
        model = timm.create_model(f"local-dir:{download(weights)}", pretrained=True)
    except RuntimeError as error:
        raise FormatError(f"The checkpoint {weights.repository} is incomplete: {error}") from error
    return model.eval().requires_grad_(False)


def _refuse_missing(weights: Weights, missing: set[str]) -> None:
    if missing:
        raise FormatError(
            f"The checkpoint {weights.repository} lacks {len(missing)} weights, "
            f"such as {min(missing)}."
        )
