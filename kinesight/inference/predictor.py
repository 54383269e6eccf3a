"""Names the action in a video, from a model folder and RGB frames alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import Boxes, Clip, VideoPath, ticks_between
from kinesight.errors import FormatError, KinesightError, NotFoundError, UsageError
from kinesight.inference import model_card
from kinesight.inference.glances import Glances, encoded_separately
from kinesight.inference.gpu import load_graph
from kinesight.inference.runtime import Graph
from kinesight.inference.temporal import TemporalNetwork
from kinesight.sampling.clip_sampler import ClipSampler, Views
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.subjects.labelled import as_labelled
from kinesight.video import Source, Video, open_video

if TYPE_CHECKING:
    from kinesight.features import Features
    from kinesight.store import Store
    from kinesight.timeline import Timeline
    from kinesight.timeline.decoder import Threshold
    from kinesight.timeline.scope import Zones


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


class Predictions(list[Prediction]):
    """Best first. `unknown` is true where the video shows none of the model's classes."""

    def __init__(self, predictions: Iterable[Prediction] = (), unknown: bool = False) -> None:
        super().__init__(predictions)
        self.unknown = unknown


class Predictor:
    """Several threads may use one predictor at once.

    >>> Predictor.load("model").predict("new.mp4")[0]
    Prediction(label='wave', score=0.97)
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        """Reads all the model's files now, so that retraining into the folder cannot affect it."""
        self.settings, self._leeway = settings, 0.0
        cv2.setNumThreads(min(settings.threads, cv2.getNumThreads()))
        while True:
            before = _stamp(folder)
            try:
                self._load(model_card.whole_model(folder))
                if _stamp(folder) == before:
                    break
            except KinesightError:
                if _stamp(folder) == before:
                    raise
        self.folder = folder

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
        frame_rate: float | None = None,
    ) -> Predictions:
        """The `top` classes of a video, or of a range of it in seconds, best first.

        The video is a path, an open file, or uint8 RGB frames: an array (T, H, W, 3) or any
        iterable of (H, W, 3). Frames in memory play at `frame_rate`, which is 25 by default.
        """
        return self._answer(self._outputs(source, start, end, name, frame_rate), top)

    def timeline(
        self,
        source: Source,
        *,
        name: str | None = None,
        frame_rate: float | None = None,
        threshold: "Threshold" = None,
        subjects: bool | str = False,
        zones: "Zones | None" = None,
    ) -> "Timeline":
        """The actions in a video of any length, with their times, in order.

        `threshold` is the score from which actions are reported: 0.6, or {"fall": 0.3}.
        With `subjects`, each person gets a timeline, or each "dog", or with "motion" each thing
        that moves. `zones` are polygons by name, in fractions of the picture, to which it keeps.
        """
        from kinesight.timeline import timeline
        from kinesight.timeline.scope import Scope

        at_rate = copy(self)
        at_rate.settings = self.settings.with_frame_rate(frame_rate)
        scope = Scope.of(subjects, zones)
        return timeline(at_rate, source, name=name, threshold=threshold, scope=scope)

    def embed(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        frame_rate: float | None = None,
    ) -> np.ndarray:
        """A float32 unit vector of how a clip looks and moves. Compare two by their dot product."""
        from kinesight.search.vectors import look_vector, motion_vector, unit

        with self._opened(source, start, end, None, frame_rate) as (video, ticks):
            glances, sampler = self._read(source, video, ticks)
        look = look_vector(_first(glances.after()))
        return unit(np.concatenate([look, motion_vector(sampler.motion()["steps"])]))

    def clip_scores(self, clip: Clip, store: "Store", path: VideoPath | None = None) -> np.ndarray:
        """A probability for each of `card.classes`, for a file or else for an uploaded video.

        Stored features save the decoding. Zero-shot models, which have no teachers, need more.
        """
        from kinesight.features import Features
        from kinesight.storage.catalogue import Catalogue

        # A temporal model's stored features are those of the whole picture.
        if not clip.boxes if self.temporal else self.card.preset.teachers:
            with suppress(NotFoundError):
                return self.stored_outputs(Features(store, self.card.preset), clip)["scores"]
        with nullcontext(path) if path else Catalogue(store).open(clip.video_id) as source:
            return self._outputs(source, clip.start, clip.end, None, None, clip.boxes)["scores"]

    def predict_exact(
        self, features: "Features", clip: Clip, *, top: int | None = 5
    ) -> Predictions:
        """As `predict`, with the teachers' real descriptors of a clip that has been extracted."""
        return self._answer(self.stored_outputs(features, clip, exact=True), top, exact=True)

    def with_leeway(self, leeway: float) -> Self:
        """The same model, to which every clip is this much more familiar."""
        lenient = copy(self)
        lenient._leeway = leeway
        return lenient

    def sampler(self, ticks: range, views: Views | None = None) -> ClipSampler:
        return ClipSampler(ticks, self.card.preset, views)

    def encoding(self, sampler: ClipSampler) -> Glances:
        """What the backbones make of the pictures of a sampler that has all its frames.

        It may be kept, as it holds only those pictures.
        """
        if not self._backbone:
            raise UsageError("This model reads its features from files, so it has no timelines.")
        return self._glances(sampler, sampler.pixels().__getitem__)

    def sampled_outputs(self, sampler: ClipSampler, encoding: Glances | None = None) -> Arrays:
        """As `stored_outputs`, for a model of cut clips.

        The `encoding` of an earlier window saves most of the work, where the look has not changed.
        """
        return self._judged(self._head, encoding or self.encoding(sampler), sampler.motion)

    def stored_outputs(self, features: "Features", clip: Clip, *, exact: bool = False) -> Arrays:
        """`scores`, and any `familiarity` and hallucinated streams, decoding nothing."""
        head, codebooks = self._exact if exact else (self._head, {})
        if self.temporal:
            total = len(features.ticks(Clip(clip.video_id)))
            read, is_multi = partial(features.snippets, clip.video_id), self.card.task == "multi"
            return self.temporal.clip_outputs(
                features.ticks(clip), total, read, multi_label=is_multi
            )
        arrays, backbone = features.encoding(clip), self.card.preset.backbone
        names = arrays.keys() - self._fused.keys() if backbone.separately else ()
        by_frame = {name: arrays.pop(name) for name in names}
        if exact:
            from kinesight.inference.teacher_vectors import teacher_vectors

            arrays |= teacher_vectors(features, clip, codebooks, self.card.sketch_size)
        glances = Glances(
            {name: array[None] for name, array in arrays.items()},
            backbone.frames,
            lambda numbers: {name: rows[numbers] for name, rows in by_frame.items()},
        )
        return self._judged(head, glances, partial(features.motion, clip))

    def ranked(
        self, scores: np.ndarray, top: int | None, *, exact: bool = False
    ) -> list[Prediction]:
        """A multi-label model also lists every class that is present, however many."""
        if top is not None and top < 0:
            raise UsageError(f"top is the number of classes to list, and cannot be {top}.")
        order = np.argsort(-scores, kind="stable")
        listed = np.arange(len(order)) < (top or len(order))
        present = None
        if thresholds := self.card.exact_thresholds if exact else self.card.class_thresholds:
            present = scores >= thresholds
            listed |= present[order]
        return [self._prediction(scores, present, index) for index in order[listed]]

    def _answer(self, outputs: Arrays, top: int | None, *, exact: bool = False) -> Predictions:
        unknown = bool(outputs.get("familiarity", 1) < 0)
        return Predictions(self.ranked(outputs["scores"], top, exact=exact), unknown)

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

    def _load(self, folder: Path) -> None:
        def graph(name: str) -> Graph:
            return Graph(folder / name, self.settings.threads)

        def network(name: str) -> Graph:
            return load_graph(folder / name, self.settings)

        self.card = card = model_card.read_card(folder)
        from_files = isinstance(card.preset.backbone, FeatureFiles)
        self._backbone = None if from_files else network(model_card.BACKBONE_FILE)
        self._fused = {name: network(f"{name}.onnx") for name in card.preset.fused_inputs}
        has_motion = card.has_motion or (folder / model_card.MOTION_FILE).exists()
        self._motion = network(model_card.MOTION_FILE) if has_motion else None
        self._head = graph(model_card.HEAD_FILE)
        self._constants = _arrays(folder / model_card.CONSTANTS_FILE)
        self.temporal = None
        if card.has_temporal and self._backbone and self._motion:
            size_wh = card.preset.backbone.size_wh
            self.temporal = TemporalNetwork(self._backbone, self._motion, self._head, size_wh)
        self._exact_parts = None
        if card.has_exact and (folder / model_card.EXACT_FILE).exists():
            codebooks = _arrays(folder / model_card.CODEBOOKS_FILE)
            self._exact_parts = graph(model_card.EXACT_FILE), codebooks

    @property
    def _exact(self) -> tuple[Graph, Arrays]:
        if not self._exact_parts:
            raise self.card.no_exact_mode()
        return self._exact_parts

    def _outputs(
        self,
        source: Source,
        start: float | None,
        end: float | None,
        name: str | None,
        frame_rate: float | None,
        boxes: Boxes = (),
    ) -> Arrays:
        with self._opened(source, start, end, name, frame_rate) as (whole, ticks):
            video = as_labelled(whole, boxes)
            if not self.temporal:
                glances, sampler = self._read(source, video, ticks)
                return self.sampled_outputs(sampler, glances)
            total = len(ticks_between(None, None, video.seconds))
            read, is_multi = partial(self.temporal.read, video), self.card.task == "multi"
            return self.temporal.clip_outputs(ticks, total, read, multi_label=is_multi)

    @contextmanager
    def _opened(
        self,
        source: Source,
        start: float | None,
        end: float | None,
        name: str | None,
        frame_rate: float | None,
    ) -> Iterator[tuple[Video, range]]:
        settings = self.settings.with_frame_rate(frame_rate)
        with open_video(source, name=name, settings=settings) as video:
            video.check_range(start, end)
            yield video, ticks_between(start, end, video.seconds)

    def _read(self, source: Source, video: Video, ticks: range) -> tuple[Glances, ClipSampler]:
        """The encoding of a range of a video, and the sampler that has read it."""
        backbone, sampler = self.card.preset.backbone, self.sampler(ticks).read(video)
        if isinstance(backbone, FeatureFiles):
            from kinesight.sampling.feature_files import read_features

            frames = read_features(backbone, source, ticks, video.seconds)["frames"]
            return Glances({"frames": frames[None]} | self._fused_encoding(sampler)), sampler
        return self._glances(sampler, partial(sampler.pixels, None)), sampler

    def _glances(
        self, sampler: ClipSampler, pictures: Callable[[list[int]], np.ndarray]
    ) -> Glances:
        spec, network = self.card.preset.backbone, self._backbone
        assert network
        fused = self._fused_encoding(sampler)
        if not spec.separately:
            return Glances(network(pixels=pictures([*range(spec.frames)])[None]) | fused)
        return Glances(fused, spec.frames, lambda at: encoded_separately(network, pictures(at)))

    def _fused_encoding(self, sampler: ClipSampler) -> Arrays:
        return {
            name: self._fused[name](pixels=sampler.pixels(spec)[None])["frames"]
            for name, spec in self.card.preset.fused_inputs.items()
        }

    def _judged(self, head: Graph, glances: Glances, motion: Callable[[], Arrays]) -> Arrays:
        rest = dict(self._constants)
        # A head names its inputs, and the pathway runs only if it gives one of those.
        if self._motion and self._motion.feeds(head):
            rest |= self._motion(**motion())
        sure_leads = self.card.sure_leads if head is self._head else {}

        def judge(seen: Arrays) -> Arrays:
            outputs = _first(head(**seen, **rest))
            if "familiarity" in outputs:
                outputs["familiarity"] = outputs["familiarity"] + self._leeway
            return outputs

        return glances.judged(judge, sure_leads)


def _first(batch: Arrays) -> Arrays:
    return {name: rows[0] for name, rows in batch.items()}


def _stamp(folder: Path) -> tuple[Path, bytes | None]:
    """Differs once `train` has begun or finished replacing the folder's model."""
    whole = model_card.whole_model(folder)
    with suppress(OSError):
        return whole, (whole / model_card.CARD_FILE).read_bytes()
    return whole, None


def _arrays(path: Path) -> Arrays:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise FormatError(f"{path} cannot be read: {error}") from error
