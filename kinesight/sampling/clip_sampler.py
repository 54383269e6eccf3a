"""What a model is shown of a clip. Extraction, prediction and timelines all sample here."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.presets import Preset
from kinesight.sampling import focus
from kinesight.sampling.flow import FLOW_WH, GRID_WH, CoarseFlow, without_camera
from kinesight.sampling.flow_pictures import flow_picture
from kinesight.sampling.framing import framed
from kinesight.specs.backbones import BackboneSpec
from kinesight.video import Frame, Video
from kinesight.video.regions import WHOLE, Box, inside

# Motion is watched in this many runs of so many steps, or all through if the clip is shorter.
RUNS, RUN_STEPS = 5, 10
SHORTEST_RUN = 6
# Pictures are taken this much larger than the backbone's, to leave detail to zoom in on.
_SPARE_DETAIL = 1.25
# How much the motion elsewhere in the clip counts in framing one picture.
_WHOLE_CLIP_SHARE = 0.1


class Views:
    """Frames and flow by tick. Overlapping clips share one, so that no flow is computed twice."""

    def __init__(self) -> None:
        self.frames: dict[int, Frame] = {}
        # By tick, and then by region and gain.
        self._greys: dict[int, dict[tuple[Box, float], np.ndarray]] = defaultdict(dict)
        self._steps: dict[int, dict[tuple[Box, float], np.ndarray]] = defaultdict(dict)
        self._flow = CoarseFlow()

    def add(self, tick: int, frame: Frame) -> None:
        """Where the action is will be known only later, so the frame keeps its detail."""
        if tick not in self.frames:
            self.frames[tick] = frame.for_keeping()

    def is_repeat(self, tick: int) -> bool:
        """Whether the next tick shows the same frame, as in video slower than the ticks."""
        return self.frames[tick + 1].seconds <= self.frames[tick].seconds

    def _grey(self, tick: int, region: Box, gain: float) -> np.ndarray:
        known = self._greys[tick]
        if (region, gain) not in known:
            known[region, gain] = replace(self.frames[tick], region=region, gain=gain).grey(FLOW_WH)
        return known[region, gain]

    def step(self, tick: int, region: Box, gain: float) -> np.ndarray:
        """The motion from this tick to the next. The region stands still for it."""
        known = self._steps[tick]
        if (region, gain) not in known:
            seconds = self.frames[tick + 1].seconds - self.frames[tick].seconds
            known[region, gain] = self._flow(
                *self.greys(tick, region, gain),
                1 / TICKS_PER_SECOND if self.is_repeat(tick) else seconds,
            )
        return known[region, gain]

    def greys(self, tick: int, region: Box, gain: float) -> tuple[np.ndarray, np.ndarray]:
        """The two pictures of a step."""
        return self._grey(tick, region, gain), self._grey(tick + 1, region, gain)

    def forget_before(self, tick: int) -> None:
        by_tick: list[dict[int, Any]] = [self.frames, self._greys, self._steps]
        for kept in by_tick:
            for old in [old for old in kept if old < tick]:
                del kept[old]


class ClipSampler:
    """Give it the frame of each of its `ticks`. Their number is bounded, however long the clip."""

    def __init__(self, ticks: range, preset: Preset, views: Views | None = None) -> None:
        self._clip, self._backbone = ticks, preset.backbone
        self._views, self._is_framed = views or Views(), preset.is_framed
        self._colour_ticks = {
            spec: [ticks[at] for at in _middles(len(ticks), spec.frames)]
            for spec in _rgb_backbones(preset)
        }
        self._runs = motion_runs(ticks)
        self._wanted = set(np.union1d(self._runs, self._runs + 1).tolist())
        self._wanted.update(*self._colour_ticks.values())
        self.ticks = sorted(self._wanted)

    def add(self, tick: int, frame: Frame) -> None:
        """Frames of other ticks are ignored."""
        if tick in self._wanted:
            self._views.add(tick, frame)

    def read(self, video: Video) -> "ClipSampler":
        for tick, frame in zip(self.ticks, video.at_ticks(self.ticks), strict=True):
            self.add(tick, frame)
        return self

    def pixels(
        self, spec: BackboneSpec | None = None, numbers: list[int] | None = None
    ) -> np.ndarray:
        """(frames, height, width, 3) uint8, for a fused backbone or by default the main one.

        With `numbers`, only those of its frames.
        """
        backbone = spec or self._backbone
        if backbone not in self._colour_ticks:
            return self._flow_pixels(backbone)
        interest = self._interest
        if backbone.view == "centre":
            interest = np.ones_like(interest)
        reach = max(2, len(self._clip) / backbone.frames / 3)
        pictures = []
        for number in numbers or range(backbone.frames):
            tick = self._colour_ticks[backbone][number]
            near = np.abs(self._runs.ravel() - tick) <= reach
            shares = near / max(1, near.sum()) + _WHOLE_CLIP_SHARE / len(near)
            where = np.tensordot(shares.astype(np.float32), interest, 1)
            # Crops alternate between a zoom of up to 2x and the full view, which keeps the scene.
            zoom = backbone.view == "motion" and number % 2 == 0
            picture = _picture(self._frames[tick], backbone.size_wh)
            pictures.append(focus.crop(picture, where, backbone.size_wh, zoom=zoom))
        return np.stack(pictures)

    def motion(self) -> dict[str, np.ndarray]:
        """`steps` (runs, length, 36, 48, 3) float16, with the `ticks` and `regions` of each."""
        steps = self._steps.reshape(*self._runs.shape, *self._steps.shape[1:])
        return {"steps": steps.astype(np.float16), "ticks": self._runs, "regions": self.regions()}

    def regions(self) -> np.ndarray:
        """(runs, length, 4): where each step lies in the frames that were given."""
        regions = [
            inside(self._frames[tick].region, self._views.frames[tick].region)
            for tick in self._runs.ravel().tolist()
        ]
        return np.array(regions, np.float32).reshape(*self._runs.shape, 4)

    def _flow_pixels(self, spec: BackboneSpec) -> np.ndarray:
        velocities = np.concatenate(self.motion()["steps"])[..., :2].astype(np.float32)
        flows = velocities * (GRID_WH[0] / GRID_WH[1] / (2 * TICKS_PER_SECOND))
        chosen = flows[_middles(len(flows), spec.frames)].transpose(0, 3, 1, 2)
        return np.stack([cv2.resize(flow_picture(flow), spec.size_wh) for flow in chosen])

    @cached_property
    def _frames(self) -> dict[int, Frame]:
        """As the model is to see them."""
        frames = {tick: self._views.frames[tick] for tick in self.ticks}
        if not self._is_framed:
            return frames
        return framed(frames, [range(run[0], run[-1] + 2) for run in self._runs.tolist()])

    @cached_property
    def _steps(self) -> np.ndarray:
        frames = [(tick, self._frames[tick]) for run in self._runs for tick in self._moving(run)]
        steps = [self._views.step(tick, frame.region, frame.gain) for tick, frame in frames]
        steady = without_camera(np.array(steps))
        for step, (tick, frame) in zip(steady, frames, strict=True):
            if self._is_framed and frame.region != WHOLE:
                step[:] = focus.without_scenery(
                    step, *self._views.greys(tick, frame.region, frame.gain)
                )
        return np.array(
            [focus.own_step(f, step) for (_, f), step in zip(frames, steady, strict=True)]
        )

    @cached_property
    def _interest(self) -> np.ndarray:
        return focus.interest(self._steps)

    def _moving(self, run: np.ndarray) -> list[int]:
        """A repeated frame is no pause: it takes the motion of the next step that has any."""
        moving = [tick for tick in run.tolist() if not self._views.is_repeat(tick)] or run.tolist()
        return [next((later for later in moving if later >= tick), moving[-1]) for tick in run]


def motion_runs(ticks: range) -> np.ndarray:
    """(runs, length): the first tick of each step. The length is even, and 6 at the least."""
    steps = len(ticks) - 1
    if steps <= RUNS * RUN_STEPS:
        length = max(SHORTEST_RUN, steps - steps % 2)
        return ticks.start + np.minimum(np.arange(length), steps - 1)[None]
    firsts = np.array(_middles(steps, RUNS)) - RUN_STEPS // 2
    return ticks.start + firsts[:, None] + np.arange(RUN_STEPS)


def _picture(frame: Frame, network_wh: tuple[int, int]) -> np.ndarray:
    whole = np.array([frame.width, frame.height])
    scale = min(1, _SPARE_DETAIL * (network_wh / whole).max())
    return focus.own_picture(frame, tuple(np.ceil(scale * whole).astype(int).tolist()))


def _rgb_backbones(preset: Preset) -> list[BackboneSpec]:
    return [preset.backbone, *(spec for spec in preset.fused if spec.input == "rgb")]


def _middles(length: int, parts: int) -> list[int]:
    return [(2 * part + 1) * length // (2 * parts) for part in range(parts)]
