"""The models that answer requests, and the bound on how many requests they take at once."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import anyio
import cv2
from fastapi import Request

from kinesight.errors import FormatError, KinesightError, UnavailableError, UsageError
from kinesight.inference.model_card import REPORT_FILE, read_card, whole_model
from kinesight.inference.predictor import Predictor
from kinesight.settings import ServiceSettings
from kinesight.storage.registry import Registry, read_metrics

log = logging.getLogger("kinesight.models")
Result = TypeVar("Result")
_FALLBACK_PAUSE_SECONDS = 60
_DAMAGED_PAUSE_SECONDS = 15


class BusyError(UnavailableError):
    code = "busy"


class AbandonedError(KinesightError):
    code = "abandoned"
    http_status = 499


class Slots:
    """Lets one request compute on each core, and a bounded number wait."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._cores = anyio.CapacityLimiter(settings.threads)
        self._room = settings.threads + settings.max_waiting_predictions

    async def run(self, request: Request, compute: Callable[[], Result]) -> Result:
        """Runs `compute` in a thread once a core is free, or refuses if too many are waiting.

        A request whose client hangs up leaves the queue. Its body must have been read already.
        """
        if not self._room:
            raise BusyError("The predictor is full: try again in a moment.")

        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            waiting.cancel()

        self._room -= 1
        with anyio.CancelScope() as waiting:
            watcher = asyncio.create_task(cancel_on_disconnect())
            try:
                return await anyio.to_thread.run_sync(compute, limiter=self._cores)
            finally:
                watcher.cancel()
                self._room += 1
        raise AbandonedError("The client hung up before its turn.")


class Serving:
    """Follows the registry's live model, unless it is `pinned` to a folder.

    `fallback` builds the model that answers while the registry has none.
    """

    def __init__(
        self,
        registry: Registry,
        settings: ServiceSettings,
        *,
        pinned: Path | None = None,
        fallback: Callable[[], Path] | None = None,
    ) -> None:
        self._registry, self._fallback, self._pinned = registry, fallback, pinned
        # One thread for each of several requests gets more done than several threads for one.
        self._settings = settings.with_threads(1)
        cv2.setNumThreads(1)
        self.slots = Slots(settings)
        self._following, self._loading = threading.Lock(), threading.Lock()
        self._published = lru_cache(maxsize=2)(self._load_published)
        self._refused: dict[str, tuple[str, float]] = {}
        self._fallback_failure = "", 0.0
        self.current = Predictor.load(pinned, self._settings) if pinned else None
        # Read now, since retraining into the folder would replace them with another model's.
        self.pinned_metrics = read_metrics(pinned) if pinned else None
        report = whole_model(pinned) / REPORT_FILE if pinned else None
        self.pinned_report = report.read_bytes() if report and report.is_file() else None

    def activate(self, version: str) -> None:
        """Loads the model first, so that one which cannot answer does not go live."""
        if self._pinned:
            raise UsageError("This server always answers with the model of its --model option.")
        self.predictor(version)
        self._registry.activate(version)
        self.follow()

    def share(self, predictor: Predictor) -> None:
        """Puts a loaded model in the store for the workers, unless it is there already."""
        version = predictor.card.version
        if not self._registry.find(version):
            if read_card(whole_model(predictor.folder)).version != version:
                raise UsageError(
                    f"The folder of the model {version} now holds another model, so workers "
                    "cannot be given this one: restart the server."
                )
            self._registry.add(predictor.folder)

    def predictor(self, version: str | None = None) -> Predictor:
        """The live model, or a published one by its version. Blocks while one loads."""
        current = self.current
        if current and version in (None, current.card.version):
            return current
        if version is None:
            return self.follow()
        with self._loading:
            return self._published(version)

    def follow(self) -> Predictor:
        """Switches to the live model once it has loaded. Requests in flight keep the old one."""
        with self._following:
            version = None if self._pinned else self._registry.live()
            if version:
                predictor = self.predictor(version)
            elif self.current:
                predictor = self.current
            elif self._fallback:
                predictor = self._load_fallback(self._fallback)
            else:
                raise UnavailableError(
                    "There is no model yet: train one, or start a worker, which provides the "
                    "Kinetics-400 model."
                )
            if predictor is not self.current:
                log.info("Answering with the model %s.", predictor.card.version)
            self.current = predictor
            return predictor

    def _load_fallback(self, build: Callable[[], Path]) -> Predictor:
        """A download that has failed is not tried again for every request."""
        failure, until = self._fallback_failure
        if time.monotonic() >= until:
            try:
                return Predictor.load(build(), self._settings)
            except KinesightError as error:
                failure = str(error)
                self._fallback_failure = failure, time.monotonic() + _FALLBACK_PAUSE_SECONDS
        raise UnavailableError(failure)

    def _load_published(self, version: str) -> Predictor:
        """A damaged model is tried again now and then, as it may have been published again."""
        failure, until = self._refused.get(version, ("", 0.0))
        if time.monotonic() >= until:
            try:
                folder = self._registry.folder(version, self._settings.cache_dir)
                return Predictor.load(folder, self._settings)
            except FormatError as error:
                failure = str(error)
                self._refused[version] = failure, time.monotonic() + _DAMAGED_PAUSE_SECONDS
        raise FormatError(failure)
