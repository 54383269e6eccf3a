"""What a model is shown of a clip. Extraction, prediction and timelines all sample here."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from kinesight.clips import TICKS_PER_SECOND
from kinesight.presets import Preset
from kinesight.sampling import focus
from kinesight.sampling.flow import FLOW_WH, GRID_WH, CoarseFlow, without_camera
from kinesight.sampling.flow_pictures import flow_picture
from kinesight.specs.backbones import BackboneSpec
from kinesight.video import Frame, Video

# Motion is watched in this many runs of so many steps, or all through if the clip is shorter.
RUNS, RUN_STEPS = 5, 10
SHORTEST_RUN = 6
# Pictures are kept this much larger than the backbone's, to leave detail to zoom in on.
_SPARE_DETAIL = 1.25
# How much the motion elsewhere in the clip counts in framing one picture.
_WHOLE_CLIP_SHARE = 0.1


class Views:
    """Small pictures and flow by tick. Overlapping clips share one, so nothing is done twice."""

    def __init__(self, preset: Preset) -> None:
        # Each backbone's input size has pictures of its own, so that what a backbone sees does
        # not depend on which others the preset has.
        self.colour: dict[tuple[int, int], dict[int, np.ndarray]] = {
            spec.size_wh: {} for spec in _rgb_backbones(preset)
        }
        self._grey: dict[int, tuple[float, np.ndarray]] = {}
        self._steps: dict[int, np.ndarray] = {}
        self._flow = CoarseFlow()

    def add(self, tick: int, frame: Frame, sizes: Iterable[tuple[int, int]] | None = None) -> None:
        """Keeps colour pictures for backbones of these input sizes, or by default for all."""
        if tick not in self._grey:
            self._grey[tick] = frame.seconds, frame.grey(FLOW_WH)
        for size_wh in self.colour if sizes is None else sizes:
            if tick not in self.colour[size_wh]:
                whole = np.array([frame.width, frame.height])
                scale = min(1, _SPARE_DETAIL * (size_wh / whole).max())
                kept_wh = tuple(np.ceil(scale * whole).astype(int).tolist())
                self.colour[size_wh][tick] = frame.rgb(kept_wh)

    def is_repeat(self, tick: int) -> bool:
        """Whether the next tick shows the same frame, as in video slower than the ticks."""
        return self._grey[tick + 1][0] <= self._grey[tick][0]

    def step(self, tick: int) -> np.ndarray:
        """The motion from this tick to the next."""
        if tick not in self._steps:
            (start, before), (end, after) = self._grey[tick], self._grey[tick + 1]
            seconds = 1 / TICKS_PER_SECOND if self.is_repeat(tick) else end - start
            self._steps[tick] = self._flow(before, after, seconds)
        return self._steps[tick]

    def forget_before(self, tick: int) -> None:
        by_tick: list[dict[int, Any]] = [*self.colour.values(), self._grey, self._steps]
        for kept in by_tick:
            for old in [old for old in kept if old < tick]:
                del kept[old]


class ClipSampler:
    """Give it the frame of each of its `ticks`. Their number is bounded, however long the clip."""

    def __init__(self, ticks: range, preset: Preset, views: Views | None = None) -> None:
        self._clip, self._backbone = ticks, preset.backbone
        self._views = views or Views(preset)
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
            sizes = [spec.size_wh for spec, ticks in self._colour_ticks.items() if tick in ticks]
            self._views.add(tick, frame, sizes)

    def read(self, video: Video) -> "ClipSampler":
        for tick, frame in zip(self.ticks, video.at_ticks(self.ticks), strict=True):
            self.add(tick, frame)
        return self

    def pixels(self, spec: BackboneSpec | None = None) -> np.ndarray:
        """(frames, height, width, 3) uint8, for a fused backbone or by default the main one."""
        backbone = spec or self._backbone
        if backbone not in self._colour_ticks:
            return self._flow_pixels(backbone)
        interest = focus.interest(self._steps)
        if backbone.view == "centre":
            interest = np.ones_like(interest)
        reach = max(2, len(self._clip) / backbone.frames / 3)
        pictures = []
        for number, tick in enumerate(self._colour_ticks[backbone]):
            near = np.abs(self._runs.ravel() - tick) <= reach
            shares = near / max(1, near.sum()) + _WHOLE_CLIP_SHARE / len(near)
            where = np.tensordot(shares.astype(np.float32), interest, 1)
            # Crops alternate between a zoom of up to 2x and the full view, which keeps the scene.
            zoom = backbone.view == "motion" and number % 2 == 0
            picture = self._views.colour[backbone.size_wh][tick]
            pictures.append(focus.crop(picture, where, backbone.size_wh, zoom=zoom))
        return np.stack(pictures)

    def motion(self) -> dict[str, np.ndarray]:
        """`steps` (runs, length, 36, 48, 3) float16, and the `ticks` (runs, length) of each."""
        steps = self._steps.reshape(*self._runs.shape, *self._steps.shape[1:])
        return {"steps": steps.astype(np.float16), "ticks": self._runs}

    def _flow_pixels(self, spec: BackboneSpec) -> np.ndarray:
        velocities = np.concatenate(self.motion()["steps"])[..., :2].astype(np.float32)
        flows = velocities * (GRID_WH[0] / GRID_WH[1] / (2 * TICKS_PER_SECOND))
        chosen = flows[_middles(len(flows), spec.frames)].transpose(0, 3, 1, 2)
        return np.stack([cv2.resize(flow_picture(flow), spec.size_wh) for flow in chosen])

    @cached_property
    def _steps(self) -> np.ndarray:
        ticks = [tick for run in self._runs for tick in self._moving(run)]
        return without_camera(np.array([self._views.step(tick) for tick in ticks]))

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


def _rgb_backbones(preset: Preset) -> list[BackboneSpec]:
    return [preset.backbone, *(spec for spec in preset.fused if spec.input == "rgb")]


def _middles(length: int, parts: int) -> list[int]:
    return [(2 * part + 1) * length // (2 * parts) for part in range(parts)]
