"""Groups for clips that came without any, so that no scene is both trained and tested on."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from kinesight.clips import Clip, Example
from kinesight.datasets.similarity import describe, similar_pairs
from kinesight.datasets.splits import DisjointSets

_SAME_SCENE = 0.85
# Merge weak matches too: a missed duplicate leaks into the test set.
_PERHAPS_SAME_SCENE = 0.5
_COPY_GREY_LEVELS = 8

# The largest share of a class that each kind of evidence may gather into one group.
_BY_COPY = 0.7
_BY_NAME = 0.5
_BY_WEAK_MATCH = 0.2
# A class with more than this share in one group, as under a fixed camera, is split even so.
_INSEPARABLE = 0.8


@dataclass(frozen=True)
class SceneGroups:
    """`summary` tells the user what was done. It is empty where there was nothing to group."""

    examples: list[Example]
    summary: str = ""


def group_by_scene(
    examples: Sequence[Example],
    thumbnail: Callable[[Clip], bytes],
    sides: Mapping[str, str] | None = None,
) -> SceneGroups:
    """Gives a group to each example that has none, unless the user chose it for testing.

    Copies, clips that look alike and clips named after one recording come into one group. Videos
    that had different `sides` before are joined by sure evidence only.
    """
    places = [i for i, e in enumerate(examples) if not e.group and e.split != "test"]
    places.sort(key=lambda i: (examples[i].clip.video_id, examples[i].clip.start or 0))
    if not places:
        return SceneGroups(list(examples))
    loose = [examples[i] for i in places]
    vectors, greys = map(np.stack, zip(*(describe(thumbnail(e.clip)) for e in loose), strict=True))
    groups, inseparable = _gather(loose, vectors, greys, sides or {})

    result = list(examples)
    taken = {example.group for example in examples}
    unused = (name for n in range(1, 2 * len(examples) + 1) if (name := f"scene-{n}") not in taken)
    names: dict[int, str] = defaultdict(lambda: next(unused))
    for row in np.argsort(places).tolist():
        result[places[row]] = replace(loose[row], group=names[groups.root(row)])
    summary = (
        f"{len(loose)} clips came without a group. They were grouped by their looks and file "
        f"names, and each group stays on one side of the split. Groups: {len(names)}."
    )
    if inseparable:
        which = "All clips" if len(inseparable) == len(groups.totals) else _name_some(inseparable)
        summary += f" {which} share a scene, so their figures may not hold in another."
    return SceneGroups(result, summary)


class _Groups(DisjointSets[int]):
    """Groups of rows that know how much of each class they hold, and on which side they were."""

    def __init__(self, examples: Sequence[Example], sides: Mapping[str, str]) -> None:
        super().__init__()
        self._sides = [{sides.get(example.clip.video_id)} - {None} for example in examples]
        self._has_ranges = any(example.clip.end for example in examples)
        self.totals = Counter(label for example in examples for label in example.labels)
        self.classes: dict[int, Counter[str]] = {
            row: Counter(example.labels) for row, example in enumerate(examples)
        }
        first_row: dict[str, int] = {}
        for row, example in enumerate(examples):
            self.merge([first_row.setdefault(example.clip.video_id, row), row], {})

    def merge(
        self, rows: Sequence[int], limits: Mapping[str, float], *, weak: bool = False
    ) -> bool:
        """Refuses if the group would grow beyond a class's limit, in clips, or if a `weak` match
        would take a video out of the test set."""
        roots = sorted({self.root(row) for row in rows}, key=lambda r: -len(self.classes[r]))
        if len(roots) == 1:
            return True
        sides = set().union(*(self._sides[root] for root in roots))
        # Relabelling a recording changes its pictures, so no match among recordings is sure.
        if len(sides) > 1 and (weak or self._has_ranges):
            return False
        largest, added = self.classes[roots[0]], Counter[str]()
        for root in roots[1:]:
            added.update(self.classes[root])
        for label, count in added.items():
            held = max(self.classes[root][label] for root in roots)
            if largest[label] + count > max(held, limits.get(label, np.inf)):
                return False
        largest.update(added)
        self._sides[roots[0]] = sides
        for root in roots[1:]:
            self.join(roots[0], root)
            del self.classes[root]
        return True

    def limits(self, share: float) -> dict[str, float]:
        return {label: share * total for label, total in self.totals.items()}

    def classes_in_one_group(self) -> list[str]:
        most = self.limits(_INSEPARABLE)
        held = (item for classes in self.classes.values() for item in classes.items())
        return sorted(label for label, count in held if count > max(1, most[label]))


def _gather(
    examples: Sequence[Example], vectors: np.ndarray, greys: np.ndarray, sides: Mapping[str, str]
) -> tuple[_Groups, list[str]]:
    """From the surest evidence to the weakest. Also gives the classes split within a scene."""
    pairs, similarity = similar_pairs(vectors)
    sure = pairs[similarity >= _SAME_SCENE].tolist()
    weak = pairs[(similarity < _SAME_SCENE) & (similarity >= _PERHAPS_SAME_SCENE)].tolist()
    copies = [p for p in sure if np.ptp(greys[p], axis=0).max() <= _COPY_GREY_LEVELS]
    similarly_named = _similarly_named(examples)

    def by_sure_evidence(kept_small: list[str]) -> _Groups:
        groups = _Groups(examples, sides)
        small = groups.limits(_BY_WEAK_MATCH)
        for sets_of_rows, limits in (
            (copies, groups.limits(_BY_COPY)),
            (similarly_named, groups.limits(_BY_NAME)),
        ):
            for rows in sets_of_rows:
                groups.merge(rows, limits)
        limits = {label: small[label] for label in kept_small}
        for rows in sure:
            # Under a fixed camera all clips look alike, so looks are no sure evidence there.
            is_weak = any(label in limits for row in rows for label in examples[row].labels)
            groups.merge(rows, limits, weak=is_weak)
        return groups

    groups = by_sure_evidence([])
    if inseparable := groups.classes_in_one_group():
        groups = by_sure_evidence(inseparable)
    _merge_weak_matches(groups, weak, vectors)
    return groups, inseparable


def _merge_weak_matches(groups: _Groups, pairs: list[list[int]], vectors: np.ndarray) -> None:
    """Groups must be alike on average, or a chain of weak links would swallow unlike scenes."""
    roots = [groups.root(row) for row in range(len(vectors))]
    sizes, sums = np.bincount(roots, minlength=len(roots)), np.zeros_like(vectors)
    np.add.at(sums, roots, vectors)
    limits = groups.limits(_BY_WEAK_MATCH)
    for least in np.linspace(_SAME_SCENE, _PERHAPS_SAME_SCENE, 4)[1:]:
        for pair in pairs:
            a, b = map(groups.root, pair)
            if (
                a != b
                and sums[a] @ sums[b] >= least * sizes[a] * sizes[b]
                and groups.merge(pair, limits, weak=True)
            ):
                sums[a] = sums[b] = sums[a] + sums[b]
                sizes[a] = sizes[b] = sizes[a] + sizes[b]


def _similarly_named(examples: Sequence[Example]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, example in enumerate(examples):
        for recording in _recording_names(example):
            rows[recording].append(row)
    return [same for same in rows.values() if len(same) > 1]


def _recording_names(example: Example) -> Iterator[str]:
    """Cutting tools add a counter to a recording's name, and people add the class."""
    path = PurePosixPath(example.name.casefold())
    uncounted = re.sub(r"[\W_]*\d+\W?$", "", path.stem)
    if uncounted != path.stem:
        yield f"{path.parent}/{uncounted}"
    for label in example.labels:
        if before := re.match(rf"(.+)[\W_]{re.escape(label.casefold())}(?![^\W_])", path.stem):
            yield before[1]


def _name_some(labels: list[str]) -> str:
    more = f" and {len(labels) - 3} more classes" if len(labels) > 3 else ""
    return "The clips of " + ", ".join(f'"{label}"' for label in labels[:3]) + more
