"""A close look at the largest person: a backbone's features of their box."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.sampling.chunks import sampled_ticks
from kinesight.settings import Settings
from kinesight.specs.teachers import PersonViews
from kinesight_worker.backbones import Backbone
from kinesight_worker.teachers.crops import crop, surroundings
from kinesight_worker.teachers.protocol import Chunk, Watch, one_row_each
from kinesight_worker.time_steps import TimeStep

_WHOLE_FRAME = np.array([0.0, 0, 1, 1])


class PersonViewTeacher:
    def __init__(self, spec: PersonViews, settings: Settings) -> None:
        self._spec, self._backbone = spec, Backbone(spec.backbone, settings)

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(self, chunk, sampled_ticks(chunk.ticks, self._spec.people.frames_per_second))

    def look(self, picture: np.ndarray, people: np.ndarray) -> np.ndarray:
        size_wh = self._spec.backbone.size_wh
        box = surroundings(people[0] if len(people) else _WHOLE_FRAME, picture, size_wh)
        encoding = self._backbone.encode(crop(picture, box, size_wh)[None])
        inner = [encoding[name] for name in ("layers", "gist") if name in encoding]
        return np.concatenate(inner or [encoding["frames"]], axis=None)


class _Watch:
    def __init__(self, teacher: PersonViewTeacher, chunk: Chunk, ticks: list[int]) -> None:
        self._teacher, self._chunk, self._ticks = teacher, chunk, ticks
        self._pictures: list[np.ndarray] = []

    def add(self, step: TimeStep) -> None:
        if step.tick in self._ticks:
            self._pictures.append(step.frame.rgb(self._chunk.size_wh))

    def finish(self) -> Arrays:
        rows = map(self._teacher.look, self._pictures, map(self._chunk.people, self._ticks))
        return one_row_each(self._ticks, features=np.array(list(rows), np.float16))
