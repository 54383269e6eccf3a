"""Alerts and cameras' states by MQTT, and their discovery by Home Assistant."""

import json
import logging
import ssl
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from kinesight.errors import UnavailableError
from kinesight.events.cameras import CameraStatus, digest
from kinesight.events.records import CameraEvent
from kinesight_workflows.watch.config import AlertConfig
from kinesight_workflows.watch.rules import Rule

log = logging.getLogger("kinesight.watch")
_TIMEOUT_SECONDS = 10
# Home Assistant calls a camera unavailable once it has had no state for the second of these.
_REPEAT_SECONDS, _EXPIRY_SECONDS = 15, 60


class Broker:
    def __init__(self, name: str, address: str, watcher: str) -> None:
        self.name, parts = name, urlsplit(address)
        self._prefix = unquote(parts.path).strip("/") or "kinesight"
        self._availability = f"{self._prefix}/watchers/{watcher}/status"
        # For each camera that this connection has announced: its last state, and when it was sent.
        self._states: dict[str, tuple[str, float]] = {}
        self._trouble = "it cannot be reached."
        client_id = f"kinesight{watcher}{digest(name)[:6]}"
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or "") or None)
        if parts.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._complain("it cannot be reached.")
        self._has_complained = False
        port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
        client.connect_async(parts.hostname or "", port, keepalive=20)
        client.loop_start()

    def close(self) -> None:
        self._client.publish(self._availability, "offline", retain=True)
        self._client.disconnect()
        if self._client.is_connected():
            self._client.loop_stop()

    def send(self, event: CameraEvent, body: bytes) -> None:
        if not self._client.is_connected():
            raise UnavailableError(self._trouble)
        message = self._client.publish(self._topic(event.camera, "alert"), body, qos=1)
        try:
            message.wait_for_publish(_TIMEOUT_SECONDS)
            if message.is_published():
                return
        except (RuntimeError, ValueError):
            pass
        raise UnavailableError("it has not acknowledged an alert.")

    def show(self, camera: CameraStatus, rules: Sequence[Rule]) -> None:
        """Publishes a camera's state if it has changed or is due. This never waits."""
        if not self._client.is_connected():
            return
        if camera.name not in self._states:
            for topic, entity in self._entities(camera.name, [rule.config for rule in rules]):
                self._client.publish(topic, json.dumps(entity), qos=1, retain=True)
        state = {
            "health": camera.health,
            "action": ", ".join(camera.actions)[:255]
            or ("idle" if camera.health == "ok" else "unknown"),
            "alerts": sorted({_alert_id(rule.config) for rule in rules if rule.is_raised}),
        }
        payload, (before, sent) = json.dumps(state), self._states.get(camera.name, ("", 0))
        if payload != before or time.monotonic() - sent > _REPEAT_SECONDS:
            self._states[camera.name] = payload, time.monotonic()
            self._client.publish(self._topic(camera.name, "state"), payload)

    def forget(self, camera: str) -> None:
        """Its next watcher announces it anew, and so must this one if the camera comes back."""
        self._states.pop(camera, None)

    def _on_connect(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        if reason.is_failure:
            return self._complain(f"it refuses the connection ({reason}).")
        self._states, self._has_complained = {}, False
        client.publish(self._availability, "online", qos=1, retain=True)

    def _complain(self, trouble: str) -> None:
        if not self._has_complained or trouble != self._trouble:
            log.warning("%s: %s", self.name, trouble)
        self._trouble, self._has_complained = trouble, True

    def _topic(self, camera: str, leaf: str) -> str:
        return f"{self._prefix}/{quote(camera, safe='')}/{leaf}"

    def _entities(
        self, camera: str, alerts: Sequence[AlertConfig]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """No template holds a user's text, which Home Assistant would run."""

        def flag(name: str, condition: str, **more: str) -> dict[str, str]:
            template = f"{{{{ 'ON' if {condition} else 'OFF' }}}}"
            return {"name": name, "value_template": template, **more}

        device = f"kinesight_{digest(f'{self._prefix}/{camera}')}"
        entities = {
            ("sensor", "action"): {"name": "Action", "value_template": "{{ value_json.action }}"},
            ("binary_sensor", "problem"): flag(
                "Problem", "value_json.health not in ('ok', 'connecting')", device_class="problem"
            ),
        }
        for alert in alerts:
            id = _alert_id(alert)
            entities["binary_sensor", id] = flag(_title(alert), f"'{id}' in value_json.alerts")
        for (component, id), entity in entities.items():
            shared = {
                "unique_id": f"{device}_{id}",
                "state_topic": self._topic(camera, "state"),
                "availability_topic": self._availability,
                "expire_after": _EXPIRY_SECONDS,
                "device": {"identifiers": [device], "name": camera, "manufacturer": "Kinesight"},
            }
            yield f"homeassistant/{component}/{device}/{id}/config", entity | shared


def _title(alert: AlertConfig) -> str:
    zone = f" in {alert.zone}" if alert.zone else ""
    duration = f" for {alert.for_seconds:g} s" if alert.for_seconds else ""
    return f"{' or '.join(alert.label or ['any action'])}{zone}{duration}"


def _alert_id(alert: AlertConfig) -> str:
    return digest(_title(alert))
