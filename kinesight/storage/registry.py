"""Published models, and which of them is live."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kinesight.errors import FormatError, NotFoundError, UsageError
from kinesight.inference.model_card import (
    CARD_FILE,
    METRICS_FILE,
    SPLIT_FILE,
    read_card,
    whole_model,
)
from kinesight.storage.locks import update
from kinesight.store import Store

LIVE_KEY = "live-model.json"
# Nothing else in the store says which model is live, so the history is kept twice.
LIVE_COPY_KEY = "live-model.copy.json"
DEFAULT_KEY = "default-model.json"
_DEFAULT_VERSIONS = "kinetics400-"
# The parts of a timeline's figures that a list of models can do without.
_LONG_LISTS = ("mistakes", "thresholds")


class LiveModels(BaseModel):
    history: list[str]


class DefaultModel(BaseModel):
    version: str


class PublishedModel(BaseModel):
    """Written after the model's files, so a model that is listed is whole."""

    version: str
    published: datetime
    classes: list[str]
    metrics: dict[str, Any] | None = None
    checksums: dict[str, str]

    @property
    def dataset(self) -> str | None:
        """The name of the uploaded data set that it was trained on."""
        return (self.metrics or {}).get("dataset")


def publish(store: Store, folder: Path) -> str:
    """Adds a model folder to the store. It goes live only if no model is live yet."""
    registry = Registry(store)
    version = registry.add(folder)
    if not registry.history():
        registry.activate(version)
    return version


def read_metrics(folder: Path) -> dict[str, Any] | None:
    """The data set, sizes and test figures of a trained model."""
    path = whole_model(folder) / METRICS_FILE
    return _test_metrics(path.read_bytes(), str(path)) if path.is_file() else None


def is_needed_to_predict(name: str) -> bool:
    """A version fixes these files. The others, such as the report, can be published again."""
    return name == CARD_FILE or name.endswith((".onnx", ".safetensors"))


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, folder: Path) -> str:
        """Copies a model's own files into the store.

        If its version is there already, the figures and the report are brought up to date. The
        files that servers load are written again only if they are damaged.
        """
        folder = whole_model(folder)
        card = read_card(folder)
        version = card.version
        if not _is_plain_name(version):
            raise FormatError(f"The model {folder} has the unusable version {version!r}.")
        metrics, known = read_metrics(folder), None
        with suppress(FormatError):
            known = self.find(version)
        checksums = dict(known.checksums) if known else {}
        damaged = self.damaged_files(known) if known else []
        keep_weights = known and not any(map(is_needed_to_predict, damaged))
        # Tells `store prune` that these files are ours to remove, should the copy be cut short.
        self.store.put(f"publishing/{version}", b"")
        for name in card.file_names:
            if (folder / name).is_file() and not (keep_weights and is_needed_to_predict(name)):
                checksum = _sha256(folder / name) or ""
                if name in damaged or checksums.get(name) != checksum:
                    self.store.put(f"models/{version}/{name}", folder / name, durable=True)
                    checksums[name] = checksum
        model = PublishedModel(
            version=version,
            published=known.published if known else datetime.now(UTC),
            classes=list(card.classes),
            metrics=metrics or (known.metrics if known else None),
            checksums=checksums,
        )
        if model != known:
            self.put_manifest(model)
        self.store.delete(f"publishing/{version}")
        return version

    def put_manifest(self, model: PublishedModel) -> None:
        self.store.put(_manifest_key(model.version), model.model_dump_json().encode(), durable=True)

    def damaged_files(self, model: PublishedModel) -> list[str]:
        """The names of the files that are missing or do not match their checksums."""
        return [
            name
            for name, expected in model.checksums.items()
            if self.store.sha256(f"models/{model.version}/{name}") != expected
        ]

    def find(self, version: str) -> PublishedModel | None:
        """A damaged manifest is rebuilt from the model's files."""
        try:
            key = _manifest_key(version)
            return self.store.read(key, PublishedModel) if _is_plain_name(version) else None
        except FormatError:
            return self._rebuild_manifest(version)

    def _rebuild_manifest(self, version: str) -> PublishedModel:
        """With the checksums lost, the weights must load. A damaged report is only left out."""
        from kinesight.inference.predictor import Predictor

        files = {Path(entry.key).name: entry for entry in self.store.entries(f"models/{version}")}
        checksums = {name: self.store.sha256(entry.key) or "" for name, entry in files.items()}
        model = PublishedModel(
            version=version, published=datetime.now(UTC), classes=[], checksums=checksums
        )
        with tempfile.TemporaryDirectory() as scratch:
            self.fetch(model, folder := Path(scratch, "model"))
            try:
                model.classes = list(Predictor.load(folder).card.classes)
            except (FormatError, NotFoundError):
                raise self.store.damaged(_manifest_key(version)) from None
            for name in [name for name in files if not _is_complete(folder / name)]:
                del model.checksums[name]
                (folder / name).unlink()
            model.metrics, model.published = read_metrics(folder), files[CARD_FILE].modified
        self.put_manifest(model)
        return model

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
        try:
            live = self.store.read(LIVE_KEY, LiveModels)
        except FormatError:
            return self.rewrite_history()
        return live.history if live else []

    def rewrite_history(self, if_lost: list[str] | None = None) -> list[str]:
        """Writes the history and its copy again, from whichever of them is intact."""
        return self._change_history(lambda history: history, if_lost=if_lost)

    def live(self) -> str | None:
        """The version that answers: the one activated last, or else the default."""
        history = self.history()
        return history[-1] if history else self.default()

    def activate(self, version: str) -> None:
        self.get(version)
        self._change_history(
            lambda history: [*(other for other in history if other != version), version],
            if_lost=[],
        )

    def roll_back(self) -> str:
        """Puts back the model that was live before, and returns its version."""

        def earlier(history: list[str]) -> list[str]:
            if versions := [version for version in history[:-1] if self.find(version)]:
                return versions
            raise UsageError("No model was live before this one, so there is none to roll back to.")

        return self._change_history(earlier)[-1]

    def default(self) -> str | None:
        """The Kinetics-400 model, which a worker leaves for servers that cannot build it."""
        with suppress(FormatError):
            default = self.store.read(DEFAULT_KEY, DefaultModel)
            return default.version if default else None
        for model in self.models():
            if is_default(model.version):
                self.store.put_json(DEFAULT_KEY, {"version": model.version}, durable=True)
                return model.version
        self.store.delete(DEFAULT_KEY)
        return None

    def offer_default(self, folder: Path) -> None:
        version = read_card(folder).version
        if not self.find(version):
            self.add(folder)
        self.store.put_json(DEFAULT_KEY, {"version": version}, durable=True)

    def delete(self, version: str) -> None:
        self.store.delete(_manifest_key(version))
        self.store.delete_below(f"models/{version}")

    def withdraw(self, version: str) -> None:
        """Unlists a damaged model, so that it is no longer live. `store prune` takes its files."""
        self.store.put(f"publishing/{version}", b"")
        self.store.delete(_manifest_key(version))
        # Should either of these be damaged too, its own repair goes by the models that are listed.
        with suppress(FormatError):
            self._change_history(lambda history: [other for other in history if other != version])
        with suppress(FormatError):
            if version == self.default():
                self.store.delete(DEFAULT_KEY)

    def folder(self, version: str, cache_dir: Path, *, to_evaluate: bool = False) -> Path:
        """A folder on this machine with the files that predicting needs, all of them checked.

        `to_evaluate` adds the list of the clips that the model was trained on.
        """
        model = self.get(version)
        needed = {
            name: sha
            for name, sha in model.checksums.items()
            if is_needed_to_predict(name) or (to_evaluate and name == SPLIT_FILE)
        }
        model = model.model_copy(update={"checksums": needed})
        if self.store.folder:
            if damaged := self.damaged_files(model):
                raise self.store.damaged(f"models/{version}/{damaged[0]}")
            return self.store.folder / "models" / version
        # Named by content, since stores that share a cache may use one version for two models.
        digest = hashlib.sha256(repr(sorted(needed.items())).encode()).hexdigest()[:16]
        folder = cache_dir / "published" / digest
        if folder.exists() and any(_sha256(folder / name) != sha for name, sha in needed.items()):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            self.fetch(model, folder)
        except OSError:
            # It was in the cache, or another process has just put it there.
            if not folder.exists():
                raise
        return folder

    def fetch(self, model: PublishedModel, folder: Path) -> None:
        """Makes a new folder with the model's files. A failure leaves nothing."""
        if folder.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        nearest = next(parent for parent in folder.absolute().parents if parent.exists())
        with tempfile.TemporaryDirectory(prefix=".kinesight-", dir=nearest) as scratch:
            draft = Path(scratch, "model")
            draft.mkdir()
            for name, expected in model.checksums.items():
                key, path = f"models/{model.version}/{name}", draft / Path(name).name
                with self.store.open(key) as stored, path.open("wb") as copy:
                    shutil.copyfileobj(stored, copy)
                if _sha256(path) != expected:
                    raise self.store.damaged(key)
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)

    def _change_history(
        self, change: Callable[[list[str]], list[str]], *, if_lost: list[str] | None = None
    ) -> list[str]:
        """Starts from the copy if the history is damaged, and from `if_lost` if both are."""

        def changed(content: bytes | None) -> bytes:
            history = [] if content is None else if_lost
            copy = None if content is None else self.store.find(LIVE_COPY_KEY)
            for stored in filter(None, [copy, content]):
                with suppress(FormatError):
                    history = self.store.parse(LIVE_KEY, stored, LiveModels).history
            if history is None:
                raise FormatError(
                    f"{LIVE_KEY} in the store {self.store.url} is damaged: choose the live model "
                    "again with `kinesight models activate VERSION`."
                )
            new = json.dumps({"history": change(history)}).encode()
            self.store.put(LIVE_COPY_KEY, new, durable=True)
            return new

        return LiveModels.model_validate_json(update(self.store, LIVE_KEY, changed) or b"").history


def is_default(version: str) -> bool:
    return version.startswith(_DEFAULT_VERSIONS)


def _test_metrics(content: bytes, name: str) -> dict[str, Any]:
    try:
        metrics = json.loads(content)
        kept = {key: metrics[key] for key in ("dataset", "clips") if metrics.get(key)}
        if timeline := metrics.get("timeline"):
            kept["timeline"] = {key: timeline[key] for key in timeline if key not in _LONG_LISTS}
        return {"test": metrics.get("test")} | kept
    except (ValueError, AttributeError):
        raise FormatError(f"{name} is damaged: it is not a JSON object.") from None


def _is_complete(path: Path) -> bool:
    """False for a page or a JSON file that is cut short."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
    except ValueError:
        return False
    return path.suffix != ".html" or b"</html>" in path.read_bytes()


def _sha256(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _manifest_key(version: str) -> str:
    return f"registry/{version}.json"


def _is_plain_name(text: str) -> bool:
    return re.fullmatch(r"\w[\w.+-]{0,99}", text, re.ASCII) is not None
