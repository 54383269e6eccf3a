"""Which files are clips, and where the clip that a label file names lies."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np

from kinesight.errors import DataError, NotFoundError
from kinesight.settings import Settings
from kinesight.video import AtRate, is_frame_folder, open_video
from kinesight.video.containers import holds_video
from kinesight.video.frame_times import frame_times
from kinesight.video.stacks import is_stack

_TIMED = (
    "3g2|3gp|asf|avi|dav|divx|dv|f4v|flv|gif|ivf|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|mts|mxf|nut|ogv|qt"
    "|seq|ts|vob|webm|wmv|y4m"
)
_BARE = "h?26[456]|avc|hevc|vvc|m2v|mjpe?g"
_VIDEO = re.compile(rf"\.({_TIMED}|{_BARE})$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(bmp|heic|jpe?g|png|p[pg]m|tiff?|webp)$", re.IGNORECASE)
_COMPANIONS = (
    *(".aae", ".csv", ".db", ".docx", ".html", ".ini", ".json", ".log", ".lrv", ".md", ".npy"),
    *(".npz", ".pdf", ".py", ".srt", ".thm", ".tsv", ".txt", ".vtt", ".xlsx", ".xml", ".xmp"),
    *(".yaml", ".yml", ".eaf", ".pfsx", "license", "readme"),
)
_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Icon\r"}


def is_video_name(name: str) -> bool:
    return bool(_VIDEO.search(name))


def has_timestamps(name: str) -> bool:
    """Whether the ending is that of a container, which states when each frame is shown."""
    return bool(re.search(rf"\.({_TIMED})$", name, re.IGNORECASE))


def is_picture_name(name: str) -> bool:
    return bool(_PICTURE.search(name))


def is_companion(name: str) -> bool:
    """Whether this is a picture, note or table, such as often lie beside videos."""
    return is_picture_name(name) or name.lower().endswith(_COMPANIONS)


def visible_entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error.strerror}.") from None
    return [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_NAMES]


def walk(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every visible file below a folder. A folder of numbered frames counts as one file."""
    real = folder.resolve()
    if real in _above:
        return
    entries = visible_entries(folder)
    # One of each ending is enough to look at: every frame may have a file of data beside it.
    others = {e.suffix: e for e in entries if e.is_dir() or not is_companion(e.name)}.values()
    if not any(map(is_clip, others)) and is_frame_folder(folder):
        yield from (folder, *others)
        return
    for entry in entries:
        yield from walk(entry, (*_above, real)) if entry.is_dir() else [entry]


def is_clip(path: Path) -> bool:
    """For the paths that `walk` yields. Where the ending does not tell, the content does."""
    if is_video_name(path.name) or path.is_dir():
        return True
    return is_stack(path) if is_companion(path.name) else holds_video(path)


class VideoFinder:
    def __init__(self, folder: Path, videos: Path | None) -> None:
        self._root = videos or folder
        self._told_where = videos is not None
        # A video is named on many lines, and each look-up asks the disk.
        self._as_written = cache(self._look_up)
        self._linked_as: dict[Path, dict[str, str]] = defaultdict(dict)

    def exact(self, written: str) -> Path:
        """A path from the user's own list, which is searched for only under `--videos`."""
        if self._told_where:
            return self.search(written)
        return self._as_written(written) or self._root / _forward(written)

    def search(self, *names: str) -> Path:
        """The first of these that is below the root, in any sub-folder and any container.

        Data sets are often unpacked elsewhere or re-encoded. If none is found, the first name.
        """
        for name in names:
            if found := self._as_written(name) or self._by_stem(name):
                return found
        return self._root / _forward(names[0])

    def linked(self, label_file: Path, *written: str) -> Path:
        """A video that a labelling program links to, perhaps by its path on another computer."""
        names = [PurePosixPath(_forward(each)) for each in written]
        nearby = [label_file.parent / name for name in names]
        nearby += [label_file.parent / name.name for name in names]
        found = None if self._told_where else next(filter(os.path.exists, nearby), None)
        found = found or self.search(*written)
        if folder := names[-1].parent.name:
            self._linked_as[found].setdefault(folder, written[-1])
        return found

    def names_of(self, label_file: Path) -> list[str]:
        """What a video may be called whose label file does not say."""
        return [label_file.stem, label_file.absolute().parent.name]

    def measure(self, path: Path, frame_rate: float | None = None) -> tuple[int, int, float]:
        """A video's width, height and seconds, for labels in pixels."""
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name too long.
            raise NotFoundError(f"{path} does not exist.")
        with open_video(AtRate(path, frame_rate) if frame_rate else path) as video:
            return video.width, video.height, video.seconds

    def times(self, path: Path) -> np.ndarray:
        """As `frame_times`, for labels that count frames."""
        return frame_times(path, str(path), Settings())

    def namesakes(self) -> dict[Path, list[str]]:
        """Videos that stand for links into different folders, which may be different videos."""
        return {
            path: [*links.values()] for path, links in self._linked_as.items() if len(links) > 1
        }

    def _look_up(self, written: str) -> Path | None:
        forward = _forward(written)
        spellings = [unicodedata.normalize(form, forward) for form in ("NFC", "NFD")]
        paths = (self._root / spelling for spelling in (written, forward, *spellings))
        # Unlike Path.exists, this survives a name that is too long.
        return next(filter(os.path.exists, paths), None)

    def _by_stem(self, written: str) -> Path | None:
        wanted = PurePosixPath(_forward(written))
        matches = self._index.get(_stem(wanted.name), [])
        if wanted.parent.name and len(matches) > 1:
            matches = [path for path in matches if path.parent.name == wanted.parent.name]
        if len(matches) > 1:
            matches = [path for path in matches if path.name == wanted.name] or matches
        if len(matches) > 1:
            raise ValueError(f"{written} could be {matches[0]} or {matches[1]}: give its folder.")
        return matches[0] if matches else None

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in filter(is_clip, walk(self._root)):
            index[_stem(path.name)].append(path)
        return index


def _forward(written: str) -> str:
    if url := re.match(r"(?i)file:(//localhost|//(?=/))?", written):
        written = unquote(written[url.end() :])
    return written.replace("\\", "/")


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", _VIDEO.sub("", re.sub(r"(?i)\.tiff?$", "", name)))
