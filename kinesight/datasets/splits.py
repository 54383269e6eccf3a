"""Splits and folds in which a group, or the ranges of one video, never lie on two sides."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from kinesight.clips import Example, Split
from kinesight.errors import DataError

TEST_SHARE = 0.2
VAL_SHARE = 0.15
# The most and the least of one class that is held out, as multiples of those shares.
_MOST_HELD_OUT, _LEAST_HELD_OUT = 2.5, 0.25
# No group is held out if less than this share of one of its classes would be left.
_LEAST_KEPT_SHARE = 0.2

ClassCounts = Counter[str]
Member = TypeVar("Member", bound=Hashable)


class DisjointSets(Generic[Member]):
    """Anything that has not been joined is a set of its own."""

    def __init__(self) -> None:
        self._parent: dict[Member, Member] = {}

    def root(self, member: Member) -> Member:
        while (parent := self._parent.get(member, member)) != member:
            self._parent[member] = member = self._parent.get(parent, parent)
        return member

    def join(self, kept_root: Member, other: Member) -> None:
        self._parent[self.root(other)] = self.root(kept_root)


def stable_random(*key: object) -> float:
    """A number from 0 to 1 that depends on the key alone."""
    return int.from_bytes(hashlib.sha256(ascii(key).encode()).digest()[:6]) / 2**48


def assign_splits(
    examples: Sequence[Example],
    *,
    seed: int,
    validation: bool = False,
    sides: Mapping[str, str] | None = None,
    found_groups: Iterable[str | None] = (),
) -> list[Example]:
    """The same examples in the same order, each with a split.

    Where none is marked test, each group is tested or not by a hash of its name, so further data
    moves no group. `found_groups` have made-up names, and are hashed by their first video.
    `sides` are those that videos had before, and go ahead of the hash. With `validation`, clips
    are held out for that too, unless some are marked or every class is too small.
    """
    splits, made_up, sides = [e.split for e in examples], {None, *found_groups}, sides or {}
    units = _units(examples)
    for unit in units:
        given = {splits[i] for i in unit}
        side: Split = "test" if "test" in given else "val" if "val" in given else "train"
        for i in unit:
            splits[i] = splits[i] or side

    def is_marked(unit: list[int]) -> bool:
        return any(examples[i].split == "train" for i in unit)

    def draw(unit: list[int], side: Split) -> float:
        """A random number from 0 to 1. It is under 0 for a unit that was tested before, over 1
        for one of which any part was trained on, and over 2 for one that is marked train."""
        first = min((examples[i] for i in unit), key=lambda e: (e.name, e.clip.video_id))
        names = {examples[i].group for i in unit} - made_up
        chance = stable_random(seed, side, min(map(str, names), default=first.clip.video_id))
        before = {sides.get(examples[i].clip.video_id) for i in unit} - {None}
        if is_marked(unit) and has_unmarked:
            return chance + 2
        if side == "test" and before:
            return chance - 1 if before == {"test"} else chance + 1
        return chance

    wanted: list[tuple[Split, float, int]] = [("test", TEST_SHARE, 1), ("val", VAL_SHARE, 2)]
    for side, share, least_kept in wanted[: 1 + validation]:
        if any(e.labels and split == side for e, split in zip(examples, splits, strict=True)):
            continue
        pool = [free for unit in units if (free := [i for i in unit if splits[i] == "train"])]
        counts = [_count_classes(examples, unit) for unit in pool]
        has_unmarked = any(c and not is_marked(unit) for unit, c in zip(pool, counts, strict=True))
        held = _hold_out(counts, [draw(unit, side) for unit in pool], share, least_kept)
        if side == "test" and not any(counts[number] for number in held):
            held.add(_least_harmful(counts))
        for i in (i for number in held for i in pool[number]):
            splits[i] = side
    return [replace(e, split=split) for e, split in zip(examples, splits, strict=True)]


def grouped_folds(examples: Sequence[Example], count: int, *, seed: int) -> list[int]:
    """A fold from 0 to `count` - 1 for each example, with every class spread as evenly as its
    groups allow. With fewer groups than folds, the last folds are empty."""
    totals = _count_classes(examples, range(len(examples)))
    filled = {label: np.zeros(count) for label in totals}
    sizes = np.zeros(count)
    folds = [0] * len(examples)
    units = _units(examples)
    shuffled = [units[i] for i in np.random.default_rng(seed).permutation(len(units))]
    for unit in sorted(shuffled, key=len, reverse=True):
        classes = _count_classes(examples, unit)
        crowding = sum((filled[c] * n / totals[c] for c, n in classes.items()), np.zeros(count))
        fold = int(np.lexsort((sizes, crowding))[0])
        sizes[fold] += len(unit)
        for label, number in classes.items():
            filled[label][fold] += number
        for i in unit:
            folds[i] = fold
    return folds


def unrelated_to(trained: Iterable[Example], examples: Iterable[Example]) -> list[Example]:
    """The examples that share neither a group nor a video with any that was trained on."""
    seen = {tie for example in trained for tie in _ties(example)}
    return [example for example in examples if seen.isdisjoint(_ties(example))]


def _ties(example: Example) -> list[tuple[str, str]]:
    video = ("video", example.clip.video_id)
    return [video, ("group", example.group)] if example.group else [video]


def _units(examples: Sequence[Example]) -> list[list[int]]:
    """The indices of examples that must stay together. The order of the rows plays no part."""
    related = DisjointSets[tuple[str, str]]()
    for example in examples:
        ties = _ties(example)
        related.join(ties[-1], ties[0])
    members = defaultdict(list)
    for i in sorted(range(len(examples)), key=lambda i: examples[i].clip.video_id):
        members[related.root(_ties(examples[i])[0])].append(i)
    return list(members.values())


def _count_classes(examples: Sequence[Example], indices: Iterable[int]) -> ClassCounts:
    return Counter(label for i in indices for label in examples[i].labels)


def _totals(units: list[ClassCounts]) -> ClassCounts:
    return Counter(label for unit in units for label in unit.elements())


def _hold_out(
    units: list[ClassCounts], draws: list[float], share: float, least_kept: int
) -> set[int]:
    """The units that drew under `share`, corrected where a class would get too many or too few."""
    totals = _totals(units)
    taken: ClassCounts = Counter()
    held: set[int] = set()
    for number in sorted(range(len(units)), key=draws.__getitem__):
        unit, drawn = units[number], draws[number]
        after = {label: (taken[label] + n) / totals[label] for label, n in unit.items()}
        left = {label: totals[label] - taken[label] - n for label, n in unit.items()}
        is_spare = all(n >= max(least_kept, _LEAST_KEPT_SHARE * totals[c]) for c, n in left.items())
        is_needed = any(taken[c] < _LEAST_HELD_OUT * share * totals[c] for c in unit)
        is_excess = any(each > _MOST_HELD_OUT * share for each in after.values())
        is_drawn = bool(unit) and drawn < share and not is_excess
        # What was trained on is taken only for a class that would have no test clip at all.
        is_needed = is_needed if drawn < 1 else any(not taken[label] for label in unit)
        if is_spare and (drawn < 0 or is_needed or is_drawn):
            taken.update(unit)
            held.add(number)
    return held


def _least_harmful(units: list[ClassCounts]) -> int:
    """Where every group has a rare class of its own, one of them has to go untrained."""
    totals = _totals(units)
    untrained = {
        number: sum(n for c, n in unit.items() if totals[c] - n < _LEAST_KEPT_SHARE * totals[c])
        / unit.total()
        for number, unit in enumerate(units)
        if 0 < unit.total() <= totals.total() / 2
    }
    if not untrained or min(untrained.values()) >= 0.5:
        raise DataError(
            "No clips can be held out for testing, because each class lies in one video or "
            'group: add other recordings, or choose the test clips in a "split" column.'
        )
    return min(untrained, key=untrained.__getitem__)
