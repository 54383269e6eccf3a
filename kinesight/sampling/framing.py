"""Finds where the action is, and frames it at one size, as a camera operator would.

It goes by what changes between frames. A moving camera changes all, so its frames stay whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce

import cv2
import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.sampling.change import CAPTION_HEIGHT, CAPTION_MARGIN, change, noise_level, softened
from kinesight.video import Frame
from kinesight.video.exposure import METERED_WH, gain_for
from kinesight.video.regions import WHOLE, Box, extent, length, region_round

# A region is this many times as high as the motion in it.
_REGION_HEIGHTS = 1.8
_SMALLEST_REGION_PIXELS = 48
# Frames are compared this many ticks apart, at a third of their size but within these areas.
_STRIDE = 3
_SMALLEST_AREA, _LARGEST_AREA = 160 * 120, 640 * 360
_LEAST_PIXELS = 6
# Motion must show in this share of the comparisons. A twitch of a person at rest is not framed.
_LEAST_MOVING_SHARE = 0.3
# The motion's size is this quantile over time, and leaves out this share of it at each side.
_SIZE_QUANTILE, _STRAY_SHARE = 0.8, 0.02
# Patches with this share of the strongest one's motion join it, if they are within its length.
_COMPANION_SHARE = 0.05
# If it is this share of the picture high, all join it: several things may be going on at once.
_LARGE_SHARE = 0.25
_CAPTION_WEIGHT = 0.02
_STEADYING_TICKS = 0.6 * TICKS_PER_SECOND
# A region is measured again from close up, if it is smaller than this share of what was searched.
_CLOSE_UP = 0.6


def framed(frames: Mapping[int, Frame], runs: Sequence[range]) -> dict[int, Frame]:
    """The frames by tick, each with its region and gain. `runs` are ticks that all have frames.

    Where nothing moves for long, the frames keep the regions that they have.
    """
    pairs = [(tick, min(tick + _STRIDE, run[-1])) for run in runs for tick in run[:-2:_STRIDE]]
    found, tick = _exposed(_framed_once(_exposed(frames), pairs)), runs[0][0]
    if found[tick].height < _CLOSE_UP * frames[tick].height:
        return _exposed(_framed_once(found, pairs))
    return found


def _exposed(frames: Mapping[int, Frame]) -> dict[int, Frame]:
    """All get one gain, since a change of brightness would look like motion."""
    some = [*frames.values()][len(frames) // 6 :: len(frames) // 3 + 1]
    gain = gain_for(np.array([replace(frame, gain=1.0).grey(METERED_WH) for frame in some]))
    return {tick: replace(frame, gain=gain) for tick, frame in frames.items()}


def _framed_once(frames: Mapping[int, Frame], pairs: list[tuple[int, int]]) -> dict[int, Frame]:
    moves = _moves(frames, pairs)
    if moves:
        action = _main_action(reduce(np.add, moves.values()), frames[pairs[0][0]].region == WHOLE)
        moves = {pair: move * action for pair, move in moves.items()}
    moves = {pair: move for pair, move in moves.items() if cv2.countNonZero(move) >= _LEAST_PIXELS}
    if not moves or len(moves) < _LEAST_MOVING_SHARE * len(pairs):
        return dict(frames)
    picture_wh = frames[pairs[0][0]].display.size_wh
    boxes = np.array([_box(move, frames[first].region) for (first, _), move in moves.items()])
    size = np.quantile([length(box, picture_wh) for box in boxes.tolist()], _SIZE_QUANTILE)
    pixels = max(_SMALLEST_REGION_PIXELS, _REGION_HEIGHTS * float(size))
    if pixels >= picture_wh[1] and not frames[pairs[0][0]].focus:
        return {tick: frame.within(WHOLE) for tick, frame in frames.items()}
    weights = np.sqrt([move.sum() for move in moves.values()])
    path = _steadied(
        np.mean(list(moves), axis=1), (boxes[:, :2] + boxes[:, 2:]) / 2, weights, frames
    )
    return {
        tick: frame.within(region_round(middle, pixels, picture_wh))
        for (tick, frame), middle in zip(frames.items(), path.tolist(), strict=True)
    }


def _moves(
    frames: Mapping[int, Frame], pairs: list[tuple[int, int]]
) -> dict[tuple[int, int], np.ndarray]:
    """For each pair of ticks, how surely each pixel of the first one's region moves, up to 1."""
    any_frame = next(iter(frames.values()))
    pixels = any_frame.width * any_frame.height
    area = np.clip(pixels / 9, _SMALLEST_AREA, _LARGEST_AREA)
    scale = (area / pixels) ** 0.5
    size_wh = max(8, round(any_frame.width * scale)), max(8, round(any_frame.height * scale))

    @cache
    def picture(tick: int, region: Box) -> np.ndarray:
        return softened(frames[tick].within(region), size_wh)

    moves = {}
    for first, last in pairs:
        region, focus = frames[first].region, frames[first].focus
        if frames[last].seconds > frames[first].seconds:
            difference = change(picture(first, region), picture(last, region))
            level = noise_level(difference)
            move = np.clip((difference - level) / (3 * level), 0, 1)
            moves[first, last] = move * focus.mask(region, size_wh) if focus else move
    return moves


def _main_action(motion: np.ndarray, is_whole_picture: bool) -> np.ndarray:
    """1 on the patch that moves most and those beside it, and 0 on any further bystanders."""
    joined = cv2.dilate((motion > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    count, patches, facts, _ = cv2.connectedComponentsWithStats(joined)
    mass = np.bincount(patches.ravel(), motion.ravel(), count).astype(float)
    starts, sizes = facts[:, :2], facts[:, 2:4]
    if is_whole_picture:
        top, height = starts[:, 1] / len(motion), sizes[:, 1] / len(motion)
        at_edge = (top + height < CAPTION_MARGIN) | (top > 1 - CAPTION_MARGIN)
        mass[at_edge & (height < CAPTION_HEIGHT)] *= _CAPTION_WEIGHT
    main = mass.argmax()
    gaps = np.maximum(starts - (starts + sizes)[main], starts[main] - (starts + sizes)).max(axis=1)
    is_large = is_whole_picture and sizes[main].max() >= _LARGE_SHARE * len(motion)
    is_near = is_large | (gaps <= sizes[main].max())
    return (is_near & (mass >= _COMPANION_SHARE * mass[main])).astype(np.float32)[patches]


def _box(move: np.ndarray, region: Box) -> np.ndarray:
    """Round nearly all of the motion, in fractions of the whole picture."""
    spans = [middle_span(move.sum(axis=axis), _STRAY_SHARE) for axis in (0, 1)]
    return (np.transpose(spans) * extent(region) + region[:2]).ravel()


def middle_span(mass: np.ndarray, left_out: float) -> np.ndarray:
    """Where the mass starts and ends, as fractions, with this share left out at each end."""
    passed = np.concatenate([[0], mass.cumsum() / mass.sum()])
    return np.interp([left_out, 1 - left_out], passed, np.linspace(0, 1, len(passed)))


def _steadied(
    times: np.ndarray, places: np.ndarray, weights: np.ndarray, ticks: Mapping[int, Frame]
) -> np.ndarray:
    """(ticks, 2): for each tick, a straight line fitted to the places near it in time."""
    ahead = (times - np.array(list(ticks))[:, None]) / _STEADYING_TICKS
    distance = np.square(ahead) / 2
    shares = weights * np.exp(distance.min(axis=1, keepdims=True) - distance)
    shares /= shares.sum(axis=1, keepdims=True)
    mean_ahead, mean_place = (shares * ahead).sum(axis=1, keepdims=True), shares @ places
    leverage = shares * (ahead - mean_ahead)
    slope = leverage @ places / ((leverage * ahead).sum(axis=1, keepdims=True) + 0.02)
    # Where the motion has stopped, so does the region.
    return mean_place - slope * np.clip(mean_ahead, -1, 1)
