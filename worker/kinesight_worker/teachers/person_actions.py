"""What each person is doing: X-CLIP on their box, followed through a second of video."""

from functools import cached_property

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND
from kinesight.descriptors.boxes import follow, people_near
from kinesight.sampling.chunks import sampled_ticks
from kinesight.settings import Settings
from kinesight.specs.box_labels import ACTION_PHRASES, COCO_NAMES
from kinesight.specs.teachers import PersonActions
from kinesight_worker.backbones import Backbone
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network
from kinesight_worker.teachers.crops import BoxDescriber, crop, surroundings
from kinesight_worker.teachers.protocol import Chunk, Watch, observations
from kinesight_worker.time_steps import TimeStep


class PersonActionTeacher:
    def __init__(self, spec: PersonActions, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._backbone = Backbone(spec.backbone, settings)
        self._compare = Network(f"{spec.backbone.key}-zero-shot", self._blueprint, settings)
        self._describe = BoxDescriber(spec, settings)

    def watch(self, chunk: Chunk) -> Watch:
        return _Watch(self, chunk, self._spec)

    def look(
        self, seen: Arrays, tick: int, window: list[int], pictures: dict[int, np.ndarray]
    ) -> Arrays:
        """The people at `tick`, judged by the `pictures` of the ticks in `window`."""
        people = people_near(seen, tick)[: self._spec.max_people]
        tubes = [follow(seen, person, [tick, *window]) for person in people]
        scores = np.array(
            [self._scores([pictures[at] for at in window], tube[1:]) for tube in tubes]
        ).reshape(-1, len(ACTION_PHRASES))
        found = {
            "box": np.array([tube[0] for tube in tubes]).reshape(-1, 4),
            "label": len(COCO_NAMES) + scores.argmax(axis=1),
            "confidence": scores.max(axis=1),
        }
        return self._describe(pictures[tick][None], [found])[0]

    def _scores(self, pictures: list[np.ndarray], boxes: np.ndarray) -> np.ndarray:
        size_wh = self._spec.backbone.size_wh
        crops = [
            crop(picture, surroundings(box, picture, size_wh), size_wh)
            for picture, box in zip(pictures, boxes, strict=True)
        ]
        encoding = self._backbone.encode(np.stack(crops))
        video, patches = encoding["video"][None], encoding["patches"][None]
        return self._compare(video=video, patches=patches, text=self._phrases[None])["scores"][0]

    @cached_property
    def _phrases(self) -> np.ndarray:
        from kinesight_worker.networks.text import TextEncoder

        return TextEncoder(self._spec.backbone.weights, self._settings)(ACTION_PHRASES)

    def _blueprint(self) -> Blueprint:
        from kinesight_worker.backbones.xclip import zero_shot_blueprint

        return zero_shot_blueprint(self._spec.backbone.weights)


class _Watch:
    def __init__(self, teacher: PersonActionTeacher, chunk: Chunk, spec: PersonActions) -> None:
        self._teacher, self._chunk = teacher, chunk
        offsets = np.linspace(-0.5, 0.5, spec.backbone.frames) * TICKS_PER_SECOND
        self._windows = {
            tick: (tick + offsets)
            .round()
            .clip(chunk.ticks[0], chunk.ticks[-1])
            .astype(int)
            .tolist()
            for tick in sampled_ticks(chunk.ticks, spec.frames_per_second)
        }
        self._wanted = set(self._windows).union(*self._windows.values())
        self._pictures: dict[int, np.ndarray] = {}

    def add(self, step: TimeStep) -> None:
        if step.tick in self._wanted:
            self._pictures[step.tick] = step.frame.rgb(self._chunk.size_wh)

    def finish(self) -> Arrays:
        rows = [
            self._teacher.look(self._chunk.detections, tick, window, self._pictures)
            for tick, window in self._windows.items()
        ]
        return observations(list(self._windows), rows)
