"""Published models, and which of them is live."""

import hashlib
import json
import re
import shutil
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kinesight.errors import FormatError, NotFoundError, UsageError
from kinesight.inference.model_card import METRICS_FILE, read_card
from kinesight.store import Store

_LIVE_KEY = "live-model.json"
_DEFAULT_KEY = "default-model.json"


class PublishedModel(BaseModel):
    """Written after the model's files, so a model that is listed is whole."""

    version: str
    published: datetime
    classes: list[str]
    metrics: dict[str, Any] | None = None
    checksums: dict[str, str]


def publish(store: Store, folder: Path) -> str:
    """Adds a model folder to the store. It goes live only if no model is live yet."""
    registry = Registry(store)
    version = registry.add(folder)
    if not registry.history():
        registry.activate(version)
    return version


def read_metrics(folder: Path) -> dict[str, Any] | None:
    """The test figures of a trained model."""
    with suppress(FileNotFoundError):
        return {"test": json.loads((folder / METRICS_FILE).read_bytes()).get("test")}
    return None


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, folder: Path) -> str:
        """Copies a model folder into the store, unless its version is there already."""
        card = read_card(folder)
        if not _is_plain_name(card.version):
            raise FormatError(f"The model {folder} has the unusable version {card.version!r}.")
        if self.find(card.version):
            return card.version
        # Tells `store prune` that these files are ours to remove, should the copy be cut short.
        self.store.put(f"publishing/{card.version}", b"")
        checksums = {}
        for path in sorted(folder.iterdir()):
            if path.is_file() and _is_plain_name(path.name):
                with path.open("rb") as file:
                    checksums[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
                self.store.put(f"models/{card.version}/{path.name}", path, durable=True)
        model = PublishedModel(
            version=card.version,
            published=datetime.now(UTC),
            classes=list(card.classes),
            metrics=read_metrics(folder),
            checksums=checksums,
        )
        self.store.put(_manifest_key(card.version), model.model_dump_json().encode(), durable=True)
        self.store.delete(f"publishing/{card.version}")
        return card.version

    def find(self, version: str) -> PublishedModel | None:
        content = self.store.find(_manifest_key(version)) if _is_plain_name(version) else None
        return PublishedModel.model_validate_json(content) if content else None

    def get(self, version: str) -> PublishedModel:
        if model := self.find(version):
            return model
        raise NotFoundError(f"There is no model {version[:100]!r}.")

    def models(self) -> list[PublishedModel]:
        """Newest first."""
        found = (self.find(Path(key).stem) for key in self.store.keys("registry"))
        return sorted(filter(None, found), key=lambda model: model.published, reverse=True)

    def history(self) -> list[str]:
        """The versions that went live and were not rolled back. The last is live now."""
        with suppress(NotFoundError):
            return self.store.get_json(_LIVE_KEY)["history"]
        return []

    def live(self) -> str | None:
        """The version that answers: the one activated last, or else the default."""
        history = self.history()
        return history[-1] if history else self.default()

    def activate(self, version: str) -> None:
        self.get(version)
        self._put_history([*(other for other in self.history() if other != version), version])

    def roll_back(self) -> str:
        """Puts back the model that was live before, and returns its version."""
        earlier = [version for version in self.history()[:-1] if self.find(version)]
        if not earlier:
            raise UsageError("No model was live before this one, so there is none to roll back to.")
        self._put_history(earlier)
        return earlier[-1]

    def default(self) -> str | None:
        """The Kinetics-400 model, which a worker leaves for servers that cannot build it."""
        with suppress(NotFoundError):
            return self.store.get_json(_DEFAULT_KEY)["version"]
        return None

    def offer_default(self, folder: Path) -> None:
        self.store.put_json(_DEFAULT_KEY, {"version": self.add(folder)})

    def delete(self, version: str) -> None:
        self.store.delete(_manifest_key(version))
        self.store.delete_below(f"models/{version}")

    def folder(self, version: str, cache_dir: Path) -> Path:
        """The model on this machine's disk, checked against its checksums if it is fetched."""
        model = self.get(version)
        if self.store.folder:
            return self.store.folder / "models" / version
        # Named by content, since stores that share a cache may use one version for two models.
        digest = hashlib.sha256(repr(sorted(model.checksums.items())).encode()).hexdigest()[:16]
        folder = cache_dir / "published" / digest
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                self.fetch(model, Path(scratch, "model"))
                try:
                    Path(scratch, "model").rename(folder)
                except OSError:
                    if not folder.exists():
                        raise
        return folder

    def fetch(self, model: PublishedModel, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, expected in model.checksums.items():
            key = f"models/{model.version}/{name}"
            with self.store.open(key) as stored, (folder / Path(name).name).open("w+b") as copy:
                shutil.copyfileobj(stored, copy)
                copy.seek(0)
                if hashlib.file_digest(copy, "sha256").hexdigest() != expected:
                    raise FormatError(f"{key} in the store {self.store.url} is damaged.")

    def _put_history(self, history: list[str]) -> None:
        self.store.put(_LIVE_KEY, json.dumps({"history": history}).encode(), durable=True)


def _manifest_key(version: str) -> str:
    return f"registry/{version}.json"


def _is_plain_name(text: str) -> bool:
    return re.fullmatch(r"\w[\w.+-]{0,99}", text, re.ASCII) is not None
