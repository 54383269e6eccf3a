"""Problems between clips: contradictions, leaks, and classes that cannot be validated."""

from collections import Counter, defaultdict
from dataclasses import replace

from kinesight.clips import Example
from kinesight.datasets.dataset import Dataset, grouped_by

# One to test on, one to validate on and a few to learn from.
MIN_CLIPS_PER_CLASS = 5
_SPLIT_PRECEDENCE = {"test": 0, "val": 1, "train": 2, None: 3}


def cross_check(data: Dataset) -> None:
    _unify_spelling(data)
    copies = grouped_by(data.examples, lambda e: (e.clip.video_id, data.span(e), e.clip.subject))
    data.examples = [example for same in copies for example in _settle_copies(data, same)]
    _report_crossings(data)
    _report_small_classes(data)


def _unify_spelling(data: Dataset) -> None:
    counts = Counter(label for example in data.examples for label in example.labels)
    usual: dict[str, str] = {}
    for label, _ in counts.most_common():
        usual.setdefault(label.casefold(), label)
    unreported = set(counts) - set(usual.values())
    for i, example in enumerate(data.examples):
        for label in sorted(unreported.intersection(example.labels)):
            unreported.remove(label)
            message = f'"{label}" differs only in case from "{usual[label.casefold()]}"'
            data.report("warning", "label_case", example, f"{message}, and is read as that.")
        data.examples[i] = example.with_labels(usual[name.casefold()] for name in example.labels)


def _settle_copies(data: Dataset, copies: list[Example]) -> list[Example]:
    """Of clips with the same bytes, range and subject one is kept, or none if they disagree."""
    labelled = [copy for copy in copies if copy.labels]
    if len({frozenset(copy.labels) for copy in labelled}) > 1:
        for copy in copies:
            other = next(each for each in labelled if set(each.labels) != set(copy.labels))
            message = f"{copy.name} is {_quoted(copy)}, and the same bytes are {_quoted(other)}"
            data.report("error", "conflicting_labels", copy, f"{message} at {other.origin}.")
        return []
    kept, *others = sorted(copies, key=lambda e: (not e.labels, _SPLIT_PRECEDENCE[e.split]))
    for copy in others:
        message = f"{copy.name} has the same bytes as the clip at {kept.origin}"
        if copy.split and kept.split and copy.split != kept.split:
            message += f", which is in {kept.split}, so it cannot also be in {copy.split}."
            data.report("error", "duplicate_across_split", copy, message)
        else:
            data.report("warning", "duplicate", copy, f"{message}, and counts once.")
    return [replace(kept, group=next((e.group for e in (kept, *others) if e.group), None))]


def _report_crossings(data: Dataset) -> None:
    placed = [example for example in data.examples if example.split]
    by_group = grouped_by([e for e in placed if e.group], lambda e: e.group)
    by_video = grouped_by(placed, lambda e: e.clip.video_id)
    for kind, related in (("group", by_group), ("video", by_video)):
        for first, *rest in related:
            if other := next((e for e in rest if e.split != first.split), None):
                message = (
                    f'The {kind} "{first.group if kind == "group" else first.name}" is in '
                    f"{other.split} here and in {first.split} at {first.origin}, which can "
                    "flatter the result."
                )
                data.report("warning", f"{kind}_crosses_split", other, message)


def _report_small_classes(data: Dataset) -> None:
    classes = defaultdict(list)
    for example in data.examples:
        for label in example.labels:
            classes[label].append(example)
    has_training = any(example.split in (None, "train") for example in data.examples)
    for label, clips in classes.items():
        sources = {clip.group or clip.clip.video_id for clip in clips}
        if label.casefold() == (data.background or "").casefold():
            continue  # The gaps between ranges will add to it.
        if has_training and all(clip.split in ("val", "test") for clip in clips):
            fault = "has no training clips, so it cannot be learned"
        elif len(clips) < MIN_CLIPS_PER_CLASS:
            fault = f"has {len(clips)} of the {MIN_CLIPS_PER_CLASS} clips needed to validate it"
        elif len(sources) == 1 and len({clip.split for clip in clips}) == 1:
            fault = "lies in one video or group, so it cannot be validated"
        else:
            continue
        data.report("warning", "small_class", clips[0], f'The class "{label}" {fault}.')


def _quoted(example: Example) -> str:
    return " and ".join(f'"{label}"' for label in example.labels) or "unlabelled"
