"""Names the action in a video, from a model folder and RGB frames alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import Clip, ticks_between
from kinesight.errors import FormatError, UsageError
from kinesight.inference import model_card
from kinesight.inference.runtime import Graph
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.video import Source, open_video

if TYPE_CHECKING:
    from kinesight.features import Features


@dataclass(frozen=True)
class Prediction:
    label: str
    score: float


@dataclass(frozen=True)
class LabelPrediction(Prediction):
    """Of a multi-label model. A class is `present` from its own threshold up."""

    present: bool


@dataclass(frozen=True)
class ActionPrediction(Prediction):
    """Of a verb and noun model. A word's score is the sum over all the actions that have it."""

    verb: str
    verb_score: float
    noun: str
    noun_score: float


class Predictor:
    """Several threads may use one predictor at once.

    >>> Predictor.load("model").predict("new.mp4")[0]
    Prediction(label='wave', score=0.97)
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.card = model_card.read_card(folder)
        preset = self.card.preset
        self._files = preset.backbone if isinstance(preset.backbone, FeatureFiles) else None
        self._backbone = None if self._files else self._graph(model_card.BACKBONE_FILE)
        self._fused = {name: self._graph(f"{name}.onnx") for name in preset.fused_inputs}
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
        return self.ranked(self.video_scores(source, start=start, end=end, name=name), top)

    def video_scores(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        name: str | None = None,
    ) -> np.ndarray:
        """A probability for each of `card.classes`."""
        with open_video(source, name=name, settings=self.settings) as video:
            video.check_range(start, end)
            ticks = ticks_between(start, end, video.seconds)
            sampler = self.sampler(ticks).read(video)
            if self._files:
                from kinesight.sampling.feature_files import read_features

                frames = read_features(self._files, source, ticks, video.seconds)["frames"]
                return self._scores({"frames": frames[None]}, sampler)
        return self.scores(sampler)

    def predict_exact(
        self, features: "Features", clip: Clip, *, top: int | None = 5
    ) -> list[Prediction]:
        """As `predict`, with the teachers' real descriptors of a clip that has been extracted."""
        scores = self.stored_outputs(features, clip, exact=True)["scores"]
        return self.ranked(scores, top, exact=True)

    def sampler(self, ticks: range, views: Views | None = None) -> ClipSampler:
        return ClipSampler(ticks, self.card.preset, views)

    def scores(self, sampler: ClipSampler) -> np.ndarray:
        """A probability for each of `card.classes`, from a sampler that has all its frames."""
        if not self._backbone:
            raise UsageError("This model reads its features from files, so it has no timelines.")
        return self._scores(self._backbone(pixels=sampler.pixels()[None]), sampler)

    def stored_outputs(self, features: "Features", clip: Clip, *, exact: bool = False) -> Arrays:
        """`scores` and the hallucinated streams of an extracted clip, decoding nothing."""
        inputs = {name: array[None] for name, array in features.encoding(clip).items()}
        head, motion = self._head, self._motion
        if exact:
            from kinesight.inference.teacher_vectors import teacher_vectors

            head, motion, codebooks = self._exact
            vectors = teacher_vectors(features, clip, codebooks, self.card.sketch_size)
            inputs |= {name: vector[None] for name, vector in vectors.items()}
        if motion:
            inputs |= motion(steps=features.motion(clip)["steps"])
        return {name: batch[0] for name, batch in head(**inputs, **self._constants).items()}

    def ranked(
        self, scores: np.ndarray, top: int | None, *, exact: bool = False
    ) -> list[Prediction]:
        """A multi-label model also lists every class that is present, however many."""
        order = np.argsort(-scores, kind="stable")
        listed = np.arange(len(order)) < (top or len(order))
        present = None
        if thresholds := self.card.exact_thresholds if exact else self.card.class_thresholds:
            present = scores >= thresholds
            listed |= present[order]
        return [self._prediction(scores, present, index) for index in order[listed]]

    def _prediction(self, scores: np.ndarray, present: np.ndarray | None, index: int) -> Prediction:
        card = self.card
        label, score = card.classes[index], round(float(scores[index]), 6)
        if present is not None:
            return LabelPrediction(label, score, bool(present[index]))
        if card.task != "verb_noun":
            return Prediction(label, score)
        words = np.array([each.split(" ", 1) for each in card.classes])
        verb, noun = words[index].tolist()
        verb_score, noun_score = (scores.astype(float) @ (words == words[index])).round(6).tolist()
        return ActionPrediction(label, score, verb, verb_score, noun, noun_score)

    def _scores(self, inputs: Arrays, sampler: ClipSampler) -> np.ndarray:
        if self._motion:
            inputs |= self._motion(steps=sampler.motion()["steps"])
        for name, spec in self.card.preset.fused_inputs.items():
            pixels = sampler.pixels(spec)
            inputs[name] = self._fused[name](pixels=pixels[None])["frames"]
        return self._head(**inputs, **self._constants)["scores"][0]

    @cached_property
    def _exact(self) -> tuple[Graph, Graph | None, Arrays]:
        if not self.card.has_exact:
            raise UsageError("This model was made without teachers, so it has no exact mode.")
        head = self._graph(model_card.EXACT_FILE)
        # A model that fell back to the probe runs the pathway in this mode alone.
        motion = self._graph(model_card.MOTION_FILE) if "motion" in head.inputs else None
        return head, motion, self._arrays(model_card.CODEBOOKS_FILE)

    def _graph(self, name: str) -> Graph:
        return Graph(self.folder / name, self.settings.threads)

    def _arrays(self, name: str) -> Arrays:
        try:
            return safetensors.numpy.load_file(self.folder / name)
        except (OSError, safetensors.SafetensorError) as error:
            raise FormatError(f"{self.folder / name} cannot be read: {error}") from error
