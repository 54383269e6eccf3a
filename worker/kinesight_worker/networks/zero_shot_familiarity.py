"""Whether a clip shows any of a zero-shot model's labels. A softmax always names one of them."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.specs.backbones import BackboneSpec
from kinesight_worker.networks.blueprint import Blueprint

# The spread of the correlation between a clip and a phrase that has nothing to do with it.
_CHANCE_CORRELATION = 0.125
# Long lists repeat themselves, so beyond about ten labels chance does no better.
_ENOUGH_CORRELATION = 0.27
# A clip that is more similar than this to random textures is an empty scene.
_TEXTURE_SIMILARITY = 0.67
# Dark footage resembles textures too, so what darkening adds to them counts against.
_DARKNESS_WEIGHT = 2
_TEXTURE_CLIPS = 12


class WithFamiliarity(nn.Module):
    """Adds `familiarity` (batch,), which is below 0 for a clip that shows none of the labels.

    X-CLIP's cosines vary more between clips than between phrases, so no threshold suits them.
    Instead the clip and each label are compared with a vocabulary of actions, and the two lists
    of similarities must correlate. Phrases cannot tell an empty scene, in which X-CLIP sees
    whatever is usually done there, but its similarity to random textures can.
    """

    def __init__(self, head: nn.Module, vocabulary: np.ndarray, textures: np.ndarray) -> None:
        super().__init__()
        phrases = normalize(torch.tensor(vocabulary))
        self.head, self.mean_phrase = head, phrases.mean(dim=0)
        self.vocabulary = (phrases - self.mean_phrase).T
        lit, dark = normalize(normalize(torch.tensor(textures), dim=2).mean(dim=1))
        self.texture = lit - _DARKNESS_WEIGHT * (dark - lit)

    def forward(self, video: Tensor, patches: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        [scores] = self.head(video, patches, text)
        video, labels = normalize(video), normalize(text, dim=-1) - self.mean_phrase
        profiles = normalize(labels @ self.vocabulary, dim=-1)
        correlations = (profiles * normalize(video @ self.vocabulary)[:, None]).sum(dim=-1)
        # The best of n labels reaches about sqrt(2 ln n) deviations by chance.
        chance = _CHANCE_CORRELATION * (2 * torch.ones_like(scores).sum(dim=1).log()).sqrt()
        is_named = correlations.amax(dim=1) - chance.clamp(max=_ENOUGH_CORRELATION)
        return scores, torch.minimum(is_named, _TEXTURE_SIMILARITY - video @ self.texture)


def with_familiarity(head: Blueprint, vocabulary: np.ndarray, textures: np.ndarray) -> Blueprint:
    """The arrays are embeddings: of phrases (n, width), and of `texture_clips` (2, n, width)."""
    module = WithFamiliarity(head.module, vocabulary, textures)
    return replace(head, module=module, outputs=(*head.outputs, "familiarity"))


def texture_clips(spec: BackboneSpec) -> np.ndarray:
    """(2, clips, frames, height, width, 3) uint8: still, tinted noise, well lit and dark."""
    random, pictures = np.random.default_rng(0), []
    for number in range(_TEXTURE_CLIPS):
        cells = random.normal(size=np.rint(2 ** random.uniform(1, 5.5, 2)).astype(int))
        edges = cv2.INTER_NEAREST if number % 2 else cv2.INTER_CUBIC
        noise = random.uniform(5, 50) * cv2.resize(cells, spec.size_wh, interpolation=edges)
        pictures.append(noise[..., None] + random.uniform(60, 200) + random.normal(0, 15, 3))
    clips = np.clip(pictures, 0, 255).astype(np.uint8)[:, None].repeat(spec.frames, axis=1)
    return np.stack([clips, clips // 4])
