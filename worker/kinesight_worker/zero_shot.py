"""Model folders made from class names alone."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from kinesight.clips import MAX_CLASSES
from kinesight.errors import UsageError
from kinesight.inference import model_card
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import XCLIP
from kinesight_worker.backbones import Backbone
from kinesight_worker.cache import cached
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import exported


def zero_shot_model(labels: Sequence[str] | None, settings: Settings) -> Path:
    """A cached model folder for these labels, or with None for the classes of Kinetics-400."""
    if labels is not None:
        labels = list(dict.fromkeys(label.strip() for label in labels if label.strip()))
        if len(labels) < 2:
            raise UsageError('Give two labels or more to choose between, as in "walk,run".')
        if len(labels) > MAX_CLASSES:
            raise UsageError(f"{len(labels):,} labels are over the limit of {MAX_CLASSES:,}.")
    digest = hashlib.sha256(json.dumps([XCLIP.key, labels]).encode()).hexdigest()[:12]
    version = f"{'zero-shot' if labels else 'kinetics400'}-{digest}"
    return cached(
        settings.cache_dir / "zero-shot" / version,
        lambda folder: _write(folder, version, labels or _kinetics_names(), settings),
    )


def _write(folder: Path, version: str, labels: Sequence[str], settings: Settings) -> None:
    from kinesight_worker.networks.text import TextEncoder

    folder.mkdir()
    # Links keep each list of labels from costing another copy of the networks.
    (folder / model_card.BACKBONE_FILE).hardlink_to(Backbone(XCLIP, settings).export())
    head = exported(f"{XCLIP.key}-zero-shot", _build_head, settings)
    (folder / model_card.HEAD_FILE).hardlink_to(head)
    text = TextEncoder(XCLIP.weights, settings)(labels)
    (folder / model_card.CONSTANTS_FILE).write_bytes(safetensors.numpy.save({"text": text[None]}))
    preset = Preset(teachers=())
    card = model_card.ModelCard(version=version, classes=tuple(labels), preset=preset)
    model_card.write_card(folder, card)


def _build_head() -> Blueprint:
    from kinesight_worker.backbones.xclip import zero_shot_blueprint

    return zero_shot_blueprint(XCLIP.weights)


def _kinetics_names() -> list[str]:
    from torchvision.models.video import R3D_18_Weights

    return R3D_18_Weights.KINETICS400_V1.meta["categories"]
