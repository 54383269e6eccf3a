"""Follows points from frame to frame, and describes the tracks that survive.

A frame is described 15 steps late, when every track through it has been judged. So histograms are
computed once, only where they are needed, and memory holds pictures rather than histograms.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from kinesight_worker.trajectories import row, tracks
from kinesight_worker.trajectories.histograms import Histograms
from kinesight_worker.trajectories.motion import Motion
from kinesight_worker.trajectories.row import TRACK_STEPS
from kinesight_worker.trajectories.scales import Scales

SEED_EVERY_STEPS = 3


@dataclass
class _Frame:
    steps: range
    greys: np.ndarray
    flows: np.ndarray
    flow_scale: float


@dataclass
class _Cohort:
    """Live tracks that were seeded together, in the layout of `tracks`."""

    first_step: int
    points: np.ndarray
    shifts: np.ndarray
    levels: np.ndarray


@dataclass
class _Batch:
    """A cohort's survivors. The sample is those with the lowest `tickets`."""

    first_step: int
    points: np.ndarray
    levels: np.ndarray
    rows: np.ndarray
    tickets: np.ndarray
    described_steps: int = 0

    def keep(self, chosen: np.ndarray) -> None:
        if not chosen.all():
            self.points, self.levels = self.points.compress(chosen, axis=1), self.levels[chosen]
            self.rows, self.tickets = self.rows[chosen], self.tickets[chosen]


class Tracker:
    """Dense trajectories of one run of frames.

    With `sample_limit`, every survivor has the same chance to be kept, whenever it ends, and
    memory does not grow with the video. `count` is the number of survivors, kept or not.
    """

    def __init__(
        self, size_wh: tuple[int, int], *, sample_limit: int | None = None, seed: int = 0
    ) -> None:
        self.count = 0
        self._size = np.array(size_wh, np.float32)
        self._scales = Scales(size_wh)
        self._histograms = Histograms(self._scales)
        self._sample_limit = sample_limit
        self._random = np.random.default_rng(seed)
        self._highest_ticket = 1.0
        self._step = self._next_seeding = 0
        self._frames: deque[_Frame] = deque()
        self._cohorts: deque[_Cohort] = deque()
        self._batches: list[_Batch] = []

    def advance(
        self, previous_grey: np.ndarray, motion: Motion, *, steps: int = 1, flow_scale: float = 1.0
    ) -> None:
        """Moves on by one frame, which counts as `steps` steps of a track.

        Points follow the whole flow. `flow_scale` turns it into the motion of one step, for the
        descriptors: 0.5 where a frame is two steps long.
        """
        scales = self._scales
        if not len(scales.factors):
            return
        greys, flows = scales.stack_grey(previous_grey), scales.stack_flow(motion.compensated)
        frame = _Frame(range(self._step, self._step + steps), greys, flows, float(flow_scale))
        self._frames.append(frame)
        if self._step >= self._next_seeding:
            self._seed(greys)
        for cohort in self._cohorts:
            tracks.move(
                cohort.points,
                cohort.shifts,
                cohort.levels,
                self._step - cohort.first_step,
                steps,
                flows,
                frame.flow_scale,
                motion.camera,
                scales.table,
                scales.factors,
            )
        self._step += steps
        while self._cohorts and self._cohorts[0].first_step + TRACK_STEPS <= self._step:
            self._finish(self._cohorts.popleft())
        needed_from = self._cohorts[0].first_step if self._cohorts else self._step
        while self._frames and self._frames[0].steps.start < needed_from:
            self._describe(self._frames.popleft())

    def rows(self) -> np.ndarray:
        """(N, 436) float32, in order of ending. Column 0 counts steps from the first frame."""
        for frame in self._frames:
            self._describe(frame)
        return self._joined(self._batches)

    def take_finished(self) -> np.ndarray:
        """Hands over, and forgets, the rows that are complete. Not for use with a sample limit.

        Their time fractions hold for the frames so far: see `set_time_fractions`.
        """
        finished = sum(batch.described_steps == TRACK_STEPS for batch in self._batches)
        rows = self._joined(self._batches[:finished])
        del self._batches[:finished]
        return rows

    def set_time_fractions(self, rows: np.ndarray) -> None:
        middles = rows[:, row.LAST_FRAME] - TRACK_STEPS / 2
        rows[:, row.FRACTION_TIME] = np.minimum(middles / (self._step + 1), row.LARGEST_FRACTION)

    def paths(self) -> np.ndarray:
        """(N, 16, 2) float32: the x and y of each row's points, as fractions of the frame."""
        nothing = np.empty((0, TRACK_STEPS + 1, 2), np.float32)
        points = (batch.points.transpose(1, 0, 2) for batch in self._batches)
        return np.concatenate([nothing, *points]) / self._size

    def _joined(self, batches: list[_Batch]) -> np.ndarray:
        nothing = np.empty((0, row.ROW_LENGTH), np.float32)
        rows = np.concatenate([nothing, *(batch.rows for batch in batches)])
        self.set_time_fractions(rows)
        return rows

    def _seed(self, greys: np.ndarray) -> None:
        table, factors = self._scales.table, self._scales.factors
        columns, lines = table[0, :2] // tracks.SEED_CELL + 2
        taken = np.zeros((len(table), lines, columns), np.bool_)
        for cohort in self._cohorts:
            now = cohort.points[self._step - cohort.first_step]
            tracks.mark_taken(taken, now, cohort.levels, factors)
        starts, levels = tracks.seed(greys, taken, table, factors)
        points = np.empty((TRACK_STEPS + 1, len(levels), 2), np.float32)
        points[0] = starts
        self._cohorts.append(_Cohort(self._step, points, np.empty_like(points[1:]), levels))
        self._next_seeding = self._step + SEED_EVERY_STEPS

    def _finish(self, cohort: _Cohort) -> None:
        chosen = tracks.survivors(cohort.points, cohort.shifts, cohort.levels)
        self.count += len(chosen)
        tickets = self._random.random(len(chosen))
        if self._sample_limit is not None:
            self._make_room(tickets, self._sample_limit)
            lucky = tickets < self._highest_ticket
            chosen, tickets = chosen[lucky], tickets[lucky]
        if len(chosen):
            levels = cohort.levels[chosen]
            rows = tracks.start_rows(cohort.points, cohort.shifts, chosen)
            rows[:, row.LAST_FRAME] = cohort.first_step + TRACK_STEPS
            rows[:, row.SCALE] = self._scales.factors[levels]
            place = rows[:, [row.MEAN_X, row.MEAN_Y]] / self._size
            rows[:, [row.FRACTION_X, row.FRACTION_Y]] = place.clip(0, row.LARGEST_FRACTION)
            points = cohort.points.take(chosen, axis=1)
            self._batches.append(_Batch(cohort.first_step, points, levels, rows, tickets))

    def _make_room(self, new_tickets: np.ndarray, limit: int) -> None:
        tickets = np.concatenate([new_tickets, *(batch.tickets for batch in self._batches)])
        if len(tickets) > limit:
            self._highest_ticket = min(self._highest_ticket, np.partition(tickets, limit)[limit])
            for batch in self._batches:
                batch.keep(batch.tickets < self._highest_ticket)
            self._batches = [batch for batch in self._batches if len(batch.rows)]

    def _describe(self, frame: _Frame) -> None:
        waiting = []
        for batch in reversed(self._batches):
            age = frame.steps.start - batch.first_step
            if age >= TRACK_STEPS:
                break
            if age == batch.described_steps:
                patches = self._histograms.want(batch.points[age], batch.levels)
                batch.described_steps = min(age + len(frame.steps), TRACK_STEPS)
                waiting.append((batch.rows, patches, range(age, batch.described_steps)))
        if waiting:
            self._histograms.compute(frame.greys, frame.flows, frame.flow_scale)
        for rows, patches, steps in waiting:
            self._histograms.add_to(rows, patches, steps)
