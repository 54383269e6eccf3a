"""Whom a timeline follows, and where it looks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np

from kinesight.errors import UsageError
from kinesight.specs.box_labels import COCO_NAMES
from kinesight.video.regions import Box, Polygon, centre

# Subjects of this kind are whatever moves, and need no detector.
MOTION = "motion"
SUBJECT_KINDS = (MOTION, *filter(None, COCO_NAMES))
MAX_ZONES, MAX_ZONE_POINTS = 16, 100
_SMALLEST_AREA = 1e-5

Zones = Mapping[str, Sequence[Sequence[float]]]


@dataclass(frozen=True)
class Scope:
    """`subjects` is a class of the detector, or "motion". With neither field, the whole picture."""

    subjects: str | None = None
    zones: dict[str, Polygon] = field(default_factory=dict)

    @classmethod
    def of(cls, subjects: bool | str | None = False, zones: Zones | None = None) -> Self:
        """Checks what a user has given. True stands for people."""
        if not isinstance(zones or {}, Mapping):
            raise UsageError('Zones are polygons by name, as in {"bed": [[0.1, 0.4], ...]}.')
        if len(zones or {}) > MAX_ZONES:
            raise UsageError(f"A timeline has at most {MAX_ZONES} zones.")
        return cls(_kind(subjects), {name: _polygon(name, z) for name, z in (zones or {}).items()})

    def __bool__(self) -> bool:
        return bool(self.subjects or self.zones)

    def zones_of(self, box: Box) -> tuple[str, ...]:
        """A subject is in a zone if its middle is, as on a bed, or its feet are, as on a floor."""
        middle = centre(box)
        return tuple(
            name
            for name, polygon in self.zones.items()
            if any(
                cv2.pointPolygonTest(np.array(polygon, np.float32), point, False) >= 0
                for point in (middle, (middle[0], box[3]))
            )
        )


def parse_zones(texts: Iterable[str]) -> dict[str, list[list[float]]]:
    """From what a user types: `bed=0.1,0.4,0.6,0.4,0.6,0.9`, with x and y for each corner."""
    zones: dict[str, list[list[float]]] = {}
    for text in texts:
        name, _, numbers = (part.strip() for part in text.rpartition("="))
        if not name:
            raise UsageError(f"The zone {text!r} needs a name in front, as in bed={numbers}.")
        if name in zones:
            raise UsageError(f"Two zones are named {name!r}.")
        try:
            corners = np.array(numbers.replace(",", " ").split(), float)
            zones[name] = corners.reshape(-1, 2).tolist()
        except ValueError:
            example = "bed=0.1,0.4,0.6,0.4,0.6,0.9"
            raise UsageError(f"A zone is written {example}, not {text!r}.") from None
    return zones


def _kind(subjects: bool | str | None) -> str | None:
    if not isinstance(subjects, str):
        return "person" if subjects else None
    kind = subjects.strip().casefold().replace("people", "person")
    if kind not in SUBJECT_KINDS:
        known = ", ".join(sorted(SUBJECT_KINDS[1:]))
        raise UsageError(
            f'The detector does not know {subjects!r}. Choose "{MOTION}", which follows anything '
            f"that moves, or one of: {known}."
        )
    return kind


def _polygon(name: str, given: Any) -> Polygon:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or ";" in name:
        raise UsageError(f"A zone needs a name on one line, with no semicolon, not {name!r}.")
    try:
        points = np.array(given, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not 3 <= len(points) <= MAX_ZONE_POINTS:
        raise UsageError(f"The zone {name!r} needs 3 to {MAX_ZONE_POINTS} corners, each [x, y].")
    if not ((points >= 0) & (points <= 1)).all():
        raise UsageError(
            f"The corners of the zone {name!r} must be fractions of the picture's width and "
            "height, from 0 to 1, and not pixels."
        )
    if cv2.contourArea(cv2.convexHull(points.astype(np.float32))) < _SMALLEST_AREA:
        raise UsageError(f"The zone {name!r} has no area: its corners lie on one line.")
    return tuple((x, y) for x, y in points.tolist())
