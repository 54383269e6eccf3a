"""Class folders: `label/clip.mp4`, or the same under train/, val/ and test/."""

from pathlib import Path

from kinesight.datasets.labels.locate import is_clip, walk
from kinesight.datasets.labels.rows import LabelSet, Row
from kinesight.datasets.labels.text import SPLIT_WORDS, tidy

_COMPANIONS = (
    *(".aae", ".bmp", ".csv", ".db", ".docx", ".html", ".ini", ".jpeg", ".jpg", ".json", ".log"),
    *(".lrv", ".md", ".npy", ".npz", ".pdf", ".png", ".py", ".srt", ".thm", ".tsv", ".txt"),
    *(".vtt", ".xlsx", ".xml", ".xmp", ".yaml", ".yml", "license", "readme"),
)


def read_folders(root: Path) -> LabelSet:
    found = LabelSet()
    clips = {}
    for path in walk(root):
        if is_clip(path):
            clips[path] = path.relative_to(root).parts[:-1]
        elif not path.name.lower().endswith(_COMPANIONS):
            found.warn("not_a_video", str(path), "The file is skipped: its ending is no video's.")
    has_splits = _has_split_folders(list(clips.values()))
    for path, folders in clips.items():
        split = SPLIT_WORDS.get(folders[0].casefold()) if has_splits and folders else None
        below = folders[1:] if split else folders
        found.rows.append(Row(path, tuple(map(tidy, below[:1])), split, origin=str(path)))
    return found


def _has_split_folders(folders_of_clips: list[tuple[str, ...]]) -> bool:
    """A class may be called "train" or "test", but it then holds clips, not further classes."""
    return any(len(names) > 1 and names[0].casefold() in SPLIT_WORDS for names in folders_of_clips)
