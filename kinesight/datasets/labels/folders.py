"""Class folders: `label/clip.mp4`, or the same under train/, val/ and test/."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from kinesight.datasets.labels.locate import is_clip, is_companion, is_picture_name
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.labels.text import SPLIT_WORDS, tidy
from kinesight.datasets.labels.workbook import WORKBOOK_ENDINGS
from kinesight.video import is_frame_folder

_LABEL_ENDINGS = (".csv", ".tsv", ".json", ".xml", ".txt")
# Videos' names cannot be looked for in these.
_SUSPECT_ENDINGS = (".eaf", ".boris", *WORKBOOK_ENDINGS)


def read_folders(root: Path, paths: list[Path]) -> LabelSet:
    """`paths` are those that `walk` finds below the root."""
    found = LabelSet()
    clips, others = {}, []
    for path in paths:
        if is_clip(path):
            clips[path] = path.relative_to(root).parts[:-1]
        else:
            others.append(path)
    _report_skipped(found, root, list(clips), others)
    has_splits = _has_split_folders(list(clips.values()))
    for path, folders in clips.items():
        split = SPLIT_WORDS.get(folders[0].casefold()) if has_splits and folders else None
        below = folders[1:] if split else folders
        found.rows.append(Row(path, tuple(map(tidy, below[:1])), split, origin=str(path)))
    return found


def _report_skipped(found: LabelSet, root: Path, clips: list[Path], others: list[Path]) -> None:
    """Warns of each file that may have been meant as a clip, or as labels."""
    names, stems = (
        {clip.name for clip in clips},
        {clip.with_name(clip.stem) for clip in clips if clip.name},
    )
    pictures: Counter[Path] = Counter()
    for path in others:
        is_beside_its_clip = path.with_suffix("") in stems or path.stem in names
        if is_picture_name(path.name):
            pictures[path.parent] += not is_beside_its_clip
        elif _may_hold_labels(path, names, is_beside_its_clip):
            message = (
                "Files like this may hold labels, and are not read: name one as the data set, "
                "or move them to a folder of their own and name that."
            )
            found.warn_once("unread_file", str(path), message)
        elif not is_companion(path.name):
            found.warn("not_a_video", str(path), "The file is skipped: it is in no video format.")
    used = {folder for clip in clips for folder in clip.parents}
    for folder, count in pictures.items():
        if count and folder != root and folder not in used:
            message = "The folder is skipped: it holds no video, and no numbered frames."
            found.warn("not_a_video", str(folder), message)
        elif count > 1 and is_frame_folder(folder):
            message = f"{count} pictures are skipped: frames need a folder with nothing else in it."
            found.warn("not_a_video", str(folder), message)


def _may_hold_labels(path: Path, clip_names: set[str], is_beside_its_clip: bool) -> bool:
    if path.suffix.lower() in _LABEL_ENDINGS and path.is_file():
        with suppress(OSError), path.open(errors="replace") as file:
            words = re.split(r'[,;\t\n"/\\<>]| (?=\d)', file.read(2**16))
            return is_beside_its_clip or not clip_names.isdisjoint(words)
    return path.suffix.lower() in _SUSPECT_ENDINGS


def _has_split_folders(folders_of_clips: list[tuple[str, ...]]) -> bool:
    """A class may be called "train" or "test", but it then holds clips, not further classes."""
    return any(len(names) > 1 and names[0].casefold() in SPLIT_WORDS for names in folders_of_clips)
