"""The store: keys and bytes in a folder or an S3 bucket."""

import hashlib
import io
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import safetensors.numpy
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore
from pydantic import TypeAdapter

from kinesight.arrays import Arrays
from kinesight.errors import (
    FormatError,
    NotFoundError,
    StoreRefusedError,
    UnavailableError,
)
from kinesight.settings import Settings
from kinesight.storage import s3
from kinesight.storage.remote import BLOCK_BYTES, BlockCache, RemoteFile

Record = TypeVar("Record")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

FORMAT_VERSION = 1
_FORMAT_KEY = "kinesight-store.json"


@dataclass(frozen=True)
class Entry:
    """A stored object. Its `tag` changes whenever it is rewritten with other content."""

    key: str
    size: int
    modified: datetime
    tag: str


class Store:
    """Every write is atomic. Create one after a fork, never before: obstore is not fork-safe."""

    def __init__(self, url: str | Path) -> None:
        self.url = str(url)
        self.folder = None if "://" in self.url else Path(url).expanduser().absolute()
        self._bucket = cache(partial(s3.connect, self.url))
        with self._errors(_FORMAT_KEY):
            self._objects = (
                LocalStore(self.folder, mkdir=True)
                if self.folder
                else self._bucket(s3.ANSWER_SECONDS)
            )
        self._check_format()

    def _check_format(self) -> None:
        found = 0
        # Some services make a bucket at the first write, and refuse to read from it until then.
        if self.exists(_FORMAT_KEY):
            with suppress(ValueError, KeyError, TypeError):
                found = int(self.get_json(_FORMAT_KEY)["format_version"])
        if not found:
            # A damaged marker is written again too, as there has been only one format.
            self.put_json(_FORMAT_KEY, {"format_version": FORMAT_VERSION}, durable=True)
        if found > FORMAT_VERSION:
            raise FormatError(
                f"The store {self.url} has format {found}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Kinesight."
            )

    def put(self, key: str, content: bytes | Path | BinaryIO, *, durable: bool = False) -> None:
        """`durable` is for what cannot be computed again: it outlasts a power cut."""
        with self._errors(key):
            objects = self._objects
            if not self.folder:
                objects = self._bucket(s3.answer_seconds(_size(content)))
            objects.put(key, content, chunk_size=s3.PART_BYTES, max_concurrency=s3.PARTS_IN_FLIGHT)
            if durable and self.folder and os.name == "posix":
                _flush_to_disk(self.folder / key)
                _flush_to_disk((self.folder / key).parent)

    def create(self, key: str, content: bytes) -> bool:
        """Writes unless the key exists. Of callers with different contents, one gets True."""
        # SeaweedFS makes colliding writers back off for seconds, so look first.
        if self.exists(key):
            return False
        with self._errors(key), suppress(AlreadyExistsError):
            self._objects.put(key, content, mode="create")
            return True
        # A request that was retried can collide with its own first try.
        return self.find(key) == content

    def check_conditional_writes(self) -> None:
        """Refuses a store on which `create` can overwrite, since two workers could then hold one
        job, and two edits of one row could overwrite each other."""
        key = f"locks/{secrets.token_hex(16)}"
        try:
            with self._errors(key), suppress(AlreadyExistsError):
                for _ in range(2):
                    self._objects.put(key, secrets.token_hex(16).encode(), mode="create")
                raise StoreRefusedError(
                    f"The store {self.url} ignores conditional writes (If-None-Match), which "
                    "Kinesight needs: upgrade the S3 service, or use another."
                )
        finally:
            with suppress(UnavailableError, StoreRefusedError):
                self.delete(key)

    def get(self, key: str) -> bytes:
        return self.get_tagged(key)[0]

    def get_tagged(self, key: str) -> tuple[bytes, str]:
        with self._errors(key):
            result = self._objects.get(key)
            tag = _entry(result.meta).tag
            return result.bytes().to_bytes(), tag

    def find(self, key: str) -> bytes | None:
        with suppress(NotFoundError):
            return self.get(key)
        return None

    @contextmanager
    def open(self, key: str, *, cached: bool = False) -> Iterator[io.BufferedReader]:
        """The object as a seekable file, fetched as it is read.

        With `cached`, what is fetched from a bucket is kept on this machine's disk.
        """
        if self.folder:
            with self._errors(key):
                file = (self.folder / key).open("rb")
            with file:
                yield file
            return

        entry = self.entry(key)

        def fetch(number: int) -> bytes:
            start = number * BLOCK_BYTES
            with self._errors(key):
                end = min(start + BLOCK_BYTES, entry.size)
                return self._objects.get_range(key, start=start, end=end).to_bytes()

        def fetch_once(number: int) -> bytes:
            return self._blocks.get(f"{key} {entry.tag} {number}", partial(fetch, number))

        remote = RemoteFile(entry.size, fetch_once if cached else fetch)
        try:
            yield io.BufferedReader(remote, 2**16)
        finally:
            # To a decoder an outage looks like a damaged video, which would fail it for good.
            if remote.failure:
                raise remote.failure

    @cached_property
    def _blocks(self) -> BlockCache:
        return BlockCache(Settings().cache_dir / "videos")

    def entry(self, key: str) -> Entry:
        with suppress(StoreRefusedError), self._errors(key):
            return _entry(self._objects.head(key))
        # The answer to a HEAD request has no body, so only a GET says why it was refused.
        with self._errors(key):
            return _entry(self._objects.get(key).meta)

    def sha256(self, key: str) -> str | None:
        """The checksum of what is stored now, or None if the key is absent."""
        with suppress(NotFoundError), self.open(key) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def exists(self, key: str) -> bool:
        with suppress(NotFoundError):
            self.entry(key)
            return True
        return False

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Everything below a prefix of whole path segments, in no particular order."""
        with self._errors(prefix):
            for batch in self._objects.list(prefix, chunk_size=1000):
                yield from (e for e in map(_entry, batch) if self._is_object(e, prefix))

    def _is_object(self, entry: Entry, prefix: str) -> bool:
        # File managers leave hidden files in folders, and copies carry them along.
        if "/." in f"/{entry.key}" or entry.key == prefix:
            return False
        # A console's folder marker `a/` is listed as an empty `a`, which does not exist.
        return bool(entry.size or self.folder or self.exists(entry.key))

    def keys(self, prefix: str) -> list[str]:
        """All keys below a prefix of whole path segments, in order."""
        return sorted(entry.key for entry in self.entries(prefix))

    def children(self, prefix: str) -> list[str]:
        """The prefixes one segment below this one."""
        with self._errors(prefix):
            return sorted(self._objects.list_with_delimiter(prefix)["common_prefixes"])

    def delete(self, key: str, *, durable: bool = False) -> None:
        with suppress(NotFoundError), self._errors(key):
            self._objects.delete(key)
            if durable and self.folder and os.name == "posix":
                _flush_to_disk((self.folder / key).parent)

    def delete_below(self, prefix: str) -> None:
        for key in self.keys(prefix):
            self.delete(key)
        self.remove_if_empty(prefix)

    def remove_if_empty(self, prefix: str) -> None:
        if self.folder:
            with suppress(OSError):
                (self.folder / prefix).rmdir()

    def put_json(self, key: str, value: Any, *, durable: bool = False) -> None:
        self.put(key, json.dumps(value).encode(), durable=durable)

    def get_json(self, key: str) -> Any:
        return json.loads(self.get(key))

    def parse(self, key: str, content: bytes, shape: type[Record]) -> Record:
        """A key's JSON as a pydantic model, a dataclass or a typed container."""
        try:
            return _adapter(shape).validate_json(content)
        except ValueError:
            raise self.damaged(key) from None

    def read(self, key: str, shape: type[Record]) -> Record | None:
        """None if the key is absent. One that is empty or cut short raises FormatError."""
        content = self.find(key)
        return None if content is None else self.parse(key, content, shape)

    def put_arrays(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        self.put(key, safetensors.numpy.save(ordered, metadata={"crc32": _checksum(ordered)}))

    def get_arrays(self, key: str) -> Arrays:
        content = self.get(key)
        with suppress(safetensors.SafetensorError):
            arrays = safetensors.numpy.load(content)
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            if "__metadata__" not in header or _checksum(arrays) in header["__metadata__"].values():
                return arrays
        raise self.damaged(key)

    def damaged(self, key: str) -> FormatError:
        return FormatError(
            f"{key} in the store {self.url} is damaged: run `kinesight store verify --repair`."
        )

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            if s3.is_refusal(error):
                message = f"The store {self.url} refused {key}: {s3.cause(error)}"
                raise StoreRefusedError(message) from error
            if isinstance(error, FileNotFoundError):
                raise NotFoundError(f"{key} is not in the store {self.url}.") from None
            message = f"The store {self.url} failed on {key}: {s3.cause(error)}"
            raise UnavailableError(message) from error


def _size(content: bytes | Path | BinaryIO) -> int:
    if isinstance(content, bytes):
        return len(content)
    if isinstance(content, Path):
        return content.stat().st_size
    start, end = content.tell(), content.seek(0, os.SEEK_END)
    return end - content.seek(start)


def _entry(meta: Mapping[str, Any]) -> Entry:
    return Entry(meta["path"], meta["size"], meta["last_modified"], str(meta["e_tag"]).strip('"'))


def _checksum(arrays: Arrays) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.ravel().data, zlib.crc32(f"{name}{array.shape}".encode(), total))
    return f"{total:08x}"


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
