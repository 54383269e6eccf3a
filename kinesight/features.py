"""Where a video's features lie in the store, and how a clip's share of them is read."""

import hashlib
import io
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import safetensors

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Boxes, Clip, ticks_between
from kinesight.descriptors.describe import describe
from kinesight.errors import FormatError, NotFoundError
from kinesight.sampling.chunks import CHUNK_TICKS, chunks_touching
from kinesight.sampling.snippets import MOMENT_TICKS, SNIPPET_TICKS
from kinesight.specs.base import Spec
from kinesight.specs.descriptor_options import DescriptorOptions
from kinesight.specs.teachers import THUMBNAILS, TeacherSpec
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Entry, Store

if TYPE_CHECKING:
    from kinesight.presets import Preset

# Longer clips are thinned evenly, so that reading one takes bounded memory.
ROW_LIMIT = 20_000
# Anything longer is a recording, and also has features by time, so that its moments can be found.
LONGEST_CLIP_TICKS = 15 * TICKS_PER_SECOND
_PER_FRAME = ("frames", "counts")


@dataclass(frozen=True)
class Facts:
    """A video's size as displayed, its length, and its name or path when last extracted."""

    width: int
    height: int
    seconds: float
    name: str = ""

    def ticks(self, clip: Clip) -> range:
        return ticks_between(clip.start, clip.end, self.seconds)

    @property
    def chunks(self) -> list[range]:
        return chunks_touching(ticks_between(None, None, self.seconds), self.seconds)

    def chunks_of(self, clip: Clip) -> list[range]:
        """Where teachers look. Clips share a video's chunks, but a subject's are its own."""
        ticks = self.ticks(clip)
        if not clip.boxes:
            return chunks_touching(ticks, self.seconds)
        return [ticks[at : at + CHUNK_TICKS] for at in range(0, len(ticks), CHUNK_TICKS)]


class Piece(NamedTuple):
    """One stored feature of a video. With `boxes`, it is of that subject's surroundings."""

    spec: Spec
    ticks: range
    boxes: Boxes = ()


def facts_key(video_id: str) -> str:
    return f"features/{video_id}/facts.json"


def rebuild_facts(store: Store, video_id: str) -> Facts | None:
    """Writes the facts of an uploaded video again, from its record. None for any other video."""
    if not (video := Catalogue(store).find(video_id)):
        return None
    facts = Facts(video.width, video.height, video.seconds, video.name)
    store.put_json(facts_key(video_id), asdict(facts))
    return facts


def boxes_suffix(boxes: Boxes) -> str:
    """Tells a subject's files from those of others in the same seconds."""
    return "_" + hashlib.sha256(np.array(boxes, "<f8").tobytes()).hexdigest()[:16] if boxes else ""


def feature_key(video_id: str, spec: Spec, ticks: range, boxes: Boxes = ()) -> str:
    part = f"{ticks.start}-{ticks.stop}{boxes_suffix(boxes)}"
    return f"features/{video_id}/{spec.key}.{part}.safetensors"


def titles(teachers: Sequence[TeacherSpec]) -> dict[str, TeacherSpec]:
    """Each teacher under a name of its own: `odf_detr-resnet-50`, `sdf_motion`, `idt`."""
    seen: Counter[str] = Counter()
    named = {}
    for spec in teachers:
        seen[spec.title] += 1
        named[spec.title if seen[spec.title] == 1 else f"{spec.title}_{seen[spec.title]}"] = spec
    return named


def npz_bytes(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


class Features:
    """The stored features that a preset asks for."""

    def __init__(self, store: Store, preset: "Preset") -> None:
        self.store = store
        self.preset = preset

    @property
    def earlier(self) -> "Features":
        """What release 0.1.0 stored for this preset. It serves a search, but no newer model."""
        return Features(self.store, self.preset.as_first_released)

    def holding(self, clip: Clip) -> "Features":
        """These features or, for a clip that has only the `earlier` ones, those."""
        return self.earlier if not self.has(clip) and self.earlier.has(clip) else self

    def facts(self, video_id: str) -> Facts:
        key = facts_key(video_id)
        try:
            return self.store.parse(key, self.store.get(key), Facts)
        except FormatError:
            if facts := rebuild_facts(self.store, video_id):
                return facts
            raise

    def put_facts(self, video_id: str, facts: Facts) -> None:
        self.store.put_json(facts_key(video_id), asdict(facts))

    def ticks(self, clip: Clip) -> range:
        return self.facts(clip.video_id).ticks(clip)

    def has(self, *clips: Clip) -> bool:
        """Whether nothing is missing for these clips of one video."""
        try:
            return not self.missing(clips, self.facts(clips[0].video_id))
        except (NotFoundError, FormatError):
            return False

    def wanted(self, clips: Sequence[Clip], facts: Facts) -> list[Piece]:
        """All that is stored for these clips of one video: teachers by chunk, the rest by clip."""
        needed = [spec.needs for spec in self.preset.teachers if spec.needs]
        preset, pieces = self.preset, list[Piece]()
        by_clip = () if preset.by_time else (preset.backbone, preset.motion, *preset.fused)
        for clip in clips:
            ticks, teachers = facts.ticks(clip), [THUMBNAILS, *needed, *preset.teachers]
            is_recording = len(ticks) > LONGEST_CLIP_TICKS and not clip.boxes
            if preset.snippets and (preset.by_time or is_recording):
                teachers.append(preset.snippets)
            pieces += [Piece(spec, ticks, clip.boxes) for spec in by_clip]
            for chunk in facts.chunks_of(clip):
                pieces += [Piece(spec, chunk, clip.boxes) for spec in teachers]
        return list(dict.fromkeys(pieces))

    def missing(self, clips: Sequence[Clip], facts: Facts) -> list[Piece]:
        """What has to be extracted: features that are absent, empty or cut short."""
        video_id = clips[0].video_id
        stored = {entry.key: entry for entry in self.store.entries(f"features/{video_id}")}
        wanted = self.wanted(clips, facts)
        return [p for p in wanted if not self._is_whole(stored.get(feature_key(video_id, *p)))]

    def _is_whole(self, entry: Entry | None) -> bool:
        if not entry or not self.store.folder:
            return bool(entry and entry.size)
        # Features are not flushed to disk, so a power cut can shorten them. This reads the header
        # alone, and compares the file's length with it.
        try:
            with safetensors.safe_open(self.store.folder / entry.key, "numpy"):
                return True
        except (safetensors.SafetensorError, FileNotFoundError):
            return False

    def encoding(self, clip: Clip) -> Arrays:
        """The backbone's outputs, and the `frames` of each further one as `fused_1` and so on."""
        ticks = self.ticks(clip)
        return self._read(clip, self.preset.backbone, ticks) | {
            name: self._read(clip, spec, ticks)["frames"]
            for name, spec in self.preset.fused_inputs.items()
        }

    def motion(self, clip: Clip) -> Arrays:
        return self._read(clip, self.preset.motion, self.ticks(clip))

    def snippets(self, video_id: str, ticks: range) -> Arrays:
        """The features by time of ticks that start with a moment."""
        spec, facts = self.preset.snippets, self.facts(video_id)
        assert spec
        chunks = chunks_touching(ticks, facts.seconds)
        parts, arrays = [self._read(Clip(video_id), spec, chunk) for chunk in chunks], {}
        start, stop = ticks.start - chunks[0].start, ticks.stop - chunks[0].start
        for name in parts[0]:
            row_ticks = SNIPPET_TICKS if name == "histograms" else MOMENT_TICKS
            rows = slice(start // row_ticks, math.ceil(stop / row_ticks))
            arrays[name] = np.concatenate([part[name] for part in parts])[rows]
        return arrays

    def observations(self, clip: Clip, spec: TeacherSpec, *, row_limit: int = ROW_LIMIT) -> Arrays:
        """What a teacher saw in a clip, as `kinesight.specs.teachers` lays it out.

        Ticks count from the video's start. A range that falls between two sampled frames gets the
        nearer one; motion counts only when all of it lies within the range.
        """
        facts = self.facts(clip.video_id)
        ticks, chunks = facts.ticks(clip), facts.chunks_of(clip)
        first = ticks.start + spec.history
        parts, nearest = [], []
        for chunk in chunks:
            seen = self._read(clip, spec, chunk)
            inside = (seen["frames"] >= first) & (seen["frames"] < ticks.stop)
            parts.append(_thinned(_at_frames(seen, inside), math.ceil(row_limit / len(chunks))))
            if not spec.history and not inside.any():
                distance = np.abs(seen["frames"] - (ticks.start + ticks[-1]) / 2)
                closest = np.arange(len(distance)) == distance.argmin()
                nearest.append((distance.min(), _at_frames(seen, closest)))
        if len(nearest) == len(chunks):
            return min(nearest, key=lambda candidate: candidate[0])[1]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def descriptor(
        self, clip: Clip, spec: TeacherSpec, options: DescriptorOptions | None = None
    ) -> np.ndarray:
        """One teacher's descriptor: all zeros, or no rows, when it saw nothing."""
        options = options or self.preset.descriptors
        return describe(spec, self.observations(clip, spec), self.ticks(clip), options)[""]

    def descriptors(self, clip: Clip, options: DescriptorOptions | None = None) -> Arrays:
        """Every teacher's descriptor under its title, with `<title>_count` and the like."""
        ticks, options = self.ticks(clip), options or self.preset.descriptors
        return {
            title + suffix: array
            for title, spec in titles(self.preset.teachers).items()
            for suffix, array in describe(
                spec, self.observations(clip, spec), ticks, options
            ).items()
        }

    def thumbnail(self, clip: Clip) -> bytes:
        """A JPEG from about the middle of the clip."""
        facts = self.facts(clip.video_id)
        ticks = facts.ticks(clip)
        middle = ticks[len(ticks) // 2]
        [chunk] = (chunk for chunk in facts.chunks_of(clip) if middle in chunk)
        seen = self._read(clip, THUMBNAILS, chunk)
        row = np.abs(seen["tick"] - middle).argmin()
        return seen["jpeg"][row, : seen["length"][row]].tobytes()

    def _read(self, clip: Clip, spec: Spec, ticks: range) -> Arrays:
        return self.store.get_arrays(feature_key(clip.video_id, spec, ticks, clip.boxes))


def _at_frames(seen: Arrays, chosen: np.ndarray) -> Arrays:
    rows = np.isin(seen["tick"], seen["frames"][chosen])
    return {name: array[chosen if name in _PER_FRAME else rows] for name, array in seen.items()}


def _thinned(seen: Arrays, limit: int) -> Arrays:
    count = len(seen["tick"])
    if count <= limit:
        return seen
    rows = np.arange(limit) * count // limit
    kept = {name: array if name in _PER_FRAME else array[rows] for name, array in seen.items()}
    if "weight" in kept:
        kept["weight"] = kept["weight"] * (count / limit)
    return kept
