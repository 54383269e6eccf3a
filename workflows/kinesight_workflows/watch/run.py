"""Puts cameras, receivers and the store together. Only chores in the background use the store."""

import ctypes
import logging
import platform
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from kinesight.chores import repeat
from kinesight.errors import KinesightError, UnavailableError
from kinesight.events.cameras import CameraStatus, Heartbeat, digest, heartbeat_key, picture_key
from kinesight.events.records import CameraEvent
from kinesight.events.retention import Retention
from kinesight.inference.predictor import Predictor
from kinesight.settings import WatchSettings
from kinesight.store import Store
from kinesight.video.glance import Glance
from kinesight.video.streams import without_secrets
from kinesight_workflows.watch.archive import Archive
from kinesight_workflows.watch.camera import Camera, Outlets, new_watcher
from kinesight_workflows.watch.config import (
    AlertConfig,
    WatchConfig,
    check_against_model,
    read_config,
    wrong_key,
)
from kinesight_workflows.watch.footage import jpeg
from kinesight_workflows.watch.models import LiveModel
from kinesight_workflows.watch.mqtt import Broker
from kinesight_workflows.watch.outbox import Outbox, Receiver
from kinesight_workflows.watch.spool import Spool
from kinesight_workflows.watch.team import Team
from kinesight_workflows.watch.webhook import Webhook, default_secret

log = logging.getLogger("kinesight.watch")
_BEAT_SECONDS, _RETENTION_SECONDS, _TRIM_SECONDS = 3, 20, 30
_PICTURE_SECONDS, _STILL_PICTURE_SECONDS = 3, 60
# How long a start waits for the store, and an end for the last alerts and events.
_PATIENCE_SECONDS = 3, 5
_MOST_UNREAD_EVENTS = 10_000


def watch(
    file: Path,
    model: Path | None,
    settings: WatchSettings,
    on_event: Callable[[dict[str, Any]], None],
    stop: threading.Event,
) -> None:
    """Watches until `stop` is set, or every camera is a recording that has ended.

    `on_event` is called in the caller's thread, and holds up no camera however long it takes.
    """
    config, store = read_config(file), settings.store_url
    place = store if "://" in store else Path(store).expanduser().resolve()
    with closing(Spool(settings.state_dir / digest(f"{place} {file.resolve()}"))) as spool:
        # Each camera has a thread, so libraries need none of their own.
        station = Station(file, config, model, settings.with_threads(1), spool)
        try:
            station.start()
            while not stop.is_set() and not station.has_finished:
                with suppress(queue.Empty):
                    on_event(station.events.get(timeout=1))
        finally:
            station.close()
        while not station.events.empty():
            on_event(station.events.get())


class Station:
    def __init__(
        self,
        file: Path,
        config: WatchConfig,
        model: Path | None,
        settings: WatchSettings,
        spool: Spool,
    ) -> None:
        self.events: queue.Queue[dict[str, Any]] = queue.Queue(_MOST_UNREAD_EVENTS)
        self._file, self._config, self._spool = file, config, spool
        self._store = cache(partial(Store, settings.store_url))
        self._live = None if model else LiveModel(self._store, spool, settings)
        self._predictor = (
            self._live.first() if self._live else Predictor.load(model or "", settings)
        )
        check_against_model(file, config, self._predictor.card)
        self._take_up(self._predictor)
        self._refused: dict[str, float] = {}

        self._receiver_ids, receivers = _receivers(config.alert, settings, spool.name)
        self._brokers = {id: each for id, each in receivers.items() if isinstance(each, Broker)}
        self._has_news, self._stop = threading.Event(), threading.Event()
        self._archive = Archive(spool, self._has_news.set)
        self._outbox = Outbox(spool, receivers, self._has_news.set)
        self._outlets = Outlets(self._archive, self._tell, self._alert, self._show)
        self._team, self._lock = Team(), threading.Lock()
        self._cameras: dict[str, Camera] = {}
        self._adopted: set[str] = set()
        self._pictures: dict[str, tuple[Glance, datetime]] = {}
        self._retention = cache(
            lambda: Retention(self._store(), config.keep.days, 1e9 * config.keep.gigabytes)
        )
        self._has_joined, self._is_closing = threading.Event(), False
        self._beating: threading.Thread | None = None
        self._store_failure: KinesightError | None = None

    @property
    def has_finished(self) -> bool:
        cameras = self._cameras.values()
        is_alone = len(cameras) == len(self._config.camera)
        return is_alone and all(camera.finished.is_set() for camera in cameras)

    def start(self) -> None:
        self._inherit(always=True)
        self._beating = repeat(self._beat, _BEAT_SECONDS, self._stop)
        self._has_joined.wait(_PATIENCE_SECONDS[0])
        if self._store_failure and not isinstance(self._store_failure, UnavailableError):
            raise self._store_failure
        with self._lock:
            if self._store_failure or not self._has_joined.is_set():
                log.warning("The store does not answer, so this watcher takes every camera.")
                self._hold({camera.name for camera in self._config.camera})
        self._outbox.start()
        repeat(self._upload, 0.2, self._stop)
        repeat(self._send_pictures, _PICTURE_SECONDS, self._stop)
        repeat(self._enforce_retention, _RETENTION_SECONDS, self._stop)
        if platform.libc_ver()[0] == "glibc":
            # Each connection is a new thread, whose freed memory glibc would otherwise keep.
            repeat(partial(ctypes.CDLL(None).malloc_trim, 0), _TRIM_SECONDS, self._stop)
        if self._brokers:
            repeat(lambda: [*map(self._show, self._cameras.values())], 1, self._stop)
        if self._live:
            repeat(partial(self._follow, self._live), _BEAT_SECONDS, self._stop)

    def close(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS[1]
        with self._lock:
            self._is_closing, cameras = True, [*self._cameras.values()]
            self._hold(set())
        for camera in cameras:
            camera.finished.wait(max(0, deadline - time.monotonic()))
        while cameras and time.monotonic() < deadline and not self._is_up_to_date():
            time.sleep(0.05)
        if waiting := self._outbox.waiting():
            log.warning("Alerts that are kept for the next start: %d.", waiting)
        self._stop.set()
        self._has_news.set()
        self._outbox.close()
        for broker in self._brokers.values():
            broker.close()
        farewell = threading.Thread(target=self._say_farewell, daemon=True)
        farewell.start()
        farewell.join(1)

    def _is_up_to_date(self) -> bool:
        return self._archive.is_empty and self._outbox.is_copied and not self._outbox.waiting()

    def _say_farewell(self) -> None:
        """Lets the other watchers take over at once."""
        if self._beating:
            self._beating.join()
        with suppress(KinesightError):
            heartbeat = self._heartbeat().model_copy(update={"has_stopped": True})
            self._store().put(heartbeat_key(self._spool.name), heartbeat.model_dump_json().encode())

    def _heartbeat(self) -> Heartbeat:
        known = [camera.name for camera in self._config.camera]
        held = [*map(self._status, self._cameras.values())]
        return Heartbeat(
            watcher=self._spool.name, known=known, held=held, classes=self._predictor.card.actions
        )

    def _status(self, camera: Camera) -> CameraStatus:
        status = camera.status()
        status.watcher, status.waiting_alerts = self._spool.name, self._outbox.waiting(status.name)
        status.picture_time = self._pictures.get(status.name, (None, None))[1]
        return status

    def _beat(self) -> None:
        try:
            store = self._store()
            if not self._has_joined.is_set():
                # Watchers that start together should see each other before they divide the work.
                self._team.beat(store, self._heartbeat())
                time.sleep(0.5)
            if self._is_closing:
                return
            members, wanted = self._team.members, self._team.beat(store, self._heartbeat())
            # A watcher that has died may have owed alerts for a camera that it had handed over.
            if members != self._team.members:
                self._adopted = set()
            # A camera's earlier alerts must be queued before it raises any.
            if gained := wanted - self._adopted:
                self._inherit()
            for name in gained:
                self._outbox.adopt(store, name)
            with self._lock:
                self._adopted, self._store_failure = wanted, None
                self._hold(set() if self._is_closing else wanted)
                self._has_joined.set()
        except KinesightError as error:
            if not self._has_joined.is_set():
                self._store_failure = error
                self._has_joined.set()
            raise

    def _inherit(self, *, always: bool = False) -> None:
        if self._spool.inherit() or always:
            self._outbox.load()
            self._archive.load()

    def _hold(self, names: set[str]) -> None:
        """The dictionary is replaced and never changed, as other threads go through it."""
        before, cameras = self._cameras, {}
        for config in self._config.camera:
            if config.name in names:
                cameras[config.name] = before.get(config.name) or Camera(
                    config, self._config.alert, self._predictor, self._outlets
                )
        self._cameras = cameras
        for name in before.keys() - names:
            before[name].stop()
            for broker in self._brokers.values():
                broker.forget(name)
        for name in names - before.keys():
            cameras[name].start()
        if names != before.keys() and not self._is_closing:
            log.info("Watcher %s has: %s.", self._spool.name, ", ".join(cameras) or "no camera")

    def _take_up(self, predictor: Predictor) -> None:
        for index, camera in enumerate(self._config.camera):
            try:
                new_watcher(predictor, camera)
            except KinesightError as error:
                raise wrong_key(self._file, ("camera", index, "subjects"), str(error)) from None
        self._predictor = predictor
        if self._live:
            self._live.remember(predictor)
        log.info("Watching with the model %s.", predictor.card.version)

    def _follow(self, live: LiveModel) -> None:
        """A model that cannot be used is tried again each minute, and the old one stays."""
        version = live.version()
        if not version or version == self._predictor.card.version:
            return
        if time.monotonic() >= self._refused.get(version, 0):
            try:
                self._take_up(live.load(version))
            except KinesightError as error:
                self._refused = {version: time.monotonic() + 60}
                log.warning("The model %s is not taken up. %s", version, error)
            with self._lock:
                for camera in self._cameras.values():
                    camera.predictor = self._predictor

    def _upload(self) -> None:
        self._has_news.wait()
        self._has_news.clear()
        try:
            while not self._stop.is_set() and not (
                self._archive.is_empty and self._outbox.is_copied
            ):
                # So the store never has an event without the alerts that are still owed for it.
                batch = self._archive.next_batch()
                self._outbox.copy_to(self._store())
                self._archive.upload(self._store(), batch)
        except Exception:
            self._stop.wait(1)
            self._has_news.set()
            raise

    def _send_pictures(self) -> None:
        for name, camera in self._cameras.items():
            if frame := (connection := camera.connection) and connection.frame:
                glance, now = Glance(frame), datetime.now().astimezone()
                last, sent = self._pictures.get(name, (None, now))
                is_old = (now - sent).total_seconds() > _STILL_PICTURE_SECONDS
                if not last or is_old or glance.shows_change_from(last):
                    self._store().put(picture_key(name), jpeg(frame))
                    self._pictures[name] = glance, now

    def _enforce_retention(self) -> None:
        if self._team.members[:1] == [self._spool.name]:
            self._retention().enforce()

    def _tell(self, event: CameraEvent) -> None:
        with suppress(queue.Full):
            self.events.put_nowait(event.as_json())

    def _alert(self, event: CameraEvent, alerts: Sequence[AlertConfig]) -> None:
        addresses = {address for alert in alerts for address in alert.addresses}
        self._outbox.add(event, [self._receiver_ids[address] for address in addresses])

    def _show(self, camera: Camera) -> None:
        if self._cameras.get(camera.config.name) is not camera:
            return
        for id, broker in self._brokers.items():
            rules = [
                rule
                for rule in camera.rules
                if id in (self._receiver_ids[address] for address in rule.config.addresses)
            ]
            if rules:
                broker.show(camera.status(), rules)


def _receivers(
    alerts: Sequence[AlertConfig], settings: WatchSettings, watcher: str
) -> tuple[dict[str, str], dict[str, Receiver]]:
    """Each address's id, and each id's receiver. A new password leaves the id as it was."""
    ids: dict[str, str] = {}
    receivers: dict[str, Receiver] = {}
    seen, fallback = Counter[str](), cache(partial(default_secret, settings))
    secrets = {a.addresses[0]: a.secret.get_secret_value() for a in alerts if a.secret}
    for number, alert in enumerate(alerts, 1):
        for address in (each for each in alert.addresses if each not in ids):
            seen[public := without_secrets(address)] += 1
            ids[address] = id = digest(f"{public} {seen[public]}")
            if address.lower().startswith("mqtt"):
                receivers[id] = Broker(f"alert[{number}].mqtt", address, watcher)
            else:
                secret = secrets.get(address) or fallback()
                receivers[id] = Webhook(f"alert[{number}].webhook", address, secret)
    return ids, receivers
