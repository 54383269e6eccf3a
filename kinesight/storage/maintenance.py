"""What takes the store's space, and what can be removed from it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import PurePosixPath

from kinesight.clips import Clip
from kinesight.features import Facts, Features
from kinesight.inference.model_card import CARD_FILE, ModelCard
from kinesight.presets import PRESETS
from kinesight.specs.base import Spec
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
        elif kind not in ("videos", "models", "labels", "events"):
            kind = "records"
        shares[kind].add(entry.size)
    return dict(sorted(shares.items(), key=lambda item: -item[1].bytes))


def prune(
    store: Store, *, keep_models: int, dry_run: bool, custom_features: bool = False
) -> Pruned:
    """Keeps the newest models, the live one, the one before it and the default.

    A feature is stale if an earlier version of its algorithm made it, and no remaining model reads
    it. With `custom_features`, so is any that neither a preset nor a remaining model reads.
    """
    registry, pruned = Registry(store), Pruned()
    versions = [model.version for model in registry.models()]
    needed = {*versions[:keep_models], *registry.history()[-2:], registry.default()}
    pruned.model_versions = [version for version in versions if version not in needed]
    specs = _specs_in_use(store, [version for version in versions if version in needed])
    current, extractors = {spec.key for spec in specs}, {spec.name for spec in specs}
    outdated = {
        spec.model_copy(update={"version": earlier}).key
        for spec in specs
        for earlier in range(1, spec.version)
    }

    for version in pruned.model_versions:
        for entry in store.entries(f"models/{version}"):
            pruned.old_models.add(entry.size)
        if not dry_run:
            registry.delete(version)
    successors = _successors(store)
    for entry in store.entries("features"):
        spec = _spec_key(entry) or ""
        newer = (entry.key.replace(spec, key) for key in successors.get(spec, ()))
        if spec in successors and not any(map(store.exists, newer)):
            continue
        # Features of an unknown extractor stay, since this release could not make them again.
        is_custom = custom_features and spec.rpartition("-")[0] in extractors
        if spec not in current and (spec in outdated or spec in successors or is_custom):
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
    catalogue = Catalogue(store)
    for entry in store.entries("videos"):
        name = entry.key.removeprefix("videos/")
        if (
            entry.modified < long_ago
            and is_video_id(name)
            and not store.exists(record_key(name))
            and not catalogue.label_keys(name)
        ):
            yield entry.size, partial(catalogue.delete_all_but_labels, name)
    for marker in store.entries("publishing"):
        version = marker.key.removeprefix("publishing/")
        if marker.modified < long_ago and not marker.size and not Registry(store).find(version):
            for entry in [*store.entries(f"models/{version}"), marker]:
                yield entry.size, partial(store.delete, entry.key)
    # A folder store writes to `name#1` and renames, and its listings hide such files.
    for path in list(store.folder.rglob("*#*")) if store.folder else []:
        if _STAGED.search(path.as_posix()) and path.stat().st_mtime < long_ago.timestamp():
            yield path.stat().st_size, path.unlink


def _successors(store: Store) -> dict[str, set[str]]:
    """The keys that replace those of release 0.1.0's clip features, in use until then."""
    successors = defaultdict(set)
    for preset in PRESETS.values():
        earlier = Features(store, preset).earlier.preset
        successors[earlier.backbone.key].add(preset.backbone.key)
        successors[earlier.motion.key].add(preset.motion.key)
    return successors


def _spec_key(entry: Entry) -> str | None:
    path = PurePosixPath(entry.key)
    if path.parts[0] == "features" and path.suffix == ".safetensors":
        return path.stem.rpartition(".")[0] or None
    return None


def _specs_in_use(store: Store, versions: list[str]) -> list[Spec]:
    """The feature settings of the built-in presets and of these models."""
    presets = list(PRESETS.values())
    for key in (f"models/{version}/{CARD_FILE}" for version in versions):
        presets.append(store.parse(key, store.get(key), ModelCard).preset)
    any_clip = [Clip("")], Facts(1, 1, 60.0)
    return [each.spec for preset in presets for each in Features(store, preset).wanted(*any_clip)]
