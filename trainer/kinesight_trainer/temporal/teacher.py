"""The trajectory teacher's part in a temporal model: what moves how, at each place and time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from kinesight.clips import TICKS_PER_SECOND, Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.splits import stable_random
from kinesight.features import Features
from kinesight.sampling.chunks import CHUNK_TICKS
from kinesight.sampling.snippets import SNIPPET_TICKS
from kinesight.specs.teachers import Trajectories
from kinesight_trainer.pathway.targets import TrajectoryTargets, teacher_losses
from kinesight_trainer.temporal.network import PATCHES_HW, WIDTH

_WATCHED_CHUNKS = 12
_CODE_SIZE = 32
_BATCH_SNIPPETS = 32


def watched_chunks(dataset: Dataset) -> list[Example]:
    """The few chunks that the teacher watches. Most stay the same as the labels change.

    Unlabelled recordings count as labelled ones do. Background comes last, as little moves in it.
    """
    seconds, chunks, tested = CHUNK_TICKS / TICKS_PER_SECOND, {}, set()
    for example in sorted(dataset.examples, key=lambda e: e.labels != (dataset.background,)):
        start, end = dataset.span(example)
        for number in range(int(start / seconds), math.ceil(end / seconds)):
            clip = Clip(example.clip.video_id, number * seconds, (number + 1) * seconds)
            chunks[clip] = Example(clip, example.name, example.labels, path=example.path)
            if example.split == "test":
                tested.add(clip)
    return sorted(
        (example for clip, example in chunks.items() if clip not in tested),
        key=lambda e: (e.labels == (dataset.background,), stable_random(e.clip)),
    )[:_WATCHED_CHUNKS]


class TeacherTargets:
    """The snippets of the watched chunks, each with the trajectories that passed its patches."""

    def __init__(
        self,
        features: Features,
        clips: Sequence[Clip],
        teacher: Trajectories,
        random: np.random.Generator,
    ) -> None:
        self._random = random
        targets = TrajectoryTargets(features, clips, teacher, _CODE_SIZE, random)
        parts = []
        for clip in clips:
            ticks = features.ticks(clip)
            chunk = range(ticks[-1] - ticks[-1] % CHUNK_TICKS, ticks.stop)
            middles = np.array(chunk[::SNIPPET_TICKS]) + SNIPPET_TICKS / 2 - 1
            by_cell = targets.by_cell(clip, middles, PATCHES_HW[::-1], SNIPPET_TICKS / 2)
            parts.append([features.snippets(clip.video_id, chunk)["histograms"], *by_cell])
        self._histograms, *self._targets = map(np.concatenate, zip(*parts, strict=True))

    def draw(self) -> tuple[np.ndarray, list[Tensor]]:
        """Some snippets' histograms, and their targets."""
        rows = self._random.integers(len(self._histograms), size=_BATCH_SNIPPETS)
        return self._histograms[rows], [torch.tensor(each[rows]).float() for each in self._targets]


class Hallucination(nn.Module):
    """Predicts the teacher's trajectories from the encoder's motion features. It is not served."""

    def __init__(self) -> None:
        super().__init__()
        self.out = nn.Linear(WIDTH, 4 * (_CODE_SIZE + 1))

    def forward(self, motion: Tensor, targets: list[Tensor]) -> dict[str, Tensor]:
        cells = pixel_shuffle(self.out(motion).permute(0, 3, 1, 2), 2).flatten(2).transpose(1, 2)
        return teacher_losses(cells[..., :-1], cells[..., -1], *targets)
