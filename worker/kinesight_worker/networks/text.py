"""Phrases in the space of X-CLIP's clip embeddings."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from tokenizers import Tokenizer

from kinesight.settings import Settings
from kinesight.specs.base import Checkpoint
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.checkpoints import download
from kinesight_worker.networks.network import Network

_LONGEST_PHRASE_TOKENS = 77


class TextEncoder:
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        self._checkpoint = checkpoint
        self._network = Network(f"xclip-text-{checkpoint.short_revision}", self._build, settings)

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        """(phrases, 512). Class names such as `kick_ball` and `PlayingGuitar` are read as words."""
        encodings = self._tokenizer.encode_batch([as_words(phrase) for phrase in phrases])
        return self._network(tokens=np.array([each.ids for each in encodings], np.int64))["text"]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        folder = download(self._checkpoint, checked="*.json")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.enable_padding()
        tokenizer.enable_truncation(_LONGEST_PHRASE_TOKENS)
        return tokenizer

    def _build(self) -> Blueprint:
        from kinesight_worker.backbones.xclip import text_blueprint

        return text_blueprint(self._checkpoint)


def as_words(name: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)
