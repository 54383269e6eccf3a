"""Watchers that share a store divide the cameras among them, with no leader and no lock."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import timedelta

from kinesight.events.cameras import (
    SILENT_SECONDS,
    Heartbeat,
    digest,
    heartbeat_key,
    heartbeats,
    is_alive,
)
from kinesight.store import Store

# Until then, the page shows the cameras of a watcher that is gone as offline.
_FORGOTTEN_AFTER = timedelta(days=7)


def divide(known: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Each camera's watcher, from the cameras that each watcher knows.

    Shares are even, and as cameras go by a hash, few move when a watcher comes or goes.
    """
    pairs = [(camera, watcher) for watcher, cameras in known.items() for camera in cameras]
    pairs.sort(key=lambda pair: digest("/".join(pair)))
    rivals = Counter(camera for camera, _ in pairs)
    owners: dict[str, str] = {}
    load = Counter[str]()
    for spare in range(len(rivals) + 1):
        for camera, watcher in pairs:
            share = len(known[watcher]) // rivals[camera] + spare
            if camera not in owners and load[watcher] < share:
                owners[camera] = watcher
                load[watcher] += 1
        if len(owners) == len(rivals):
            break
    return owners


class Team:
    def __init__(self) -> None:
        self.members: list[str] = []
        self._last_beat: float | None = None
        self._unsure_until = 0.0

    def beat(self, store: Store, own: Heartbeat) -> set[str]:
        """Writes this watcher's heartbeat, and returns the cameras that it should hold now."""
        key, held = heartbeat_key(own.watcher), {camera.name for camera in own.held}
        store.put(key, own.model_dump_json().encode())
        found = {beat.watcher: (beat, written) for beat, written in heartbeats(store)}
        # After an outage of the store everyone looks dead, until they too have written again.
        if self._last_beat and time.monotonic() - self._last_beat > SILENT_SECONDS / 2:
            self._unsure_until = time.monotonic() + SILENT_SECONDS
        self._last_beat = time.monotonic()
        if own.watcher not in found:
            return held
        now = found[own.watcher][1]
        alive = {name: beat for name, (beat, at) in found.items() if is_alive(beat, at, now)}
        self.members = sorted(alive)
        if len(alive) < len(found) and time.monotonic() < self._unsure_until:
            return held
        owners = divide({name: beat.known for name, beat in alive.items()})
        for name, (beat, written) in found.items():
            is_replaced = owners.keys() >= set(beat.known)
            if name not in alive and (is_replaced or now - written > _FORGOTTEN_AFTER):
                store.delete(heartbeat_key(name))
        # A camera is let go only once its next watcher has it, so that no moment goes unseen.
        taken = {
            camera.name
            for name, beat in alive.items()
            for camera in beat.held
            if owners.get(camera.name) == name and camera.health != "connecting"
        }
        return {name for name in own.known if owners[name] == own.watcher} | (held - taken)
