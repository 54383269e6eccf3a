"""A copy of the vectors of all clips and moments in one matrix. Delete it, and it is rebuilt."""

import hashlib
import logging
import os
import re
import tempfile
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip
from kinesight.errors import FormatError, NotFoundError
from kinesight.features import LONGEST_CLIP_TICKS, Features, feature_key
from kinesight.presets import Preset
from kinesight.sampling.snippets import MOMENT_TICKS
from kinesight.search.vectors import look_vector, motion_vector, unit
from kinesight.specs.base import Spec

log = logging.getLogger("kinesight.index")
Aspect = Literal["look", "motion"]
# The ticks of a clip or moment, how it looks and how it moves.
_Vectors = tuple[range, np.ndarray, np.ndarray]

_VERSION = 2
_ID_BYTES = 64
_BLOCK_ROWS = 1024
_VIDEOS_PER_SAVE = 5000
# File systems round times, so a folder this young can change again and keep its time.
_SETTLING_NANOSECONDS = 2 * 10**9
_UNSETTLED = 0
# A hit grows over the moments beside it, while they keep this share of its lead over the median.
_KEPT_LEAD = 0.75
_MOST_MOMENTS_EACH_WAY = 15


@dataclass(frozen=True)
class Match:
    clip: Clip
    score: float
    is_moments: bool = False


class SearchIndex:
    """Several threads may use it at once. It loads on first use."""

    def __init__(self, features: Features, folder: Path) -> None:
        self.features = features
        store, preset = features.store, features.preset
        subject = (
            f"{store.folder or store.url} {preset.backbone.key} {preset.motion.key} {_VERSION}"
        )
        self._path = folder / f"{hashlib.sha256(subject.encode()).hexdigest()[:16]}.safetensors"
        self._lock = threading.Lock()
        self._touched: set[str] = set()
        self._loaded = False
        self.complete = threading.Event()
        # A row for each clip or moment: `video` (its id in ASCII), `ticks`, `look`, `motion` and
        # `is_moment`. A video's moments lie together, in order of time.
        self._rows: Arrays = {}
        self._stamps: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._rows.get("ticks", ()))

    def touch(self, video_id: str) -> None:
        """Has the next search look at this video again, without waiting for `resynchronise`."""
        self._touched.add(video_id)

    def resynchronise(self, on_backlog: Callable[[int], None] = lambda videos: None) -> None:
        """Catches up with the whole store, reading only the videos that have changed."""
        self._load()
        now = self._current_stamps()
        known = self._stamps
        changed = [id for id, stamp in now.items() if not stamp or known.get(id) != stamp]
        changed += [id for id in known if id not in now]
        for first in range(0, len(changed), _VIDEOS_PER_SAVE):
            on_backlog(len(changed) - first)
            batch = changed[first : first + _VIDEOS_PER_SAVE]
            self._replace(batch)
            stamps = self._stamps | {id: now.get(id, _UNSETTLED) for id in batch}
            gone = set(batch) - now.keys()
            self._stamps = {id: stamp for id, stamp in stamps.items() if id not in gone}
            self._save()
        self.complete.set()

    def nearest(self, query: np.ndarray, aspect: Aspect) -> Iterator[Match]:
        """Every clip and run of moments, starting with the one most similar to a unit vector."""
        self._load()
        if touched := self._touched.copy():
            self._touched -= touched
            self._replace(touched)
            self._stamps = self._stamps | dict.fromkeys(touched, _UNSETTLED)
        rows = self._rows
        if not rows:
            return
        matrix = rows[aspect]
        blocks = (matrix[at : at + _BLOCK_ROWS] for at in range(0, len(matrix), _BLOCK_ROWS))
        scores = np.concatenate([block.astype(np.float32) @ query for block in blocks])
        order, is_free = np.argsort(-scores, kind="stable"), np.ones(len(scores), bool)
        median = scores[order[len(order) // 2]]
        for row in (row for row in order if is_free[row]):
            least = median + _KEPT_LEAD * (scores[row] - median)
            first, last = (_grown(rows, row, way, scores, least, is_free) for way in (-1, 1))
            start, end = (rows["ticks"][[first, last], [0, 1]] / TICKS_PER_SECOND).tolist()
            clip = Clip(rows["video"][row].tobytes().decode(), start, end)
            yield Match(clip, float(scores[row]), bool(rows["is_moment"][row]))

    def _current_stamps(self) -> dict[str, int]:
        """For each video, a number that changes when its features do."""
        store = self.features.store
        if store.folder:
            return _folder_stamps(store.folder / "features")
        stamps: dict[str, int] = defaultdict(int)
        for entry in store.entries("features"):
            stamps[entry.key.split("/")[1]] += zlib.crc32(f"{entry.key}{entry.tag}".encode())
        return {id: stamp for id, stamp in stamps.items() if len(id) == _ID_BYTES}

    def _replace(self, video_ids: Collection[str]) -> None:
        with ThreadPoolExecutor(1 if self.features.store.folder else 16) as pool:
            new = [row for rows in pool.map(self._read_video, video_ids) for row in rows]
        with self._lock:
            parts = [{name: np.stack([row[name] for row in new]) for name in new[0]}] if new else []
            if self._rows:
                kept = ~np.isin(_as_text(self._rows["video"]), np.array(list(video_ids), bytes))
                if kept.any():
                    parts.insert(0, {name: array[kept] for name, array in self._rows.items()})
            names = parts[0] if parts else []
            self._rows = {name: np.concatenate([part[name] for part in parts]) for name in names}

    def _read_video(self, video_id: str) -> list[Arrays]:
        """A clip so long that it is a recording is found by its moments, if it has them."""
        store, preset = self.features.store, self.features.preset
        keys = list(store.keys(f"features/{video_id}"))
        chunks, rows = _ranges(keys, preset.snippets), []
        presets = {
            ticks: each
            for each in (self.features.earlier.preset, preset)
            for ticks in _ranges(keys, each.backbone)
        }
        clips = [ticks for ticks in presets if not chunks or len(ticks) <= LONGEST_CLIP_TICKS]
        read_clip = partial(self._read_clip, presets)
        for read, ranges in ((read_clip, clips), (self._read_moments, chunks)):
            for ticks in ranges:
                # After a failure, the write or repair that follows changes the stamp.
                try:
                    rows += [
                        {
                            "video": np.frombuffer(video_id.encode(), np.uint8),
                            "ticks": np.array([part.start, part.stop]),
                            "look": look.astype(np.float16),
                            "motion": motion.astype(np.float16),
                            "is_moment": np.array(ranges is chunks),
                        }
                        for part, look, motion in read(video_id, ticks)
                    ]
                except NotFoundError:
                    pass  # It is still being extracted, or has been deleted.
                except FormatError as error:
                    log.warning("A clip is left out of the search: %s", error)
        return rows

    def _read_clip(
        self, presets: dict[range, Preset], video_id: str, ticks: range
    ) -> Iterator[_Vectors]:
        store, preset = self.features.store, presets[ticks]
        motion, encoding = (
            store.get_arrays(feature_key(video_id, spec, ticks))
            for spec in (preset.motion, preset.backbone)
        )
        yield ticks, look_vector(encoding), motion_vector(motion["steps"])

    def _read_moments(self, video_id: str, chunk: range) -> Iterator[_Vectors]:
        """A moment's picture is its first frame, so the next one's shows how it ends."""
        assert self.features.preset.snippets
        key = feature_key(video_id, self.features.preset.snippets, chunk)
        stored = self.features.store.get_arrays(key)
        for number, motion in enumerate(stored["motion"]):
            look = unit(stored["look"][number : number + 2].mean(axis=0, dtype=np.float32))
            yield chunk[number * MOMENT_TICKS :][:MOMENT_TICKS], look, motion

    def _load(self) -> None:
        with self._lock:
            if not self._loaded:
                with suppress(OSError, safetensors.SafetensorError):
                    saved = safetensors.numpy.load_file(self._path)
                    ids = _as_text(saved.pop("stamped")).tolist()
                    stamps = saved.pop("stamps").tolist()
                    self._rows = saved
                    self._stamps = dict(zip(map(bytes.decode, ids), stamps, strict=True))
                self._loaded = True

    def _save(self) -> None:
        stamps = self._stamps
        ids = np.frombuffer("".join(stamps).encode(), np.uint8).reshape(-1, _ID_BYTES)
        arrays: Arrays = {"stamped": ids, "stamps": np.array(list(stamps.values()), np.int64)}
        # A cache that cannot be written only makes the next start slower.
        with suppress(OSError, safetensors.SafetensorError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
                safetensors.numpy.save_file(self._rows | arrays, Path(scratch, "index"))
                Path(scratch, "index").replace(self._path)


def _grown(
    rows: Arrays, row: int, way: int, scores: np.ndarray, least: float, is_free: np.ndarray
) -> int:
    """The last moment of a hit in one direction. Those that it takes are no longer free."""
    for _ in range(_MOST_MOMENTS_EACH_WAY if rows["is_moment"][row] else 0):
        beside, (earlier, later) = row + way, sorted((row, row + way))
        if not (
            0 <= beside < len(scores)
            and is_free[beside]
            and rows["is_moment"][beside]
            and rows["ticks"][earlier, 1] == rows["ticks"][later, 0]
            and (rows["video"][beside] == rows["video"][row]).all()
        ):
            break
        is_free[beside] = False  # Even a weak neighbour would only repeat this hit.
        if scores[beside] < least:
            break
        row = beside
    return row


def _ranges(keys: list[str], spec: Spec | None) -> list[range]:
    """The ticks for which a spec's features are stored, in order."""
    pattern = re.compile(rf".*/{re.escape(spec.key if spec else '')}\.(\d+)-(\d+)\.safetensors")
    found = (range(*map(int, each.groups())) for each in map(pattern.fullmatch, keys) if each)
    return sorted(found, key=lambda ticks: (ticks.start, ticks.stop))


def _folder_stamps(features: Path) -> dict[str, int]:
    """When each video's folder last changed, which is far quicker than listing every file."""
    stamps, settled = {}, time.time_ns() - _SETTLING_NANOSECONDS
    with suppress(FileNotFoundError), os.scandir(features) as folders:
        for folder in folders:
            try:
                modified = folder.stat().st_mtime_ns
            except FileNotFoundError:
                continue
            if len(folder.name) == _ID_BYTES:
                stamps[folder.name] = modified if modified < settled else _UNSETTLED
    return stamps


def _as_text(ids: np.ndarray) -> np.ndarray:
    return ids.view(f"S{_ID_BYTES}").ravel()
