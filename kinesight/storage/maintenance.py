"""What takes the store's space, whether its contents are whole, and what can go."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import PurePosixPath

from kinesight.clips import Clip
from kinesight.errors import FormatError, NotFoundError
from kinesight.features import Facts, Features
from kinesight.inference.model_card import CARD_FILE
from kinesight.presets import PRESETS, Preset
from kinesight.storage.catalogue import Catalogue, is_video_id, record_key
from kinesight.storage.registry import Registry
from kinesight.store import Entry, Store

# Anything younger may belong to an upload that is still under way.
_ABANDONED_AFTER = timedelta(hours=1)
_STAGED = re.compile(r"(/[0-9a-f]{64}|\.safetensors|\.onnx)#[0-9]+$")


@dataclass
class Share:
    objects: int = 0
    bytes: int = 0

    def add(self, size: int) -> None:
        self.objects += 1
        self.bytes += size


@dataclass(frozen=True)
class Damage:
    """`remedy` is a key whose removal lets the work be done, or the video be sent, again."""

    key: str
    message: str
    remedy: str | None = None


@dataclass
class Pruned:
    stale_features: Share = field(default_factory=Share)
    abandoned_uploads: Share = field(default_factory=Share)
    old_models: Share = field(default_factory=Share)
    model_versions: list[str] = field(default_factory=list)


def usage(store: Store) -> dict[str, Share]:
    """By kind of thing, and features by their extractor. Largest first."""
    shares: dict[str, Share] = defaultdict(Share)
    for entry in store.entries(""):
        kind = entry.key.partition("/")[0]
        if spec := _spec_key(entry):
            kind = f"features/{spec.rpartition('-')[0]}"
        elif kind == "features":
            kind = "features/other"
        elif kind not in ("videos", "models", "labels"):
            kind = "records"
        shares[kind].add(entry.size)
    return dict(sorted(shares.items(), key=lambda item: -item[1].bytes))


def verify(store: Store) -> tuple[int, list[Damage]]:
    """Reads every object, and returns their number and the damage. A video's id is its checksum."""
    checked, damages = 0, []
    for entry in store.entries(""):
        checked += 1
        try:
            damages += list(_damage_to(store, entry.key))
        except NotFoundError:
            pass  # Deleted since it was listed.
        except (FormatError, ValueError, KeyError, TypeError):
            remedy = entry.key if entry.key.startswith(("features/", "jobs/", "records/")) else None
            damages.append(Damage(entry.key, f"{entry.key} is damaged.", remedy))
    return checked, damages


def _damage_to(store: Store, key: str) -> Iterator[Damage]:
    path = PurePosixPath(key)
    if path.suffix == ".safetensors" and path.parts[0] == "features":
        store.get_arrays(key)
    elif path.suffix == ".json" and path.parts[0] != "models":
        record = json.loads(store.get(key))
        if path.parts[0] == "records":
            if fault := _fault_of(store, f"videos/{path.stem}", path.stem):
                message = f"The video {record['name']} {fault}: repair, and upload it again."
                yield Damage(f"videos/{path.stem}", message, remedy=key)
        elif path.parts[0] == "registry":
            for name, expected in record["checksums"].items():
                file = f"models/{path.stem}/{name}"
                if fault := _fault_of(store, file, expected):
                    yield Damage(file, f"{name} of the model {path.stem} {fault}.")
        elif path.parts[0] == "labels" and not store.exists(record_key(record["video_id"])):
            yield Damage(key, f"{record['name']} has labels and no video: upload it again.")


def _fault_of(store: Store, key: str, sha256: str) -> str | None:
    try:
        with store.open(key) as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
            return None if found == sha256 else "does not match its checksum"
    except NotFoundError:
        return "is missing"


def prune(store: Store, *, keep_models: int, dry_run: bool) -> Pruned:
    """Keeps the newest models, the live one, the one before it and the default."""
    registry, pruned = Registry(store), Pruned()
    versions = [model.version for model in registry.models()]
    needed = {*versions[:keep_models], *registry.history()[-2:], registry.default()}
    pruned.model_versions = [version for version in versions if version not in needed]
    current = _spec_keys(store, [version for version in versions if version in needed])
    extractors = {key.rpartition("-")[0] for key in current}

    for version in pruned.model_versions:
        for entry in store.entries(f"models/{version}"):
            pruned.old_models.add(entry.size)
        if not dry_run:
            registry.delete(version)
    for entry in store.entries("features"):
        # An extractor that this release does not know may not be one that it could run again.
        spec = _spec_key(entry)
        if spec and spec not in current and spec.rpartition("-")[0] in extractors:
            pruned.stale_features.add(entry.size)
            if not dry_run:
                store.delete(entry.key)
    for size, remove in _abandoned(store):
        pruned.abandoned_uploads.add(size)
        if not dry_run:
            remove()
    return pruned


def _abandoned(store: Store) -> Iterator[tuple[int, Callable[[], None]]]:
    """Only what Kinesight has named counts, since a folder may hold its owner's files too."""
    long_ago = datetime.now(UTC) - _ABANDONED_AFTER
    for entry in store.entries("videos"):
        name = entry.key.removeprefix("videos/")
        if entry.modified < long_ago and is_video_id(name) and not store.exists(record_key(name)):
            yield entry.size, partial(Catalogue(store).delete_all_but_labels, name)
    for marker in store.entries("publishing"):
        version = marker.key.removeprefix("publishing/")
        if marker.modified < long_ago and not marker.size and not Registry(store).find(version):
            for entry in [*store.entries(f"models/{version}"), marker]:
                yield entry.size, partial(store.delete, entry.key)
    # A folder store writes to `name#1` and renames, and its listings hide such files.
    for path in list(store.folder.rglob("*#*")) if store.folder else []:
        if _STAGED.search(path.as_posix()) and path.stat().st_mtime < long_ago.timestamp():
            yield path.stat().st_size, path.unlink


def _spec_key(entry: Entry) -> str | None:
    path = PurePosixPath(entry.key)
    if path.parts[0] == "features" and path.suffix == ".safetensors":
        return path.stem.rpartition(".")[0] or None
    return None


def _spec_keys(store: Store, versions: list[str]) -> set[str]:
    """Of the built-in presets, and of those that these models were trained with."""
    cards = [store.get_json(f"models/{version}/{CARD_FILE}") for version in versions]
    presets = [*PRESETS.values(), *(Preset.model_validate(card["preset"]) for card in cards)]
    any_clip = [Clip("")], Facts(1, 1, 1.0)
    return {spec.key for preset in presets for spec, _ in Features(store, preset).wanted(*any_clip)}
