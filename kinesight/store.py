"""The store: keys and bytes in a folder or an S3 bucket."""

import io
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import safetensors.numpy
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store
from pydantic import TypeAdapter

from kinesight.arrays import Arrays
from kinesight.errors import (
    FormatError,
    NotFoundError,
    StoreRefusedError,
    UnavailableError,
    UsageError,
)

Record = TypeVar("Record")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

FORMAT_VERSION = 1
_FORMAT_KEY = "kinesight-store.json"
_READ_AHEAD_BYTES = 2**21
# The S3 client takes its credentials from any of these sets of variables.
_CREDENTIAL_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)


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
        with self._errors(_FORMAT_KEY):
            self._objects = LocalStore(self.folder, mkdir=True) if self.folder else _s3(self.url)
        if not self.exists(_FORMAT_KEY):
            try:
                self.put_json(_FORMAT_KEY, {"format_version": FORMAT_VERSION})
            except NotFoundError:
                raise UsageError(f"The bucket of the store {self.url} does not exist.") from None
        self._check_format()

    def _check_format(self) -> None:
        try:
            found = int(self.get_json(_FORMAT_KEY)["format_version"])
        except (ValueError, KeyError, TypeError):
            raise FormatError(f"{_FORMAT_KEY} in the store {self.url} is damaged.") from None
        if found > FORMAT_VERSION:
            raise FormatError(
                f"The store {self.url} has format {found}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Kinesight."
            )

    def put(self, key: str, content: bytes | Path | BinaryIO, *, durable: bool = False) -> None:
        """`durable` is for what cannot be computed again: it outlasts a power cut."""
        with self._errors(key):
            # Each part in flight is held in memory.
            self._objects.put(key, content, max_concurrency=4)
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
    def open(self, key: str) -> Iterator[io.BufferedReader]:
        """The object as a seekable file, fetched as it is read."""
        if self.folder:
            with self._errors(key):
                file = (self.folder / key).open("rb")
            with file:
                yield file
            return

        def fetch(start: int, length: int) -> bytes:
            with self._errors(key):
                return self._objects.get_range(key, start=start, length=length).to_bytes()

        remote = _RemoteFile(self.entry(key).size, fetch)
        try:
            yield io.BufferedReader(remote, _READ_AHEAD_BYTES)
        finally:
            # To a decoder an outage looks like a damaged video, which would fail it for good.
            if remote.failure:
                raise remote.failure

    def entry(self, key: str) -> Entry:
        with self._errors(key):
            return _entry(self._objects.head(key))

    def exists(self, key: str) -> bool:
        with suppress(NotFoundError):
            self.entry(key)
            return True
        return False

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Everything below a prefix of whole path segments, in no particular order."""
        with self._errors(prefix):
            for batch in self._objects.list(prefix, chunk_size=1000):
                # File managers leave hidden files in folders, and copies carry them along.
                yield from (_entry(meta) for meta in batch if "/." not in f"/{meta['path']}")

    def keys(self, prefix: str) -> list[str]:
        """All keys below a prefix of whole path segments, in order."""
        return sorted(entry.key for entry in self.entries(prefix))

    def children(self, prefix: str) -> list[str]:
        """The prefixes one segment below this one."""
        with self._errors(prefix):
            return sorted(self._objects.list_with_delimiter(prefix)["common_prefixes"])

    def delete(self, key: str) -> None:
        with suppress(NotFoundError), self._errors(key):
            self._objects.delete(key)

    def delete_below(self, prefix: str) -> None:
        for key in self.keys(prefix):
            self.delete(key)
        if self.folder:
            with suppress(OSError):
                (self.folder / prefix).rmdir()

    def put_json(self, key: str, value: Any) -> None:
        self.put(key, json.dumps(value).encode())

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
        except FileNotFoundError:
            raise NotFoundError(f"{key} is not in the store {self.url}.") from None
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0].rpartition(" - ")[2]
            raise UnavailableError(f"The store {self.url} failed on {key}: {cause}") from error


class _RemoteFile(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0 or self.failure:
            return 0
        try:
            buffer[:length] = self._fetch(self._position, length)
        except (NotFoundError, UnavailableError) as error:
            self.failure = error
            raise
        self._position += length
        return length


def _s3(url: str) -> S3Store:
    if not url.startswith("s3://"):
        raise UsageError(f"The store must be a folder or s3://bucket, not {url}.")
    _require_credentials(url, os.environ)
    options: Any = {"timeout": "1h", "read_timeout": "60s", "allow_http": True}
    # Enough for a hiccup. A longer outage is reported, and jobs wait it out.
    retries: Any = {
        "max_retries": 6,
        "retry_timeout": timedelta(seconds=20),
        "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2)},
    }
    return S3Store.from_url(url, client_options=options, retry_config=retries)


def _require_credentials(url: str, variables: Mapping[str, str]) -> None:
    """With none, the client would ask a cloud's metadata address, and elsewhere wait in vain."""
    if not any(all(map(variables.get, names)) for names in _CREDENTIAL_SOURCES):
        raise UsageError(
            f"The store {url} needs credentials: set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT for an EC2 instance's role."
        )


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
