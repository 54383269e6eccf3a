"""What the trajectory teacher saw, as targets for each cell and instant."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from kinesight.clips import Clip
from kinesight.descriptors import project
from kinesight.descriptors.mirror import mirrored_trajectories
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.specs.teachers import Trajectories
from kinesight_trainer.data.codebooks import at_least, fit_projection, sample_trajectories

_MIRROR_ROWS = 10_000


def trajectory_teacher(preset: Preset, alpha: float) -> Trajectories | None:
    teachers = [spec for spec in preset.teachers if isinstance(spec, Trajectories)]
    return teachers[0] if teachers and alpha else None


class TrajectoryTargets:
    """A trajectory's code is its descriptor on the principal axes of these clips' descriptors."""

    def __init__(
        self,
        features: Features,
        clips: Sequence[Clip],
        teacher: Trajectories,
        code_size: int,
        random: np.random.Generator,
    ) -> None:
        self._features, self._teacher = features, teacher
        rows = sample_trajectories(features, clips, teacher, random)
        projection = fit_projection(rows, code_size)
        # Half whitening, so that the strongest few directions do not take all the attention.
        spread = np.sqrt(projection["variances"] + 1e-12)
        self._axes = projection["components"] / np.sqrt(spread * spread.mean())[:, None]
        self._mean = projection["mean"]
        # A mirror image's code follows from a code all but linearly.
        rows = at_least(rows[:_MIRROR_ROWS], 2 * code_size)
        plain, mirrored = (
            project(x, self._mean, self._axes) for x in (rows, mirrored_trajectories(rows))
        )
        plain = np.column_stack([plain, np.ones(len(plain))])
        shrunk = plain.T @ plain + np.eye(code_size + 1)
        self._mirror = torch.tensor(np.linalg.solve(shrunk, plain.T @ mirrored)).float()

    def mirrored(self, by_cell: list[Tensor], cells_wh: tuple[int, int]) -> list[Tensor]:
        """The targets of `by_cell` for the mirrored video."""
        codes, *others = (x.unflatten(1, cells_wh[::-1]).flip(2).flatten(1, 2) for x in by_cell)
        return [codes @ self._mirror[:-1] + self._mirror[-1], *others]

    def by_cell(
        self,
        clip: Clip,
        ticks: np.ndarray,
        cells_wh: tuple[int, int],
        reach_ticks: float,
        regions: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """The trajectories whose middles lie near each tick, as three arrays (ticks, cells, ...).

        They are the mean code, the number of stored trajectories, and the presence: from 0 for
        none to 1 for many. The cells divide each tick's box in `regions`, or else the whole frame.
        """
        seen, size = self._features.observations(clip, self._teacher), np.array(cells_wh)
        codes = project(seen["descriptor"], self._mean, self._axes)
        track_middles = seen["tick"] - Trajectories.history / 2
        instant, track = np.nonzero(np.abs(track_middles - ticks[:, None]) <= reach_ticks)
        where = seen["path"].mean(axis=1)[track].clip(0, 1)
        if regions is not None:
            corner, far_corner = np.split(regions[instant], 2, axis=1)
            where = (where - corner) / (far_corner - corner)
            is_inside = ((where >= 0) & (where <= 1)).all(axis=1)
            instant, track, where = instant[is_inside], track[is_inside], where[is_inside]
        column, row = np.minimum(where * size, size - 1).astype(int).T
        places = torch.tensor(instant * size.prod() + row * size[0] + column)
        addends = np.column_stack([codes, np.ones(len(codes)), seen["weight"]])[track]
        sums = np.zeros((len(ticks), size.prod(), addends.shape[1]))
        torch.from_numpy(sums).flatten(0, 1).index_add_(0, places, torch.tensor(addends))
        counts, crowd = sums[..., -2], sums[..., -1]
        return [sums[..., :-2] / np.maximum(counts, 1)[..., None], counts, 1 - np.exp(-crowd / 4)]


def teacher_losses(
    codes: Tensor, presence_logits: Tensor, true_codes: Tensor, counts: Tensor, presence: Tensor
) -> dict[str, Tensor]:
    """Of hallucinated codes and presence, against the three arrays of `by_cell`."""
    trust, errors = counts.clamp(max=3), (codes - true_codes).square().mean(dim=2)
    return {
        "descriptors": (errors * trust).sum() / trust.sum().clamp(min=1),
        "places": binary_cross_entropy_with_logits(presence_logits, presence),
    }
