"""Times the three models of a report on one of the user's clips."""

import hashlib
import multiprocessing
import os
import platform
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from kinesight.clips import TICKS_PER_SECOND, Clip
from kinesight.features import Features
from kinesight.inference.model_card import BACKBONE_FILE
from kinesight.inference.predictor import Predictor
from kinesight.inference.runtime import Graph
from kinesight.presets import Preset
from kinesight.sampling.chunks import chunks_touching
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.settings import Settings
from kinesight.specs.backbones import FeatureFiles
from kinesight.storage.catalogue import Catalogue
from kinesight.storage.files import replacing
from kinesight.store import Store
from kinesight.video import Source, open_video
from kinesight_cli.output import note
from kinesight_workflows.dataset import Dataset

_CANDIDATES = 15
_TEACHERS_LIMIT_SECONDS = 15


@dataclass(frozen=True)
class _Sample:
    """`part` is what is timed of the clip `whole`. An uploaded video has no path."""

    whole: Clip
    part: Clip
    ticks: range
    path: Path | None

    def open(self, settings: Settings) -> AbstractContextManager[Source]:
        if self.path:
            return nullcontext(self.path)
        return Catalogue(Store(settings.store_url)).open(self.part.video_id)


def seconds_per_clip(
    folder: Path, dataset: Dataset, features: Features, settings: Settings
) -> dict[str, float]:
    """Each model's CPU seconds on one thread, and under `clip` the seconds of video timed.

    CPU time does not depend on what else the machine is doing. What cannot be timed is left out.
    """
    costs: dict[str, float] = {}
    if isinstance(features.preset.backbone, FeatureFiles):
        return costs
    settings = settings.with_threads(1)
    try:
        sample = _typical(dataset, features)
        clip, predictor = sample.part, Predictor(folder, settings)
        with threadpool_limits(1), sample.open(settings) as source:
            costs = {
                "clip": len(sample.ticks) / TICKS_PER_SECOND,
                "probe": _probe_seconds(folder, source, sample.ticks, features.preset, settings),
                "rgb_only": _warm(
                    lambda: predictor.predict(source, start=clip.start, end=clip.end)
                ),
            }
            if predictor.card.has_exact:
                head = _warm(lambda: predictor.predict_exact(features, sample.whole))
                costs["exact"] = head + _teachers_seconds(sample, features.preset, settings)
    except Exception as error:  # A trained model is worth more than a figure in its report.
        cause = str(error).partition("\n")[0] or "it took too long"
        note(f"The report leaves out the cost of {'exact' if costs else 'a clip'}: {cause}")
    return costs


def _typical(dataset: Dataset, features: Features) -> _Sample:
    """A clip of middling length, cut to one chunk, as teachers work through whole chunks."""
    stride = max(1, len(dataset.examples) // _CANDIDATES)
    clips = [example.clip for example in dataset.examples[::stride]]
    whole = sorted(clips, key=lambda clip: len(features.ticks(clip)))[len(clips) // 2]
    ticks = features.ticks(whole)
    chunks = chunks_touching(ticks, features.facts(whole.video_id).seconds)
    kept = max((range(max(c.start, ticks.start), min(c.stop, ticks.stop)) for c in chunks), key=len)
    part = Clip(whole.video_id, kept.start / TICKS_PER_SECOND, kept.stop / TICKS_PER_SECOND)
    return _Sample(whole, part, features.ticks(part), dataset.paths.get(whole))


def _probe_seconds(
    folder: Path, source: Source, ticks: range, preset: Preset, settings: Settings
) -> float:
    """Decoding, framing and the backbone. The probe's one matrix product is lost in the noise."""
    backbone = Graph(folder / BACKBONE_FILE)

    def encode() -> None:
        with open_video(source, settings=settings) as video:
            backbone(pixels=ClipSampler(ticks, preset).read(video).pixels()[None])

    return _warm(encode)


def _teachers_seconds(sample: _Sample, preset: Preset, settings: Settings) -> float:
    """Measured once for a clip and a machine, in a process that is stopped if it takes long."""
    key = repr((platform.node(), settings.device, preset.model_dump_json(), sample.part))
    kept = settings.cache_dir / "costs" / hashlib.sha256(key.encode()).hexdigest()[:16]
    if not kept.exists():
        context = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as scratch, context.Pool(1) as pool:
            job = pool.apply_async(_extraction_seconds, (Path(scratch), sample, preset, settings))
            seconds = job.get(_TEACHERS_LIMIT_SECONDS)
        with replacing(kept) as file:
            file.write(repr(seconds).encode())
    return float(kept.read_text())


def _extraction_seconds(
    scratch: Path, sample: _Sample, preset: Preset, settings: Settings
) -> float:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    # Where other machines did the extraction, a figure is not worth downloading the teachers.
    os.environ["HF_HUB_OFFLINE"] = "1"
    from kinesight_workflows.warmup import warmed_up_pipeline

    pipeline = warmed_up_pipeline(scratch, preset, settings)
    with threadpool_limits(1), sample.open(settings) as source:
        return _timed(lambda: pipeline.extract(source, [sample.part], name="The timed clip"))


def _warm(work: Callable[[], object]) -> float:
    """A first run pays for loading, too."""
    return min(_timed(work), _timed(work))


def _timed(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began
