"""Whether labelled actions are too small for a temporal model, which sees the whole picture."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from statistics import median

from kinesight.clips import Example, ticks_between
from kinesight.errors import KinesightError
from kinesight.presets import Preset
from kinesight.sampling.clip_sampler import ClipSampler
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight.video import open_video
from kinesight.video.regions import extent

_CLIPS_LOOKED_AT = 9
# The height of the action's crop, as a share of the picture's.
_SMALL = 0.45


def action_is_small(actions: Sequence[Example], settings: Settings) -> bool:
    training = [example for example in actions if example.split != "test"]
    heights = []
    for example in training[:: len(training) // _CLIPS_LOOKED_AT + 1]:
        clip, path = example.clip, example.path
        with (
            suppress(KinesightError),  # Extraction will report it.
            nullcontext(path)
            if path
            else Catalogue(Store(settings.store_url)).open(clip.video_id) as source,
            open_video(source, name=example.name, settings=settings) as video,
        ):
            sampler = ClipSampler(ticks_between(clip.start, clip.end, video.seconds), Preset())
            heights.append(extent(sampler.read(video).regions()[0, 0])[1])
    return median(heights or [1]) < _SMALL
