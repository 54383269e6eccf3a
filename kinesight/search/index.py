"""A copy of every extracted clip's vectors in one matrix. Delete its file, and it is rebuilt."""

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
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip
from kinesight.errors import FormatError, NotFoundError
from kinesight.features import Features, feature_key
from kinesight.search.vectors import look_vector, motion_vector

log = logging.getLogger("kinesight.index")
Aspect = Literal["look", "motion"]

_VERSION = 1
_ID_BYTES = 64
_BLOCK_ROWS = 1024
_VIDEOS_PER_SAVE = 5000
# File systems round times, so a folder this young can change again and keep its time.
_SETTLING_NANOSECONDS = 2 * 10**9
_UNSETTLED = 0


@dataclass(frozen=True)
class Match:
    clip: Clip
    score: float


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
        # A row for each clip: `video` (its id in ASCII), `ticks`, `look` and `motion`.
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
        """Every clip, starting with the one most similar to a unit vector."""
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
        for row in np.argsort(-scores, kind="stable"):
            start, end = (rows["ticks"][row] / TICKS_PER_SECOND).tolist()
            yield Match(Clip(rows["video"][row].tobytes().decode(), start, end), float(scores[row]))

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
        store, preset = self.features.store, self.features.preset
        pattern = re.compile(rf".*/{re.escape(preset.backbone.key)}\.(\d+)-(\d+)\.safetensors")
        rows = []
        for match in filter(None, map(pattern.fullmatch, store.keys(f"features/{video_id}"))):
            ticks = range(*map(int, match.groups()))
            # After a failure, the write or repair that follows changes the stamp.
            try:
                steps = store.get_arrays(feature_key(video_id, preset.motion, ticks))["steps"]
                rows.append(
                    {
                        "video": np.frombuffer(video_id.encode(), np.uint8),
                        "ticks": np.array([ticks.start, ticks.stop]),
                        "look": look_vector(store.get_arrays(match[0])).astype(np.float16),
                        "motion": motion_vector(steps).astype(np.float16),
                    }
                )
            except NotFoundError:
                pass  # It is still being extracted, or has been deleted.
            except FormatError as error:
                log.warning("A clip is left out of the search: %s", error)
        return rows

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
