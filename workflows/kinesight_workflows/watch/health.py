"""Tells from its pictures and its pace whether a camera is really being watched."""

import zlib
from collections import deque

import cv2
import numpy as np

from kinesight.events.cameras import Health
from kinesight.events.records import FAULTS, Fault
from kinesight.video.glance import Glance

# The first is shorter, so that a camera which comes back dark is not called recovered.
_DARK_SECONDS, _RECOVERY_SECONDS = 3, 5
# In grey levels: the least contrast of a usable picture, and how much encoding varies a frozen one.
_LEAST_CONTRAST, _ENCODING_NOISE = 12, 3
_REMEMBERED_PICTURES = 60


class HealthMonitor:
    """All times are seconds of one clock. Of several faults, the first in `FAULTS` is told."""

    def __init__(self, frozen_seconds: float) -> None:
        self.health: Health = "connecting"
        self.message: str | None = None
        self._frozen_seconds = frozen_seconds
        self._faults: dict[Fault, str] = {}
        self._checksums: deque[int] = deque(maxlen=_REMEMBERED_PICTURES)
        self._reference: np.ndarray | None = None
        self._faulty_at = self._lit_at = self._changed_at = 0.0

    def note(self, fault: Fault, message: str | None) -> None:
        """With no message, the fault has passed."""
        self._faults.pop(fault, None)
        if message:
            self._faults[fault] = message

    def connected(self, now: float) -> None:
        self.note("disconnected", None)
        self._lit_at = self._changed_at = now

    def look(self, glance: Glance, now: float) -> None:
        """Takes a picture about once a second."""
        darkest, brightest, *_ = cv2.minMaxLoc(glance.middle)
        if brightest - darkest >= _LEAST_CONTRAST:
            self._lit_at = now
        # A live sensor's noise makes each keyframe new, where a frozen picture only comes round.
        checksum = zlib.crc32(glance.middle.data)
        if (
            self._reference is None
            or checksum not in self._checksums
            or cv2.norm(self._reference, glance.middle, cv2.NORM_INF) > _ENCODING_NOISE
        ):
            self._reference, self._changed_at = glance.middle, now
        self._checksums.append(checksum)
        is_dark = now - self._lit_at >= _DARK_SECONDS
        is_frozen = 0 < self._frozen_seconds <= now - self._changed_at and not is_dark
        self.note("dark", "Its picture is dark or blank." if is_dark else None)
        self.note("frozen", "Its picture does not change at all." if is_frozen else None)

    def has_changed(self, now: float) -> bool:
        """Brings `health` up to date. A camera that keeps failing does not recover in between."""
        before = self.health
        if fault := next((each for each in FAULTS if each in self._faults), None):
            self.health, self.message, self._faulty_at = fault, self._faults[fault], now
        elif before not in FAULTS or now - self._faulty_at >= _RECOVERY_SECONDS:
            self.health, self.message = "ok", None
        return self.health != before
