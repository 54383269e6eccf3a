"""Fills the store with the features that clips lack."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from kinesight.clips import Clip, VideoPath
from kinesight.errors import KinesightError, NotFoundError
from kinesight.features import Features
from kinesight.jobs.subjects import discard_results, revision
from kinesight.settings import Settings
from kinesight_workflows.extraction.in_processes import LocalExtraction
from kinesight_workflows.extras import require_extras
from kinesight_workflows.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Extraction:
    """`cost` is CPU seconds for each second of video, or None if too little was computed here."""

    failures: dict[Clip, KinesightError]
    cost: float | None = None


def extract_clips(
    sources: Mapping[Clip, VideoPath | None],
    features: Features,
    settings: Settings,
    on_progress: OnProgress = ignore_progress,
) -> Extraction:
    """A clip's source is its file, or None for a video that was uploaded to the store.

    With a broker, uploads go to its workers. All else is extracted by processes on this machine.
    A fault that is no video's, such as a model that cannot be downloaded, is raised.
    """
    by_video: dict[str, list[Clip]] = defaultdict(list)
    for clip in sources:
        by_video[clip.video_id].append(clip)
    paths = {clip.video_id: path for clip, path in sources.items() if path}
    with ThreadPoolExecutor(16) as pool:
        stored = pool.map(lambda clips: features.has(*clips), by_video.values())
        missing = [id for id, has in zip(by_video, stored, strict=True) if not has]
    if not missing:
        return Extraction({})

    advance = _Tally([clip for id in missing for clip in by_video[id]], len(sources), on_progress)
    advance([], 0)
    failures: dict[Clip, KinesightError] = {}
    cost = None
    here = [id for id in missing if id in paths or not settings.broker_url]
    if here:
        require_extras("worker")
        local = LocalExtraction(features, settings)
        local.run({tuple(by_video[id]): paths.get(id) for id in here}, advance)
        failures, cost = local.failures, local.cost()
    if len(here) < len(missing):
        from kinesight_workflows.extraction.on_workers import extract_on_workers

        uploads = [clip for id in missing if id not in paths for clip in by_video[id]]
        lacking = [clip for clip in uploads if not features.has(clip)]
        advance(list({*uploads} - {*lacking}), 1)
        remark_once = cache(lambda text: on_progress(Progress(text)))
        failures |= extract_on_workers(lacking, features, settings, advance, remark_once)

    for id in by_video.keys() - paths.keys():
        if revision(features.store, id) is None:
            discard_results(features.store, id)
            failures |= dict.fromkeys(by_video[id], NotFoundError(f"The video {id} was deleted."))
    return Extraction(failures, cost)


def extract_clip(
    clip: Clip, path: VideoPath, features: Features, settings: Settings, on_progress: OnProgress
) -> None:
    """As `extract_clips`, for one clip, whose failure is raised."""
    if error := extract_clips({clip: path}, features, settings, on_progress).failures.get(clip):
        raise error


class _Tally:
    """Sums the clips' fractions into one, which never goes back and ends at exactly 1."""

    _PARTS = 1024

    def __init__(self, missing: list[Clip], total: int, on_progress: OnProgress) -> None:
        self._left = dict.fromkeys(missing, self._PARTS)
        self._sum, self._total = len(missing) * self._PARTS, total * self._PARTS
        self._on_progress = on_progress

    def __call__(self, clips: Sequence[Clip], fraction: float) -> None:
        for clip in clips:
            left = min(self._left[clip], self._PARTS - int(fraction * self._PARTS))
            self._sum -= self._left[clip] - left
            self._left[clip] = left
        self._on_progress(Progress("Extracting", 1 - self._sum / self._total))
