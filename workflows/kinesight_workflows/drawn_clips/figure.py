"""A jointed figure. It is posed in body heights: x to its side, y down and z ahead of it."""

from math import cos, sin, tau

import numpy as np

from kinesight_workflows.drawn_clips.paint import colour, oval, polygon, shaded, stroke
from kinesight_workflows.drawn_clips.poses import Action, Limb

_ARM_BONE, _LEG_BONE, _SPINE, _HEAD = 0.165, 0.235, 0.28, 0.075
_SIDE, _UP, _AHEAD = np.diag([1.0, -1.0, 1.0])


class Figure:
    """Its looks, size, place, direction and pace are drawn at random."""

    def __init__(
        self, action: Action, size_wh: tuple[int, int], random: np.random.Generator
    ) -> None:
        self._action = action
        self._height = size_wh[1] * random.uniform(0.48, 0.66)
        self._place = random.uniform((0.3, 0.84), (0.7, 0.94)) * size_wh
        self._facing = random.choice([-1, 1])
        self._turn = random.uniform(*action.turn)
        self._pace = action.cycles_per_second * random.uniform(0.85, 1.2)
        self._first_phase = random.uniform(0, tau)
        self._shirt = colour(random.random(), random.uniform(0.45, 0.6), 0.75)
        self._trousers = colour(random.random(), random.uniform(0.2, 0.33), 0.35)
        self._skin = colour(0.07, random.uniform(0.35, 0.8), 0.5)
        self._hair = colour(random.uniform(0.03, 0.12), random.uniform(0.1, 0.3), 0.5)

    def drawn_on(self, scene: np.ndarray, seconds: float) -> np.ndarray:
        cycles = self._pace * seconds
        pose = self._action.pose(self._first_phase + tau * cycles)
        spine = cos(pose.lean) * _UP + sin(pose.lean) * _AHEAD
        arms, legs = [], []
        for side, arm, leg in zip((1, -1), pose.arms, pose.legs, strict=True):
            arms.append(_joints(_SPINE * spine + side * 0.085 * _SIDE, arm, side, _ARM_BONE))
            legs.append(_joints(side * 0.045 * _SIDE, leg, side, _LEG_BONE))

        # The feet stay under the body, and the lower one on the ground.
        ankles = np.array([leg[-1] for leg in legs])
        feet = np.array([0, ankles[:, 1].max() + 0.02 + pose.hop, ankles[:, 2].mean()])
        view = np.array([[cos(self._turn), 0], [0, 1], [sin(self._turn), 0]])
        scale = self._height * np.array([self._facing, 1])
        ground = self._place + scale * (self._action.heights_per_cycle * cycles, 0)

        def seen(points: np.ndarray) -> np.ndarray:
            return ground + (points - feet) @ view * scale

        picture, shadowed = scene.copy(), scene[round(ground[1]), 0] * 0.78
        oval(picture, ground, self._height * np.array([0.2, 0.03]), tuple(shadowed))
        far_light = 1 - 0.2 * sin(self._turn)
        self._arm(picture, seen(arms[0]), far_light)
        for joints, light in zip(legs, (far_light, 1), strict=True):
            stroke(picture, seen(joints), 0.075 * self._height, shaded(self._trousers, light))
            shoe = seen(joints[-1] + np.outer([0, 0.06], _AHEAD) - 0.015 * _UP)
            stroke(picture, shoe, 0.05 * self._height, shaded((245, 245, 240), light))
        head = (_SPINE + 0.135) * spine
        stroke(picture, seen(np.array([_SPINE * spine, head])), 0.045 * self._height, self._skin)
        trunk = seen(np.array([arms[0][0], arms[1][0], legs[1][0], legs[0][0], arms[0][0]]))
        polygon(picture, trunk, self._shirt)
        stroke(picture, trunk, (0.07 + 0.04 * sin(self._turn)) * self._height, self._shirt)
        oval(picture, seen(head + 0.012 * (_UP - _AHEAD)), 1.06 * _HEAD * self._height, self._hair)
        oval(picture, seen(head + 0.012 * (_AHEAD - _UP)), 0.88 * _HEAD * self._height, self._skin)
        for side in (1, -1):
            eye = head + side * 0.026 * _SIDE + 0.045 * _AHEAD - 0.008 * _UP
            oval(picture, seen(eye), 0.007 * self._height, (35, 30, 30))
        self._arm(picture, seen(arms[1]), 1.08)
        return picture

    def _arm(self, picture: np.ndarray, joints: np.ndarray, light: float) -> None:
        skin = shaded(self._skin, min(1, light))
        stroke(picture, joints[1:], 0.045 * self._height, skin)
        oval(picture, joints[2], 0.03 * self._height, skin)
        stroke(picture, joints[:2], 0.06 * self._height, shaded(self._shirt, light))


def _joints(root: np.ndarray, limb: Limb, side: int, bone: float) -> np.ndarray:
    """(3, 3): the shoulder, elbow and hand, or the hip, knee and ankle."""
    steps = [
        bone * np.array([side * sin(out), cos(out) * cos(ahead), cos(out) * sin(ahead)])
        for ahead, out in zip(limb.forward, limb.outward, strict=True)
    ]
    return np.cumsum([root, *steps], axis=0)
