"""The store: keys and bytes in a folder or an S3 bucket."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from kinesight.errors import FormatError, NotFoundError, UnavailableError, UsageError

FORMAT_VERSION = 1
_FORMAT_KEY = "kinesight-store.json"

Arrays = dict[str, np.ndarray]


class Store:
    """Every write is atomic. Create one after a fork, never before: obstore is not fork-safe."""

    def __init__(self, url: str | Path) -> None:
        self.url = str(url)
        with self._errors(_FORMAT_KEY):
            self._objects = _connect(self.url)
        self._check_format()

    def put(self, key: str, content: bytes | Path | BinaryIO) -> None:
        with self._errors(key):
            self._objects.put(key, content)

    def get(self, key: str) -> bytes:
        with self._errors(key):
            return self._objects.get(key).bytes().to_bytes()

    def exists(self, key: str) -> bool:
        with suppress(NotFoundError), self._errors(key):
            self._objects.head(key)
            return True
        return False

    def keys(self, prefix: str) -> list[str]:
        """All keys below a prefix of whole path segments, in order."""
        with self._errors(prefix):
            return sorted(entry["path"] for batch in self._objects.list(prefix) for entry in batch)

    def delete(self, key: str) -> None:
        with suppress(NotFoundError), self._errors(key):
            self._objects.delete(key)

    def put_json(self, key: str, value: Any) -> None:
        self.put(key, json.dumps(value).encode())

    def get_json(self, key: str) -> Any:
        return json.loads(self.get(key))

    def put_arrays(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.put(key, safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}))

    def get_arrays(self, key: str) -> Arrays:
        return safetensors.numpy.load(self.get(key))

    def _check_format(self) -> None:
        if not self.exists(_FORMAT_KEY):
            self.put_json(_FORMAT_KEY, {"format_version": FORMAT_VERSION})
        found = self.get_json(_FORMAT_KEY)["format_version"]
        if found > FORMAT_VERSION:
            raise FormatError(
                f"The store {self.url} has format {found}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Kinesight."
            )

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFoundError(f"{key} is not in the store {self.url}.") from None
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UnavailableError(f"The store {self.url} failed on {key}: {cause}") from error


def _connect(url: str) -> LocalStore | S3Store:
    if url.startswith("s3://"):
        options: Any = {"timeout": "1h", "read_timeout": "60s", "allow_http": True}
        return S3Store.from_url(url, client_options=options)
    if "://" in url:
        raise UsageError(f"The store must be a folder or s3://bucket, not {url}.")
    return LocalStore(Path(url).expanduser(), mkdir=True)
