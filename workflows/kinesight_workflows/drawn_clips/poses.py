"""How a body moves in each action. Angles are in radians, from hanging straight down."""

from collections.abc import Callable
from dataclasses import dataclass
from math import cos, pi, sin


@dataclass(frozen=True)
class Limb:
    """How far its upper and lower bone point forward, and out to the side."""

    forward: tuple[float, float] = (0.0, 0.0)
    outward: tuple[float, float] = (0.1, 0.05)


@dataclass(frozen=True)
class Pose:
    arms: tuple[Limb, Limb]
    legs: tuple[Limb, Limb] = (Limb(), Limb())
    lean: float = 0.0
    # Above the ground, in body heights.
    hop: float = 0.0


@dataclass(frozen=True)
class Action:
    """`pose` takes the phase of the cycle. `turn` is 0 towards the camera, and pi / 2 side on."""

    pose: Callable[[float], Pose]
    cycles_per_second: float
    turn: tuple[float, float]
    heights_per_cycle: float = 0.0


def _walk(phase: float) -> Pose:
    def leg(at: float) -> Limb:
        thigh = 0.1 + 0.42 * sin(at)
        return Limb((thigh, thigh - 0.15 - 0.75 * max(0, cos(at + 0.4))), (0, 0))

    def arm(at: float) -> Limb:
        return Limb((0.5 * sin(at), 0.45 + 0.7 * sin(at)))

    return Pose((arm(phase + pi), arm(phase)), (leg(phase), leg(phase + pi)), lean=0.06)


def _wave(phase: float) -> Pose:
    raised = Limb(outward=(2.0 + 0.25 * sin(phase), 2.65 + 0.65 * sin(phase)))
    return Pose((raised, Limb(outward=(0.2, 0.1))))


def _jump(phase: float) -> Pose:
    spread = (1 - cos(phase)) / 2
    arm = Limb(outward=(0.25 + 2.3 * spread, 0.2 + 2.7 * spread))
    leg = Limb(outward=(0.05 + 0.35 * spread, 0.3 * spread))
    return Pose((arm, arm), (leg, leg), hop=0.08 * abs(sin(phase)))


def _squat(phase: float) -> Pose:
    depth = (1 - cos(phase)) / 2
    arm = Limb((0.2 + 1.2 * depth, 0.4 + 1.2 * depth))
    leg = Limb((1.4 * depth, -0.6 * depth))
    return Pose((arm, arm), (leg, leg), lean=0.55 * depth)


ACTIONS = {
    "jump": Action(_jump, 0.9, turn=(0.0, 0.5)),
    "squat": Action(_squat, 0.7, turn=(0.7, 1.5)),
    "walk": Action(_walk, 0.9, turn=(1.2, 1.5), heights_per_cycle=0.6),
    "wave": Action(_wave, 1.5, turn=(0.0, 0.6)),
}
