"""One teacher's observations on one frame."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.descriptors.boxes import follow, rows_near
from kinesight.specs.box_labels import BOX_LABELS, PERSON
from kinesight.specs.teachers import MotionSaliency, TeacherSpec

Colour = tuple[int, int, int]

_GREEN, _YELLOW, _WHITE, _BLACK = (70, 230, 120), (255, 210, 60), (255, 255, 255), (0, 0, 0)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
# Pixels per 1/30 s. Without a floor, a still scene's noise would fill the colour scale.
_LEAST_PEAK_SPEED = 1.0
_MOST_PATHS = 250
_SURE_JOINT = 0.3


def can_draw(spec: TeacherSpec) -> bool:
    return spec.family in _PAINTERS


def draw(picture: np.ndarray, spec: TeacherSpec, seen: Arrays, tick: int) -> np.ndarray:
    """A copy of an RGB picture of any size, showing what `spec` saw at or near its tick."""
    canvas = picture.copy()
    if len(seen["frames"]):
        _PAINTERS[spec.family](canvas, spec, seen, tick)
    return canvas


def caption(canvas: np.ndarray, text: str, corner: tuple[int, int], colour: Colour = _WHITE) -> int:
    """Writes on black, moved as far as it takes to stay inside the picture. Returns its width."""
    (width, height), below = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    width, height = width + 6, height + below + 2
    x = max(0, min(corner[0], canvas.shape[1] - width))
    y = max(0, min(corner[1], canvas.shape[0] - height))
    canvas[y : y + height, x : x + width] = _BLACK
    cv2.putText(canvas, text, (x + 3, y + height - below - 1), _FONT, _FONT_SCALE, colour, 1)
    return width


def _pixels(places: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    last = np.subtract(canvas.shape[1::-1], 1)
    return (places.astype(np.float32) * last).round().astype(np.int32)


def _boxes(canvas: np.ndarray, spec: TeacherSpec, seen: Arrays, tick: int) -> None:
    for row in rows_near(seen, tick)[::-1]:
        first, last = _pixels(follow(seen, row, [tick]).reshape(2, 2), canvas).tolist()
        label = seen["label"][row]
        colour = _GREEN if label == PERSON else _YELLOW
        cv2.rectangle(canvas, first, last, colour, 2)
        if BOX_LABELS[label]:
            text = f"{BOX_LABELS[label]} {seen['confidence'][row]:.0%}"
            caption(canvas, text, (first[0], first[1] - 18), colour)


def _saliency(canvas: np.ndarray, spec: TeacherSpec, seen: Arrays, tick: int) -> None:
    small = seen["map"][np.abs(seen["tick"] - tick).argmin()].astype(np.float32)
    peak = max(small.max(), _LEAST_PEAK_SPEED if isinstance(spec, MotionSaliency) else 1e-6)
    heat = cv2.resize(small / peak, canvas.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.5 + 0.35 * heat[..., None]
    canvas[:] = opacity * colours + (1 - opacity) * canvas


def _trajectories(canvas: np.ndarray, spec: TeacherSpec, seen: Arrays, tick: int) -> None:
    """Each live trajectory, as far as it has got."""
    last_step = seen["path"].shape[1] - 1
    steps = 2 * (spec.history - (seen["tick"] - tick))
    live = np.flatnonzero((steps > 0) & (steps <= last_step + 1))
    canvas[:] = 0.7 * canvas
    for row in live[:: len(live) // _MOST_PATHS + 1]:
        path = _pixels(seen["path"][row, : steps[row] + 1], canvas)
        cv2.polylines(canvas, [path], False, _GREEN, 1, cv2.LINE_AA)
        cv2.circle(canvas, path[-1].tolist(), 1, _YELLOW, cv2.FILLED)


def _joints(canvas: np.ndarray, spec: TeacherSpec, seen: Arrays, tick: int) -> None:
    joints = seen["keypoints"][rows_near(seen, tick)].reshape(-1, 3)
    for place in _pixels(joints[joints[:, 2] >= _SURE_JOINT, :2], canvas).tolist():
        cv2.circle(canvas, place, 3, _YELLOW, cv2.FILLED, cv2.LINE_AA)


_PAINTERS = {"odf": _boxes, "sdf": _saliency, "idt": _trajectories, "pose": _joints}
