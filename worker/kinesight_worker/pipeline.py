"""Runs the teachers and the backbone on one video, and stores what they saw."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import cv2

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Boxes, Clip, VideoPath
from kinesight.features import Facts, Features, feature_key
from kinesight.presets import Preset
from kinesight.sampling.chunks import working_size
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.sampling.feature_files import read_features
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.specs.base import Spec
from kinesight.specs.teachers import THUMBNAILS, TeacherSpec
from kinesight.store import Store
from kinesight.subjects.labelled import as_labelled
from kinesight.video import Source, Video, open_video
from kinesight_worker.backbones import Backbone
from kinesight_worker.teachers import create_teacher
from kinesight_worker.teachers.protocol import Chunk, Watch
from kinesight_worker.time_steps import time_steps

# A teacher and the chunk that it has yet to see.
TeacherChunk = tuple[TeacherSpec, range]


class Pipeline:
    """Loads each model once, when it is first needed."""

    def __init__(self, store: Store, preset: Preset, settings: Settings) -> None:
        self.features = Features(store, preset)
        self.settings = settings
        # The length of the video that has been extracted from scratch, for measuring the cost.
        self.seconds_seen = 0.0
        self.teacher = cache(partial(create_teacher, settings=settings))
        self.network = cache(partial(Backbone, settings=settings))
        cv2.setNumThreads(settings.threads)

    @property
    def backbone(self) -> Backbone:
        return self.network(self.features.preset.backbone)

    def extract(
        self,
        source: Source,
        clips: Sequence[Clip],
        *,
        name: str,
        within: range | None = None,
        stop_after_seconds: float | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> bool:
        """Stores what these clips of one video lack, and says whether it got to the end.

        Work is saved chunk by chunk, and each call saves some. Chunks and clips that do not start
        `within` these ticks are left to others. `on_progress` is given the fraction of the clips'
        features that is stored, or left to others.
        """
        began = time.monotonic()
        if self.features.has(*clips):
            return True
        with open_video(source, name=name, settings=self.settings) as video:
            known_as = str(Path(source).absolute()) if isinstance(source, VideoPath) else name
            facts = Facts(video.width, video.height, video.seconds, known_as)
            video_id = clips[0].video_id
            self.features.put_facts(video_id, facts)
            total = len(self.features.wanted(clips, facts))
            missing = self.features.missing(clips, facts)
            by_subject = defaultdict(list)
            for spec, ticks, boxes in missing:
                if not within or ticks.start in within:
                    by_subject[boxes].append((spec, ticks))
            left = sum(map(len, by_subject.values()))
            for boxes, pieces in by_subject.items():
                view = as_labelled(video, boxes)
                extraction = _Extraction(self, source, view, video_id, boxes, pieces)
                left -= len(pieces)
                for _ in extraction.steps():
                    if on_progress:
                        on_progress(1 - (left + len(extraction.missing)) / total)
                    if (
                        stop_after_seconds is not None
                        and time.monotonic() - began >= stop_after_seconds
                    ):
                        return not left and not extraction.missing
            return True


class _Extraction:
    """Of the whole picture or, with `boxes`, of one subject."""

    def __init__(
        self,
        pipeline: Pipeline,
        source: Source,
        video: Video,
        video_id: str,
        boxes: Boxes,
        missing: list[tuple[Spec, range]],
    ) -> None:
        self.missing = dict.fromkeys(missing)
        self._pipeline, self._source = pipeline, source
        self._video, self._video_id = video, video_id
        self._store, self._preset = pipeline.features.store, pipeline.features.preset
        self._boxes = boxes

    def steps(self) -> Iterator[None]:
        """Does the work, pausing wherever a stop would lose little."""
        pending = [(spec, ticks) for spec, ticks in self.missing if isinstance(spec, TeacherSpec)]
        for second in (False, True):
            this_pass = [each for each in pending if _in_second_pass(each) == second]
            for ticks, run in _runs(this_pass, self._first_tick):
                yield from self._sweep(ticks, run)
        for ticks in self._clips():
            sampler = ClipSampler(ticks, self._preset).read(self._video)
            self._save_clip(ticks, sampler)
            yield

    def _sweep(self, ticks: range, pending: list[TeacherChunk]) -> Iterator[None]:
        """Decodes a stretch once, for its teachers and for every clip that lies within it."""
        pending_from, clips_from = defaultdict(list), defaultdict(list)
        for item in pending:
            pending_from[self._first_tick(item)].append(item)
        for clip in self._clips():
            if clip.stop <= ticks.stop:
                clips_from[clip.start].append(clip)
        watches: dict[TeacherChunk, Watch] = {}
        samplers: dict[range, ClipSampler] = {}
        for step in time_steps(self._video, ticks):
            watches |= {item: self._watch(*item) for item in pending_from.pop(step.tick, ())}
            for clip in clips_from.pop(step.tick, ()):
                samplers[clip] = ClipSampler(clip, self._preset)
            for watch in watches.values():
                watch.add(step)
            for clip, sampler in list(samplers.items()):
                sampler.add(step.tick, step.frame)
                if step.tick == clip[-1]:
                    self._save_clip(clip, samplers.pop(clip))
            # Detectors come first in the list, so they finish before those who need them.
            if ended := [(spec, chunk) for spec, chunk in watches if chunk[-1] == step.tick]:
                for spec, chunk in ended:
                    self._save(spec, chunk, watches.pop((spec, chunk)).finish())
                yield

    def _first_tick(self, item: TeacherChunk) -> int:
        """Before its clip, nothing says where a subject is."""
        spec, chunk = item
        return chunk.start if self._boxes else max(0, chunk.start - spec.history)

    def _watch(self, spec: TeacherSpec, ticks: range) -> Watch:
        def detections() -> Arrays:
            if not spec.needs:
                return {}
            return self._store.get_arrays(
                feature_key(self._video_id, spec.needs, ticks, self._boxes)
            )

        size_wh = working_size(self._video.width, self._video.height)
        chunk = Chunk(ticks, size_wh, detections, self._first_tick((spec, ticks)))
        return self._pipeline.teacher(spec).watch(chunk)

    def _clips(self) -> list[range]:
        clips = {ticks for spec, ticks in self.missing if not isinstance(spec, TeacherSpec)}
        return sorted(clips, key=lambda ticks: (ticks.start, ticks.stop))

    def _save_clip(self, ticks: range, sampler: ClipSampler) -> None:
        if (self._preset.backbone, ticks) in self.missing:
            self._save(self._preset.backbone, ticks, self._encoding(ticks, sampler))
        for spec in self._preset.fused:
            if (spec, ticks) in self.missing:
                encoding = self._pipeline.network(spec).encode(sampler.pixels(spec))
                self._save(spec, ticks, {"frames": encoding["frames"]})
        if (self._preset.motion, ticks) in self.missing:
            self._save(self._preset.motion, ticks, sampler.motion())

    def _encoding(self, ticks: range, sampler: ClipSampler) -> Arrays:
        if isinstance(self._preset.backbone, FeatureFiles):
            return read_features(self._preset.backbone, self._source, ticks, self._video.seconds)
        encoding = self._pipeline.backbone.encode(sampler.pixels())
        encoding.pop("patches", None)  # Large, and of use only to zero-shot models.
        return encoding

    def _save(self, spec: Spec, ticks: range, arrays: Arrays) -> None:
        self._store.put_arrays(feature_key(self._video_id, spec, ticks, self._boxes), arrays)
        del self.missing[spec, ticks]
        if spec == THUMBNAILS:  # Every preset has these, of every chunk.
            self._pipeline.seconds_seen += len(ticks) / TICKS_PER_SECOND


def _in_second_pass(item: TeacherChunk) -> bool:
    """Whether the teacher wants a detector's boxes while it watches."""
    spec, _ = item
    return bool(spec.needs) and not spec.looks_last


def _runs(
    pending: list[TeacherChunk], first_tick: Callable[[TeacherChunk], int]
) -> Iterator[tuple[range, list[TeacherChunk]]]:
    """Gathers teachers' chunks into unbroken stretches of video."""
    start = stop = 0
    run: list[TeacherChunk] = []
    for item in sorted(pending, key=first_tick):
        if run and first_tick(item) > stop:
            yield range(start, stop), run
            run = []
        if not run:
            start = first_tick(item)
        stop = max(stop, item[1].stop)
        run.append(item)
    if run:
        yield range(start, stop), run
