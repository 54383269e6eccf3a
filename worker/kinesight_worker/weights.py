"""Pretrained models from Hugging Face, at pinned revisions and never with a random layer."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

from kinesight.errors import FormatError, UnavailableError
from kinesight.specs import Weights


def download(weights: Weights) -> Path:
    """The folder that holds the checkpoint. A cached revision needs no network."""
    disable_progress_bars()
    try:
        folder = snapshot_download(
            weights.repository,
            revision=weights.revision,
            allow_patterns=["*.json", "*.txt", "*.safetensors"],
        )
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UnavailableError(
            f"The model {weights.repository} could not be downloaded: {cause}"
        ) from error
    return Path(folder)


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
