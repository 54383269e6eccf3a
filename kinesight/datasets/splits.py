"""Splits and folds in which a group, or the ranges of one video, never lie on two sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from kinesight.clips import Example, Split
from kinesight.errors import DataError

TEST_SHARE = 0.2
VAL_SHARE = 0.15
# No group is held out if less than this share of one of its classes would be left.
_LEAST_KEPT_SHARE = 0.2

ClassCounts = Counter[str]
Member = TypeVar("Member", bound=Hashable)


class Families(Generic[Member]):
    """Disjoint sets. Anything not yet joined is a family of its own."""

    def __init__(self) -> None:
        self._parent: dict[Member, Member] = {}

    def root(self, member: Member) -> Member:
        while (parent := self._parent.get(member, member)) != member:
            self._parent[member] = member = self._parent.get(parent, parent)
        return member

    def join(self, kept_root: Member, other: Member) -> None:
        self._parent[self.root(other)] = self.root(kept_root)


def assign_splits(examples: Sequence[Example], *, seed: int) -> list[Example]:
    """The same examples in the same order, each with a split.

    Test and validation clips are held out by group and class, only where there are none. A class
    that lies in one group stays in training, so the validation set may come out empty.
    """
    splits = [example.split for example in examples]
    units = _shuffled_units(examples, seed)
    for unit in units:
        given = {splits[i] for i in unit}
        side: Split = "test" if "test" in given else "val" if "val" in given else "train"
        for i in unit:
            splits[i] = splits[i] or side
    # Clips that the user marked for training are the last to be taken.
    units.sort(key=lambda unit: any(examples[i].split == "train" for i in unit))
    wanted: list[tuple[Split, float, int]] = [("test", TEST_SHARE, 1), ("val", VAL_SHARE, 2)]
    for side, share, least_kept in wanted:
        if any(e.labels and split == side for e, split in zip(examples, splits, strict=True)):
            continue
        pool = [[i for i in unit if splits[i] == "train"] for unit in units]
        counts = [_count_classes(examples, unit) for unit in pool]
        held = _hold_out(counts, share, least_kept)
        if side == "test" and not held:
            held = {_least_harmful(counts)}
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
    for unit in sorted(_shuffled_units(examples, seed), key=len, reverse=True):
        classes = _count_classes(examples, unit)
        crowding = sum((filled[c] * n / totals[c] for c, n in classes.items()), np.zeros(count))
        fold = int(np.lexsort((sizes, crowding))[0])
        sizes[fold] += len(unit)
        for label, number in classes.items():
            filled[label][fold] += number
        for i in unit:
            folds[i] = fold
    return folds


def leak_free_test(examples: Sequence[Example]) -> list[Example]:
    """The test examples that share neither a group nor a video with any other split."""
    seen = {tie for example in examples if example.split != "test" for tie in _ties(example)}
    return [e for e in examples if e.split == "test" and seen.isdisjoint(_ties(e))]


def _ties(example: Example) -> list[tuple[str, str]]:
    video = ("video", example.clip.video_id)
    return [video, ("group", example.group)] if example.group else [video]


def _shuffled_units(examples: Sequence[Example], seed: int) -> list[list[int]]:
    """The indices of examples that must stay together. The order of the rows plays no part."""
    families = Families[tuple[str, str]]()
    for example in examples:
        ties = _ties(example)
        families.join(ties[-1], ties[0])
    members = defaultdict(list)
    for i in sorted(range(len(examples)), key=lambda i: examples[i].clip.video_id):
        members[families.root(_ties(examples[i])[0])].append(i)
    units = list(members.values())
    return [units[i] for i in np.random.default_rng(seed).permutation(len(units))]


def _count_classes(examples: Sequence[Example], indices: Iterable[int]) -> ClassCounts:
    return Counter(label for i in indices for label in examples[i].labels)


def _totals(units: list[ClassCounts]) -> ClassCounts:
    return Counter(label for unit in units for label in unit.elements())


def _hold_out(units: list[ClassCounts], share: float, least_kept: int) -> set[int]:
    """The units that together come near `share` of every class."""
    totals = _totals(units)
    taken: ClassCounts = Counter()
    held: set[int] = set()

    def take_if_spare(number: int) -> None:
        kept = {c: totals[c] - taken[c] - n for c, n in units[number].items()}
        if all(n >= max(least_kept, _LEAST_KEPT_SHARE * totals[c]) for c, n in kept.items()):
            taken.update(units[number])
            held.add(number)

    for number, unit in enumerate(units):
        # How much the squared distance from each class's share would grow.
        if sum(n * ((2 * taken[c] + n) / totals[c] - 2 * share) for c, n in unit.items()) < 0:
            take_if_spare(number)
    for number in sorted(range(len(units)), key=lambda number: units[number].total()):
        if any(not taken[label] for label in units[number]):
            take_if_spare(number)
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
