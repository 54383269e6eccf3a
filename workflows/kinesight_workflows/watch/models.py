"""The model that all cameras share: a folder's, or whichever is live in the store."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kinesight.errors import KinesightError, UnavailableError, UsageError
from kinesight.inference.predictor import Predictor
from kinesight.settings import Settings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_workflows.watch.spool import Spool

log = logging.getLogger("kinesight.watch")
_LAST_FOLDER_KEY = "model"


class LiveModel:
    def __init__(self, store: Callable[[], Store], spool: Spool, settings: Settings) -> None:
        self._store, self._spool, self._settings = store, spool, settings

    def version(self) -> str | None:
        return Registry(self._store()).live()

    def load(self, version: str) -> Predictor:
        folder = Registry(self._store()).folder(version, self._settings.cache_dir)
        return Predictor.load(folder, self._settings)

    def remember(self, predictor: Predictor) -> None:
        self._spool.put(_LAST_FOLDER_KEY, str(predictor.folder).encode())

    def first(self) -> Predictor:
        """While the store is down, a watcher that restarts goes on with the model that it had."""
        try:
            if version := self.version():
                return self.load(version)
        except UnavailableError as error:
            if folder := self._spool.find(_LAST_FOLDER_KEY):
                with suppress(KinesightError):
                    predictor = Predictor.load(Path(folder.decode()), self._settings)
                    log.warning("Going on with the last model. %s", error)
                    return predictor
            raise
        raise UsageError("The store has no live model: publish or train one, or give --model DIR.")
