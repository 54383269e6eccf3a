"""Problems between clips: contradictions, leaks, and classes that cannot be validated."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from kinesight.datasets.labels.rows import CheckedClip, CheckedData, Problem, Severity

# One to test on, one to validate on and a few to learn from.
MIN_CLIPS_PER_CLASS = 5
_SPLIT_PRECEDENCE = {"test": 0, "val": 1, "train": 2, None: 3}


def cross_check(data: CheckedData) -> None:
    _unify_spelling(data)
    copies = _gather(data.clips, lambda clip: (clip.example.clip.video_id, clip.span))
    data.clips = [clip for same in copies.values() for clip in _settle_copies(data, same)]
    _report_crossings(data)
    _report_small_classes(data)


def _unify_spelling(data: CheckedData) -> None:
    counts = Counter(label for clip in data.clips for label in clip.example.labels)
    usual: dict[str, str] = {}
    for label, _ in counts.most_common():
        usual.setdefault(label.casefold(), label)
    unreported = set(counts) - set(usual.values())
    for i, clip in enumerate(data.clips):
        for label in sorted(unreported.intersection(clip.example.labels)):
            unreported.remove(label)
            message = f'"{label}" differs only in case from "{usual[label.casefold()]}"'
            _report(data, "warning", "label_case", clip, f"{message}, and is read as that.")
        data.clips[i] = clip.with_labels(usual[name.casefold()] for name in clip.example.labels)


def _settle_copies(data: CheckedData, copies: list[CheckedClip]) -> list[CheckedClip]:
    """Of clips with the same bytes and range one is kept, or none if their labels disagree."""
    labelled = [clip for clip in copies if clip.example.labels]
    if len({frozenset(clip.example.labels) for clip in labelled}) > 1:
        for clip in copies:
            other = next(c for c in labelled if set(c.example.labels) != set(clip.example.labels))
            message = f"{clip.path} is {_quoted(clip)}, and the same bytes are {_quoted(other)}"
            _report(data, "error", "conflicting_labels", clip, f"{message} at {other.origin}.")
        return []
    kept, *others = sorted(
        copies, key=lambda c: (not c.example.labels, _SPLIT_PRECEDENCE[c.example.split])
    )
    for clip in others:
        here, there = clip.example.split, kept.example.split
        message = f"{clip.path} has the same bytes as the clip at {kept.origin}"
        if here and there and here != there:
            message += f", which is in {there}, so it cannot also be in {here}."
            _report(data, "error", "duplicate_across_split", clip, message)
        else:
            _report(data, "warning", "duplicate", clip, f"{message}, and counts once.")
    group = next(filter(None, (clip.example.group for clip in (kept, *others))), None)
    return [replace(kept, example=replace(kept.example, group=group))]


def _report_crossings(data: CheckedData) -> None:
    placed = [clip for clip in data.clips if clip.example.split]
    by_group = _gather([c for c in placed if c.example.group], lambda c: c.example.group)
    by_video = _gather(placed, lambda c: c.example.clip.video_id)
    for kind, families in (("group", by_group), ("video", by_video)):
        for first, *rest in families.values():
            other = next((c for c in rest if c.example.split != first.example.split), None)
            if other:
                name = first.example.group if kind == "group" else first.path
                message = (
                    f'The {kind} "{name}" is in {other.example.split} here and in '
                    f"{first.example.split} at {first.origin}, which can flatter the result."
                )
                _report(data, "warning", f"{kind}_crosses_split", other, message)


def _report_small_classes(data: CheckedData) -> None:
    classes = defaultdict(list)
    for clip in data.clips:
        for label in clip.example.labels:
            classes[label].append(clip)
    has_training = any(clip.example.split in (None, "train") for clip in data.clips)
    for label, clips in classes.items():
        sources = {clip.example.group or clip.example.clip.video_id for clip in clips}
        if has_training and all(clip.example.split in ("val", "test") for clip in clips):
            fault = "has no training clips, so it cannot be learned"
        elif len(clips) < MIN_CLIPS_PER_CLASS:
            fault = f"has {len(clips)} of the {MIN_CLIPS_PER_CLASS} clips needed to validate it"
        elif len(sources) == 1 and len({clip.example.split for clip in clips}) == 1:
            fault = "lies in one video or group, so it cannot be validated"
        else:
            continue
        _report(data, "warning", "small_class", clips[0], f'The class "{label}" {fault}.')


def _gather(
    clips: list[CheckedClip], key: Callable[[CheckedClip], Hashable]
) -> dict[Hashable, list[CheckedClip]]:
    gathered = defaultdict(list)
    for clip in clips:
        gathered[key(clip)].append(clip)
    return gathered


def _quoted(clip: CheckedClip) -> str:
    return " and ".join(f'"{label}"' for label in clip.example.labels) or "unlabelled"


def _report(
    data: CheckedData, severity: Severity, code: str, clip: CheckedClip, message: str
) -> None:
    data.problems.append(Problem(severity, code, clip.origin, message))
