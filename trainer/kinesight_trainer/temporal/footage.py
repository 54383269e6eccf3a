"""The training recordings' features, ready for random access in memory that stays flat."""

import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors.blocks import normalised
from kinesight.features import Features
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import FIELDS, HISTOGRAMS_SHAPE, MOMENT_SNIPPETS, SNIPPET_TICKS
from kinesight_trainer.data.codebooks import fit_projection
from kinesight_trainer.temporal.network import APPEARANCE_SIZE
from kinesight_trainer.temporal.targets import Targets

_SNIPPET_BYTES = math.prod(HISTOGRAMS_SHAPE)
_SAMPLE_CHUNKS = 400
_KNOWN_LOOKS = 512
# A picture whose cosine with some training picture reaches this is familiar. Where the training
# recordings differ more than that among themselves, the limit is lower.
_FAMILIAR_COSINE = 0.55
_REJECTED_SHARE = 0.02


class Footage:
    """`constants` are for the served encoder. The histograms wait in the `scratch` file.

    Each of the `clips` starts with a chunk.
    """

    def __init__(
        self,
        features: Features,
        clips: Sequence[Clip],
        targets: Sequence[Targets],
        scratch: BinaryIO,
        random: np.random.Generator,
    ) -> None:
        self.targets, self._scratch = targets, scratch
        self.constants = fitted = _fit_constants(features, clips, targets, random)
        self.appearances: list[np.ndarray] = []
        self._offsets = []
        for clip in clips:
            self._offsets.append(scratch.tell())
            rows = []
            for chunk in _chunks(features, clip):
                stored = features.snippets(clip.video_id, chunk)
                scratch.write(stored["histograms"].tobytes())
                centred = stored["appearance"] - fitted["appearance_mean"]
                rows.append(centred @ fitted["appearance_axes"])
            self.appearances.append(np.concatenate(rows))

    def histograms(self, video: int, snippets: np.ndarray) -> np.ndarray:
        """Of ascending snippets that lie close together."""
        first, count = int(snippets[0]), int(snippets[-1] - snippets[0]) + 1
        self._scratch.seek(self._offsets[video] + first * _SNIPPET_BYTES)
        rows = np.frombuffer(self._scratch.read(count * _SNIPPET_BYTES), np.uint8)
        return rows.reshape(count, *HISTOGRAMS_SHAPE)[snippets - first]


def _chunks(features: Features, clip: Clip) -> list[range]:
    ticks = features.ticks(clip)
    return [ticks[at : at + CHUNK_TICKS] for at in range(0, len(ticks), CHUNK_TICKS)]


def _fit_constants(
    features: Features,
    clips: Sequence[Clip],
    targets: Sequence[Targets],
    random: np.random.Generator,
) -> Arrays:
    videos, cells, looks, appearances = map(
        np.concatenate, zip(*_samples(features, clips, targets, random), strict=True)
    )
    by_field = cells.reshape(-1, FIELDS, HISTOGRAMS_SHAPE[2] // FIELDS).astype(np.float32)
    mean, spread = (
        each.repeat(by_field.shape[2]) for each in (by_field.mean((0, 2)), by_field.std((0, 2)) + 1)
    )
    projection = fit_projection(appearances.astype(np.float32), APPEARANCE_SIZE)
    # Half whitening, so that the strongest few directions do not take all the attention.
    deviations = np.sqrt(projection["variances"] + 1e-6)
    axes = projection["components"].T / np.sqrt(deviations * deviations.mean())
    known = random.permutation(len(looks))[:_KNOWN_LOOKS]
    looks = normalised(looks.astype(np.float32))
    elsewhere = np.where(videos[:, None] == videos[known], -1, looks @ looks[known].T).max(axis=1)
    least = np.quantile(elsewhere, _REJECTED_SHARE) if len(set(videos)) > 1 else 1
    constants = {
        "histogram_mean": mean,
        "histogram_spread": spread,
        "appearance_mean": projection["mean"],
        "appearance_axes": axes,
        "known_looks": looks[known],
        "least_cosine": np.array(min(least, _FAMILIAR_COSINE)),
    }
    return {name: array.astype(np.float32) for name, array in constants.items()}


def _samples(
    features: Features,
    clips: Sequence[Clip],
    targets: Sequence[Targets],
    random: np.random.Generator,
) -> Iterator[tuple[np.ndarray, ...]]:
    """Moments that are trained on, from chunks drawn so that rare classes are among them."""
    per_chunk = CHUNK_TICKS // SNIPPET_TICKS
    rarity = 1 / np.maximum(1, sum(each.truth.sum(axis=0) for each in targets))
    chunks, chances = [], []
    for video, clip in enumerate(clips):
        by_snippet = targets[video].truth @ rarity
        chances.append(np.add.reduceat(by_snippet, range(0, len(by_snippet), per_chunk)))
        chunks += [(video, at, chunk) for at, chunk in enumerate(_chunks(features, clip))]
    shares = np.concatenate(chances)
    count = min(_SAMPLE_CHUNKS, int(np.count_nonzero(shares)))
    for drawn in random.choice(len(chunks), count, replace=False, p=shares / shares.sum()):
        video, at, chunk = chunks[drawn]
        stored = features.snippets(clips[video].video_id, chunk)
        weights = targets[video].weights[at * per_chunk :][:per_chunk]
        kept = np.add.reduceat(weights, range(0, len(weights), MOMENT_SNIPPETS)) > 0
        cells = stored["histograms"][::MOMENT_SNIPPETS][kept]
        yield np.full(kept.sum(), video), cells, stored["look"][kept], stored["appearance"][kept]
