"""The text of a label file, and the values in it as people type them."""

import json
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

import chardet

from kinesight.clips import Split
from kinesight.errors import DataError

MAX_FILE_BYTES = 1 << 30
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# How R, pandas and databases write an empty cell, and how BORIS writes an empty subject.
NOT_AVAILABLE = ("na", "nan", "null", "no focal subject")
# What Excel and Notepad write. Windows-1250 is left out: a short Western file often passes for it.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le cp1252 cp1251 cp932 cp949 gb18030"
_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_INVISIBLE = re.compile(r"[\0\u200b]|\x1b\[[\d;]*m")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")


def read_bytes(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{file} is over 1 GB, the limit for a label file.")
        return file.read_bytes()
    except OSError as error:
        raise DataError(f"{file} cannot be read: {error.strerror}.") from None


def read_text(file: Path) -> str:
    raw = read_bytes(file)
    try:
        found = chardet.detect(raw, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS.split())
        return raw.decode(found["encoding"] or "binary")
    except (LookupError, UnicodeError):
        raise DataError(f"{file} is not a text file: save the labels as CSV UTF-8.") from None


def read_xml(file: Path) -> Element:
    from defusedxml import DTDForbidden
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        return fromstring(read_bytes(file), forbid_dtd=True)
    except DTDForbidden:  # Its entities could expand without end.
        raise DataError(f"{file} declares a DTD, which a label file never does.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise DataError(f"{file} is not valid XML: {error}.") from None


def tidy(name: str) -> str:
    """One spelling for names that look alike: macOS stores é as two characters."""
    name = name.encode(errors="backslashreplace").decode()  # A folder's name can be any bytes.
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", name)).split())


def listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in dict.fromkeys(names))


def parse_split(text: str) -> Split | None:
    word = unicodedata.normalize("NFKC", text).casefold()
    if word and word not in SPLIT_WORDS:
        raise ValueError(f'The split "{text}" is not train, val or test.')
    return SPLIT_WORDS.get(word)


def decimal_mark(times: Iterable[str]) -> str | None:
    """The mark that a file's own times prove, which settles whether 1,234 is over a thousand."""
    telling = (time for time in times if not _EITHER_MARK.fullmatch(time))
    marks = {found[1] for time in telling if (found := re.search(r"([.,])\d+\D*$", time))}
    return marks.pop() if len(marks) == 1 else None


def json_seconds(value: object) -> float:
    """A time from a JSON file, where some programs write numbers as strings."""
    if isinstance(value, str) and (seconds := parse_seconds(value.strip())) is not None:
        return seconds
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e12:
        raise ValueError(f"{json.dumps(value)[:40]} is not a time.")
    return float(value)


def parse_seconds(text: str, mark: str | None = None) -> float | None:
    """Reads 62.5, 62,5, 62.5 s, 1:02.5 and 0:01:02,5. An empty cell gives None."""
    if not text:
        return None
    text = unicodedata.normalize("NFKC", text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return round(int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".")), 6)
    number = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})|^\+|\s*(s|secs?|seconds?)$", "", text.lower())
    if _EITHER_MARK.fullmatch(number) and (mark or ".") not in number:
        if mark is None:
            raise ValueError(
                f'The time "{text}" can be read in two ways: '
                f"write {number.replace(',', '.')} or {number.replace(',', '')}."
            )
        number = re.sub("[.,]", "", number)
    number = re.sub(r"[.,](?=\d{3}[.,])", "", number).replace(",", ".")
    if not re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+)(e[-+]?0?\d)?", number):
        raise ValueError(f'"{text}" is not a time: write seconds from 0, as in 62.5 or 1:02.5.')
    return float(number)
