"""One camera in a thread of its own, so that nothing it does can hold up another."""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import av

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import KinesightError, VideoError
from kinesight.events.cameras import CameraStatus
from kinesight.events.records import FAULTS, CameraEvent, Happening
from kinesight.inference.predictor import Predictor
from kinesight.timeline.live import ticks_of
from kinesight.timeline.segments import Event, PlacedSegment
from kinesight.timeline.watcher import Watcher
from kinesight.video import Frame
from kinesight.video.glance import Glance
from kinesight.video.streams import Stream, retry_waits
from kinesight_workflows.watch.archive import Archive
from kinesight_workflows.watch.config import AlertConfig, CameraConfig
from kinesight_workflows.watch.footage import LONGEST_SECONDS, Footage
from kinesight_workflows.watch.health import HealthMonitor
from kinesight_workflows.watch.rules import Action, Rule

log = logging.getLogger("kinesight.watch")
_NO_PICTURE_SECONDS = 15
# A connection that has lasted this long is tried again at once.
_STEADY_SECONDS = 10
_RULE_TICKS, _PAUSE_TICKS = 5, 3 * TICKS_PER_SECOND
# Video that stays this late is behind. After a while, a new connection may get rid of the backlog.
_LATE_SECONDS, _BEHIND_AFTER_SECONDS, _RECONNECT_AFTER_SECONDS = 5, 10, 45
# The clip of an ongoing action marks this much of it.
_SHOWN_SECONDS = 3


@dataclass(frozen=True)
class Outlets:
    """Where a camera's news goes. None of them waits for a network."""

    archive: Archive
    tell: Callable[[CameraEvent], None]
    alert: Callable[[CameraEvent, Sequence[AlertConfig]], None]
    show: Callable[["Camera"], None]


def new_watcher(predictor: Predictor, config: CameraConfig) -> Watcher:
    threshold = config.threshold
    if isinstance(threshold, dict):
        # A later model may lack a class that the file names.
        known = {"", *(name.casefold() for name in predictor.card.actions)}
        threshold = {name: each for name, each in threshold.items() if name.casefold() in known}
    return Watcher(predictor, config.name, config.scope, threshold, live=True)


class Camera:
    """Set `predictor` to have it go on with another model, on the same connection."""

    def __init__(
        self,
        config: CameraConfig,
        alerts: Sequence[AlertConfig],
        predictor: Predictor,
        outlets: Outlets,
    ) -> None:
        self.config, self.predictor, self.outlets = config, predictor, outlets
        self.rules = [Rule(alert) for alert in alerts if alert.covers(config)]
        self.health = HealthMonitor(config.frozen_seconds)
        self.connection: Connection | None = None
        # Set once it has told all that it will. Its connection may take longer to close.
        self.finished = threading.Event()
        self.frames = self.dropped_frames = 0
        self._since = datetime.now().astimezone()
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name=self.config.name, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if connection := self.connection:
            connection.stream.stop()
        else:
            self.finished.set()

    def status(self) -> CameraStatus:
        connection = self.connection
        return CameraStatus(
            name=self.config.name,
            health=self.health.health,
            message=self.health.message,
            since=self._since,
            actions=sorted({a.label for a in [*connection.actions.values()]}) if connection else [],
            model=(connection or self).predictor.card.version,
            frames=self.frames,
            dropped_frames=self.dropped_frames,
            lag_seconds=round(connection.stream.lag_seconds, 2) if connection else 0,
        )

    def check_health(self) -> None:
        before = self.health.health
        if not self.health.has_changed(time.monotonic()):
            return
        health, self._since = self.health.health, datetime.now().astimezone()
        if health in FAULTS or before in FAULTS:
            event = CameraEvent.at(
                time.time(),
                camera=self.config.name,
                event=health if health in FAULTS else "recovered",
                message=self.health.message,
            )
            self.outlets.alert(event, [rule.config for rule in self.rules if rule.config.health])
            self.publish(event)
        self.outlets.show(self)

    def publish(self, event: CameraEvent, span: tuple[float, float] | None = None) -> None:
        """`span` is the part of the connection to film, which is otherwise the present moment."""
        if self.connection:
            self.connection.illustrate(event, span)
        self.outlets.archive.keep(event)
        self.outlets.tell(event)

    def _run(self) -> None:
        waits = retry_waits()
        while not self._stopping.is_set() and not self.finished.is_set():
            began, frames = time.monotonic(), self.frames
            try:
                self._connect()
            except Exception as error:
                self._lose(error)
            if self.frames > frames and time.monotonic() - began > _STEADY_SECONDS:
                waits = retry_waits()
            self._stopping.wait(next(waits))
        self.finished.set()

    def _connect(self) -> None:
        address = self.config.url.get_secret_value()
        with Stream(address, self.predictor.settings, name="Its stream", shared=True) as stream:
            connection = self.connection = Connection(self, stream)
            has_ended = False
            try:
                if not self._stopping.is_set():
                    connection.follow()
                has_ended = stream.is_recording and not stream.broke
                self._lose("Its recording has ended." if has_ended else "Its stream was lost.")
            except Exception as error:
                self._lose(error)
            finally:
                self.connection = None
                connection.keep_clips(finish=True)
                for rule in self.rules:
                    rule.forget()
                self.outlets.show(self)
                if has_ended or self._stopping.is_set():
                    self.finished.set()

    def _lose(self, cause: str | Exception) -> None:
        if not isinstance(cause, str | KinesightError):
            if self.health.health != "disconnected":
                log.error("The camera %s failed.", self.config.name, exc_info=cause)
            cause = f"Watching it failed with {type(cause).__name__}."
        if not self._stopping.is_set():
            self.health.note("disconnected", str(cause))
            self.check_health()


class Connection:
    """Turns one connection's frames into events. Seconds count from its first frame."""

    def __init__(self, camera: Camera, stream: Stream) -> None:
        self.stream, self.predictor = stream, camera.predictor
        self.frame: Frame | None = None
        self.actions: dict[Hashable, Action] = {}
        self._camera, self._config, self._outlets = camera, camera.config, camera.outlets
        self._scope, self._footage = camera.config.scope, Footage(stream.video, 0)
        self._frames, self._dropped_frames = camera.frames, camera.dropped_frames
        self._pictured_at, self._looked_at = time.monotonic(), -math.inf
        self._punctual_at = self._pictured_at
        self._glance: Glance | None = None
        self._is_still = self._has_finished = False
        self._paused_until = 0
        self._take_up(self.predictor, 0)

    def follow(self) -> None:
        tick = 0
        try:
            for frame, hurry in ticks_of(self.stream.frames(self._on_packet)):
                is_first, self.frame = self.frame is None, frame
                self._pictured_at = now = time.monotonic()
                if is_first:
                    self._camera.health.connected(now)
                    self._camera.publish(self._event("connected", frame.seconds))
                if now - self._looked_at >= 1:
                    self._look(frame, now)
                self._watch(frame, hurry, tick)
                tick += 1
                if self._is_still and self.stream.is_drained and self._compare(Glance(frame)):
                    self.stream.rest()
        finally:
            self._finish(tick)
            self._count()

    def illustrate(self, event: CameraEvent, span: tuple[float, float] | None) -> None:
        """An end has the picture and the clip of its start."""
        if self.frame and event.event != "end":
            start, end = span or (self.frame.seconds, self.frame.seconds)
            picture = self._footage.picture(self.frame, min(start + 1, end), event.subject)
            self._outlets.archive.attach(event, "jpg", picture)
            self._footage.begin(event, start, end)

    def keep_clips(self, *, finish: bool = False) -> None:
        for event, clip in self._footage.clips(finish=finish):
            if not self._outlets.archive.attach(event, "mp4", clip):
                event.clip = None
            self._outlets.archive.keep(event)

    def _watch(self, frame: Frame, hurry: bool, tick: int) -> None:
        if tick < self._paused_until:
            return
        if self._camera.predictor is not self.predictor or self._paused_until:
            self._finish(tick)
            self._take_up(self._camera.predictor, tick)
        try:
            events = self._watcher.add(frame, hurry=hurry)
        except VideoError as error:
            # Such as a crowd with too many subjects, which may be gone in a moment.
            self._finish(tick)
            self._paused_until = tick + _PAUSE_TICKS
            self._camera.health.note("unwatched", str(error))
            return
        is_due = (tick + 1) % _RULE_TICKS == 0
        if is_due and self._watcher.boxes:
            self._footage.add_boxes(self._watcher.boxes, frame.seconds)
        if events or is_due:
            self._handle(events, tick + 1)

    def _finish(self, tick: int) -> None:
        if not self._has_finished:
            self._has_finished = True
            self._handle(self._watcher.finish(), tick)

    def _take_up(self, predictor: Predictor, tick: int) -> None:
        self._watcher, card = new_watcher(predictor, self._config), predictor.card
        self.predictor, self._first_second = predictor, tick / TICKS_PER_SECOND
        self._has_finished, self._paused_until = False, 0
        # How long after it an action's end is told, at most.
        self._delay = 2.0 if card.has_temporal else 1.25 * card.window_seconds + 1.5
        self._footage.delay_seconds = self._delay
        rules = self._camera.rules
        unknown = [label for rule in rules for label in rule.config.labels_unknown_to(card)]
        message = f"The model {card.version} never reports {', '.join(unknown)}."
        self._camera.health.note("unwatched", message if unknown else None)

    def _on_packet(self, packet: av.Packet, seconds: float) -> None:
        self._footage.add(packet, seconds)
        if time.monotonic() - self._pictured_at > _NO_PICTURE_SECONDS:
            if not self._count():
                self._camera.health.note("frozen", "It sends data, but no picture.")
            self._camera.check_health()

    def _look(self, frame: Frame, now: float) -> None:
        self._looked_at = now
        self._compare(glance := Glance(frame))
        self._camera.health.look(glance, now)
        self._footage.add_still(frame)
        if self.stream.age_seconds < _LATE_SECONDS:
            self._punctual_at = now
        elif now - self._punctual_at > _RECONNECT_AFTER_SECONDS and not self.stream.is_recording:
            self.stream.stop()
        self._count()
        self._camera.check_health()
        self.keep_clips()

    def _compare(self, glance: Glance) -> bool:
        self._is_still = self._glance is not None and not glance.shows_change_from(self._glance)
        self._glance = glance
        return self._is_still

    def _count(self) -> bool:
        """Returns whether the camera has fallen behind since the last count."""
        camera, stream = self._camera, self.stream
        dropped, message = self._dropped_frames + stream.dropped, None
        if stream.is_flooding:
            message = "It sends video far faster than real time."
        elif dropped > camera.dropped_frames:
            message = "This computer cannot keep up with it, and drops frames."
        elif self._looked_at - self._punctual_at > _BEHIND_AFTER_SECONDS:
            message = f"Its video is {stream.age_seconds:.0f} s late."
        camera.health.note("behind", message)
        camera.frames, camera.dropped_frames = self._frames + stream.decoded, dropped
        return message is not None

    def _handle(self, events: list[Event], tick: int) -> None:
        settled, rules = tick / TICKS_PER_SECOND - self._delay, self._camera.rules
        raised = [rule.is_raised for rule in rules]
        for event in events:
            if event.kind == "start":
                self._start(event, settled)
            elif ended := self.actions.pop(_key(event), None):
                self._end(ended, event, settled)
        for action in self.actions.values():
            subject = action.event.subject
            if subject is not None and (box := self._watcher.boxes.get(subject)):
                action.move_to(self._scope.zones_of(box), settled)
        self._alert_if_ongoing([*self.actions.values()], settled)
        if events or raised != [rule.is_raised for rule in rules]:
            self._outlets.show(self._camera)

    def _start(self, event: Event, settled: float) -> None:
        """A start is itself the alert of the rules that ask for no duration."""
        segment, start = event.segment, self._first_second + event.segment.start
        record = self._event("start", start, label=segment.label, score=segment.score)
        if isinstance(segment, PlacedSegment):
            record.subject, record.zones = segment.subject, segment.zones
        action = Action(_key(event), segment.label, record, start)
        action.move_to(record.zones or (), start)
        self.actions[action.key] = action
        prompt = (rule for rule in self._camera.rules if not rule.config.for_seconds)
        now = time.monotonic()
        self._outlets.alert(record, [r.config for r in prompt if r.due([action], settled, now)])
        self._camera.publish(record, (start, start + LONGEST_SECONDS))
        self._outlets.show(self._camera)

    def _end(self, action: Action, event: Event, settled: float) -> None:
        action.end = self._first_second + event.segment.end
        seconds = round(action.end - action.start, 3)
        self._alert_if_ongoing([action], min(settled, action.end))
        self._camera.publish(self._sequel("end", action, action.end, seconds, event.segment.score))
        self._footage.shorten(action.event, action.end)
        action.event.seconds = seconds
        self._outlets.archive.keep(action.event)

    def _alert_if_ongoing(self, actions: list[Action], settled: float) -> None:
        due: dict[tuple[Action, float], list[AlertConfig]] = {}
        for rule in self._camera.rules:
            for held in rule.due(actions, settled, time.monotonic()):
                due.setdefault(held, []).append(rule.config)
        for (action, seconds), alerts in due.items():
            until = max(action.start, settled) if action.end is None else action.end
            event = self._sequel("ongoing", action, until, round(seconds, 3), action.event.score)
            self._outlets.alert(event, alerts)
            self._camera.publish(event, (max(action.start, until - _SHOWN_SECONDS), until))

    def _sequel(
        self, kind: Happening, action: Action, at: float, seconds: float, score: float | None
    ) -> CameraEvent:
        start = action.event
        zones = None if start.zones is None else tuple(action.zones)
        about = {"label": start.label, "subject": start.subject, "start_id": start.id}
        return self._event(kind, at, score=score, seconds=seconds, zones=zones, **about)

    def _event(self, kind: Happening, at: float, **fields: Any) -> CameraEvent:
        about = {"camera": self._config.name, "event": kind, "model": self.predictor.card.version}
        return CameraEvent.at(self.stream.epoch + at, **about, **fields)


def _key(event: Event) -> Hashable:
    """Several segments of one label can be open at once, for different subjects or zones."""
    segment = event.segment
    if not isinstance(segment, PlacedSegment):
        return segment.label
    return segment.label, segment.zones if segment.subject is None else segment.subject
