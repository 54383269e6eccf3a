"""Decides when what a camera shows becomes an alert."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from kinesight.events.records import CameraEvent
from kinesight_workflows.watch.config import AlertConfig

# A model may waver during a long action, so a break of a tenth of `for_seconds` is bridged.
_BREAK_SHARE, _SHORTEST_BREAK, _LONGEST_BREAK = 0.1, 0.1, 3.0


@dataclass(eq=False)
class Action:
    """A segment of a camera's timeline. Its times are seconds of the connection."""

    key: Hashable
    label: str
    event: CameraEvent
    start: float
    end: float | None = None
    # The zones that it is in, each with the time since when.
    zones: dict[str, float] = field(default_factory=dict)

    def move_to(self, zones: Sequence[str], seconds: float) -> None:
        self.zones = {zone: self.zones.get(zone, max(seconds, self.start)) for zone in zones}


@dataclass
class Episode:
    """A time for which a rule has held. `until` is None while it still does."""

    action: Action
    since: float
    until: float | None = None
    has_alerted: bool = False


class Rule:
    """One [[alert]] on one camera."""

    def __init__(self, config: AlertConfig) -> None:
        self.config = config
        self._break = min(max(_BREAK_SHARE * config.for_seconds, _SHORTEST_BREAK), _LONGEST_BREAK)
        self._episodes: dict[Hashable, Episode] = {}
        self._alerted_at: dict[str, float] = {}

    @property
    def is_raised(self) -> bool:
        return any(episode.has_alerted for episode in self._episodes.values())

    def forget(self) -> None:
        """A new connection has a new clock. Cooldowns go on."""
        self._episodes.clear()

    def due(
        self, actions: Sequence[Action], settled: float, now: float
    ) -> list[tuple[Action, float]]:
        """The actions to alert for now, each with the seconds for which the rule has held.

        `actions` are open or have just ended. Any end before the second `settled` has been told.
        `now` is the clock of the cooldown.
        """
        for action in actions:
            if self.config.names(action.label):
                self._follow(action, settled)
        due = []
        for key, episode in list(self._episodes.items()):
            label = episode.action.label
            lasted = max(0, (settled if episode.until is None else episode.until) - episode.since)
            is_cool = now - self._alerted_at.get(label, -math.inf) >= self.config.cooldown_seconds
            is_current = episode.action in actions
            is_long = lasted >= self.config.for_seconds
            if is_current and is_long and is_cool and not episode.has_alerted:
                episode.has_alerted, self._alerted_at[label] = True, now
                due.append((episode.action, lasted))
            elif episode.until is not None and settled - episode.until > self._break:
                del self._episodes[key]
        return due

    def _follow(self, action: Action, settled: float) -> None:
        episode = self._episodes.get(action.key)
        if self.config.zone is not None and self.config.zone not in action.zones:
            if episode and episode.until is None:
                episode.until = settled
            return
        since = action.start if self.config.zone is None else action.zones[self.config.zone]
        if not episode or (episode.until is not None and since - episode.until > self._break):
            episode = self._episodes[action.key] = Episode(action, since)
        episode.action, episode.until = action, action.end
