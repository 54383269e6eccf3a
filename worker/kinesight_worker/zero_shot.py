"""Model folders made from class names alone."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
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

# Names the cached head and, through their versions, the cached folders. Change it with the head.
_HEAD_KEY = f"{XCLIP.key}-zero-shot-3"


def zero_shot_model(
    labels: Sequence[str] | None, settings: Settings, background: str | None = None
) -> Path:
    """A cached model folder for these labels, or with None for the classes of Kinetics-400.

    Timelines do not report the `background` phrase. It joins the labels if it is not among them.
    """
    background = (background or "").strip() or None
    if labels is not None:
        labels = _distinct([*labels, background or ""])
        if len(labels) < 2:
            raise UsageError('Give two labels or more to choose between, as in "walk,run".')
        if len(labels) > MAX_CLASSES:
            raise UsageError(f"{len(labels):,} labels are over the limit of {MAX_CLASSES:,}.")
    digest = hashlib.sha256(json.dumps([_HEAD_KEY, labels, background]).encode()).hexdigest()[:12]
    version = f"{'zero-shot' if labels else 'kinetics400'}-{digest}"

    def write(folder: Path) -> None:
        classes = labels or _distinct([*_kinetics_names(), background or ""])
        card = model_card.ModelCard(
            version=version,
            classes=tuple(classes),
            preset=Preset(backbone=XCLIP, teachers=()),
            background=background,
        )
        _write(folder, card, settings)

    return cached(settings.cache_dir / "zero-shot" / version, write)


def _distinct(labels: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(label.strip() for label in labels if label.strip()))


def _write(folder: Path, card: model_card.ModelCard, settings: Settings) -> None:
    from kinesight_worker.networks.text import TextEncoder

    folder.mkdir()
    backbone, encoder = Backbone(XCLIP, settings), TextEncoder(XCLIP.weights, settings)
    # Links keep each list of labels from costing another copy of the networks.
    (folder / model_card.BACKBONE_FILE).hardlink_to(backbone.export())
    head = exported(_HEAD_KEY, lambda: _build_head(backbone, encoder), settings)
    (folder / model_card.HEAD_FILE).hardlink_to(head)
    text = encoder(card.classes)
    (folder / model_card.CONSTANTS_FILE).write_bytes(safetensors.numpy.save({"text": text[None]}))
    model_card.write_card(folder, card)


def _build_head(backbone: Backbone, encoder: Callable[[Sequence[str]], np.ndarray]) -> Blueprint:
    from kinesight_worker.backbones.xclip import zero_shot_blueprint
    from kinesight_worker.networks.zero_shot_familiarity import texture_clips, with_familiarity

    textures = np.array(
        [[backbone.encode(clip)["video"] for clip in clips] for clips in texture_clips(XCLIP)]
    )
    # X-CLIP was trained on these names, so it ranks them better than other phrases.
    vocabulary = encoder(_kinetics_names())
    return with_familiarity(zero_shot_blueprint(XCLIP.weights), vocabulary, textures)


def _kinetics_names() -> list[str]:
    from torchvision.models.video import R3D_18_Weights

    return R3D_18_Weights.KINETICS400_V1.meta["categories"]
