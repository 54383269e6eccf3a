"""A chunk's features by time. They teach nothing, but are gathered as a teacher's are."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.sampling.flow import without_camera
from kinesight.sampling.snippets import MOMENT_SNIPPETS, Snippet, SnippetSampler, stacked
from kinesight.search.vectors import motion_vector
from kinesight.settings import Settings
from kinesight.specs.teachers import Snippets
from kinesight_worker.backbones import Backbone
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.time_steps import TimeStep


class SnippetTeacher:
    def __init__(self, spec: Snippets, settings: Settings) -> None:
        self._size_wh, self._backbone = spec.backbone.size_wh, Backbone(spec.backbone, settings)

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(SnippetSampler(self._backbone.encode, self._size_wh))


class _Watch:
    def __init__(self, sampler: SnippetSampler) -> None:
        self._sampler = sampler
        self._snippets: list[Snippet | None] = []

    def add(self, step: TimeStep) -> None:
        self._snippets.append(self._sampler.add(step.tick, step.frame))

    def finish(self) -> Arrays:
        snippets = [each for each in (*self._snippets, self._sampler.finish()) if each]
        starts = range(0, len(snippets), MOMENT_SNIPPETS)
        motion = [_motion(snippets[at : at + MOMENT_SNIPPETS]) for at in starts]
        return stacked(snippets) | {"motion": np.array(motion, np.float16)}


def _motion(moment: list[Snippet]) -> np.ndarray:
    steps = without_camera(np.concatenate([snippet.steps for snippet in moment]))
    # The vector measures the change of flow too, which takes two steps.
    return motion_vector(steps.repeat(1 if len(steps) > 1 else 2, axis=0)[None])
