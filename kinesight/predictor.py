"""Names the action in a video, from a model folder and RGB frames alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy

from kinesight import model_card
from kinesight.clips import Clip, ticks_between
from kinesight.errors import FormatError, UsageError
from kinesight.runtime import Graph
from kinesight.sampling import ClipSampler, Views
from kinesight.settings import Settings
from kinesight.video import Source, open_video

if TYPE_CHECKING:
    from kinesight.features import Features

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Prediction:
    label: str
    score: float


class Predictor:
    """Several threads may use one predictor at once.

    >>> Predictor.load("model").predict("new.mp4")[0]
    Prediction(label='wave', score=0.97)
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.card = model_card.read_card(folder)
        self._backbone = self._graph(model_card.BACKBONE_FILE)
        self._motion = self._graph(model_card.MOTION_FILE) if self.card.has_motion else None
        self._head = self._graph(model_card.HEAD_FILE)
        self._constants = self._arrays(model_card.CONSTANTS_FILE)

    @classmethod
    def load(cls, folder: str | Path, settings: Settings | None = None) -> Self:
        return cls(Path(folder), settings or Settings())

    def predict(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        name: str | None = None,
        top: int | None = 5,
    ) -> list[Prediction]:
        """The `top` classes of a video, or of a range of it in seconds, best first."""
        with open_video(source, name=name, settings=self.settings) as video:
            _check_range(start, end, video.name, video.seconds)
            sampler = self.sampler(ticks_between(start, end, video.seconds)).read(video)
        return self.ranked(self.scores(sampler), top)

    def predict_exact(
        self, features: "Features", clip: Clip, *, top: int | None = 5
    ) -> list[Prediction]:
        """As `predict`, with the teachers' real descriptors of a clip that has been extracted."""
        return self.ranked(self.stored_outputs(features, clip, exact=True)["scores"], top)

    def sampler(self, ticks: range, views: Views | None = None) -> ClipSampler:
        return ClipSampler(ticks, self.card.preset.backbone, views)

    def scores(self, sampler: ClipSampler) -> np.ndarray:
        """A probability for each of `card.classes`, from a sampler that has all its frames."""
        inputs = self._backbone(pixels=sampler.pixels()[None])
        if self._motion:
            inputs |= self._motion(steps=sampler.motion()["steps"])
        return self._head(**inputs, **self._constants)["scores"][0]

    def stored_outputs(self, features: "Features", clip: Clip, *, exact: bool = False) -> Arrays:
        """`scores` and the hallucinated streams of an extracted clip, decoding nothing."""
        inputs = {name: array[None] for name, array in features.encoding(clip).items()}
        if self._motion:
            inputs |= self._motion(steps=features.motion(clip)["steps"])
        head = self._head
        if exact:
            from kinesight.teacher_vectors import teacher_vectors

            head, codebooks = self._exact
            inputs |= {k: v[None] for k, v in teacher_vectors(features, clip, codebooks).items()}
        return {name: batch[0] for name, batch in head(**inputs, **self._constants).items()}

    def ranked(self, scores: np.ndarray, top: int | None) -> list[Prediction]:
        """A multi-label model also lists every class that is present, however many."""
        order = np.argsort(-scores, kind="stable")
        listed = np.arange(len(order)) < (top or len(order))
        if self.card.class_thresholds:
            listed |= (scores >= self.card.class_thresholds)[order]
        return [Prediction(self.card.classes[i], round(float(scores[i]), 6)) for i in order[listed]]

    @cached_property
    def _exact(self) -> tuple[Graph, Arrays]:
        if not self.card.has_exact:
            raise UsageError("This model was made without teachers, so it has no exact mode.")
        return self._graph(model_card.EXACT_FILE), self._arrays(model_card.CODEBOOKS_FILE)

    def _graph(self, name: str) -> Graph:
        return Graph(self.folder / name, self.settings.threads)

    def _arrays(self, name: str) -> Arrays:
        try:
            return safetensors.numpy.load_file(self.folder / name)
        except (OSError, safetensors.SafetensorError) as error:
            raise FormatError(f"{self.folder / name} cannot be read: {error}") from error


def _check_range(start: float | None, end: float | None, name: str, seconds: float) -> None:
    first = start or 0.0
    if not 0 <= first < seconds or (end is not None and not end > first):
        raise UsageError(
            f"{name} lasts {seconds:.2f} s, so the range from {first:g} to "
            f"{'its end' if end is None else f'{end:g}'} holds nothing."
        )
