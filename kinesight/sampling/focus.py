"""Points the backbone at what moves. A centre crop would lose the edges, and small figures."""

import cv2
import numpy as np

from kinesight.sampling.change import change, noise_level
from kinesight.sampling.framing import middle_span
from kinesight.video import Frame

# In frame widths a second: slower flow is noise, and faster flow draws no more attention.
_SLOWEST, _FASTEST = 0.035, 0.35
# Flow is guesswork where brightness changes by less than this from one cell to the next.
_FULL_TEXTURE = 0.04
# Spread over the whole picture, so that a still scene is seen whole.
_RESTING_INTEREST = 2e-5
_STILL_INTEREST = 0.01
_MARGIN = 1.35
_CLOSEST_ZOOM = 2
# What must not count is blurred to so many patches, which keeps the scene's colours.
_BLURRED_WH = (6, 5)
# A change of this share of the level of noise may be part of the action.
_FAINT, _PLAIN_CELLS = 0.7, (19, 19)


def interest(steps: np.ndarray) -> np.ndarray:
    """(N, rows, columns): how much surely moves in each cell of steps (N, rows, columns, 3)."""
    speed = np.sqrt(np.square(steps[..., 0]) + np.square(steps[..., 1]))
    down, across = np.gradient(steps[..., 2], axis=(1, 2))
    texture = np.minimum(np.sqrt(down * down + across * across) / _FULL_TEXTURE, 1)
    return np.clip(speed - _SLOWEST, 0, _FASTEST) * texture + _RESTING_INTEREST


def are_still(steps: np.ndarray) -> np.ndarray:
    """(N,): whether nothing surely moves in each step."""
    return interest(steps).max(axis=(1, 2)) < _STILL_INTEREST


def own_picture(frame: Frame, size_wh: tuple[int, int]) -> np.ndarray:
    """The frame in colour, with other subjects, or all that is outside its zone, blurred away."""
    return _without_foreign(frame, frame.rgb(size_wh))


def own_step(frame: Frame, step: np.ndarray) -> np.ndarray:
    """The step with no motion outside the frame's focus, and its brightness as `own_picture`."""
    if not frame.focus:
        return step
    mask = frame.focus.mask(frame.region, step.shape[1::-1])
    return np.dstack(
        [step[..., :2] * mask[..., None], _without_foreign(frame, step[..., 2].copy())]
    )


def without_scenery(step: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The step of a fixed camera, with no flow and no edges where its two pictures are the same.

    Otherwise an action would seem another one in front of another background.
    """
    difference = change(*(cv2.blur(each.astype(np.float32), (3, 3)) for each in (before, after)))
    changed = (difference > _FAINT * noise_level(difference)).astype(np.float32)
    cells = cv2.resize(changed, step.shape[1::-1], interpolation=cv2.INTER_AREA)
    share = np.minimum(1, 2 * cv2.blur(cv2.dilate(cells, np.ones((3, 3))), (3, 3)))
    plain = cv2.blur(step[..., 2], _PLAIN_CELLS)
    return np.dstack([step[..., :2] * share[..., None], plain + share * (step[..., 2] - plain)])


def _without_foreign(frame: Frame, picture: np.ndarray) -> np.ndarray:
    size_wh = picture.shape[1::-1]
    if not frame.focus or not (foreign := frame.focus.foreign(frame.region, size_wh)).any():
        return picture
    patches = cv2.resize(picture, _BLURRED_WH, interpolation=cv2.INTER_AREA)
    share = cv2.blur(foreign, (3, 3))
    return cv2.blendLinear(cv2.resize(patches, size_wh), picture, share, 1 - share)


def crop(
    picture: np.ndarray, where: np.ndarray, size_wh: tuple[int, int], *, zoom: bool
) -> np.ndarray:
    """Crops round most of the map's mass: as wide as the picture allows, or closer with `zoom`."""
    whole, shape = np.array(picture.shape[1::-1]), np.array(size_wh)
    spans = np.array([middle_span(where.sum(axis=axis), 0.1) for axis in (0, 1)]) * whole[:, None]
    scale = (whole / shape).min()
    if zoom:
        wanted = _MARGIN * (np.ptp(spans, axis=1) / shape).max()
        scale = np.clip(wanted, scale / _CLOSEST_ZOOM, scale)
    width, height = size = np.maximum(1, np.rint(scale * shape)).astype(int)
    left, top = np.clip(np.rint(spans.mean(axis=1) - size / 2), 0, whole - size).astype(int)
    return cv2.resize(
        picture[top : top + height, left : left + width],
        size_wh,
        interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC,
    )
