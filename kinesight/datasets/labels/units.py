"""The unit that a header gives its times, as in `start_ms` or `end (mm.ss)`."""

import re
from dataclasses import dataclass

from kinesight.datasets.labels.text import parse_seconds

_SPELLINGS = {
    "h": "h hh hr hrs hour hours stunden heures horas",
    "min": "m mm min mins minute minutes minuten minutos minuti",
    "s": "s ss sec secs second seconds sekunden secondes segundos",
    "ms": "ms msec msecs milli millis millisecond milliseconds sss fff",
    "frame": "frame frames image",
}
_UNIT_OF = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_SECONDS_IN = {"h": 3600, "min": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True)
class Unit:
    """`parts` is ("min", "s") for mm:ss, which is `dotted` if written mm.ss. () means seconds."""

    parts: tuple[str, ...] = ()
    dotted: bool = False

    @property
    def is_frames(self) -> bool:
        return self.parts == ("frame",)

    def seconds(self, text: str, mark: str | None, frame_rate: float | None) -> float | None:
        """`mark` is the file's decimal mark. An empty cell gives None."""
        parts = self.parts or ("s",)
        if len(parts) > 1 and text and ":" not in text:
            return self._dotted_seconds(text)
        value = parse_seconds(text, mark)
        if value is None:
            return None
        if ":" in text:
            if parts[0] in ("ms", "frame"):
                raise ValueError(f'"{text}" is not a number of {parts[0]}, as its header says.')
            if parts[0] == "min" and re.fullmatch(r"0*[1-9]\d*:\d+:00", text):
                raise ValueError(
                    f'"{text}" has hours, and its header has none. A spreadsheet may have added '
                    '":00": write the time in seconds.'
                )
            lacks_seconds = parts[0] == "h" and "s" not in parts and text.count(":") == 1
            return value * 60 if lacks_seconds else value
        if parts == ("s",) or self.is_frames or not re.search("[a-df-z]", text.lower()):
            if not self.is_frames:
                return round(value * _SECONDS_IN[parts[0]], 6)
            if not frame_rate:
                raise ValueError("The line counts frames, and has no frame rate.")
            return value / frame_rate
        return value  # The cell names seconds itself.

    def _dotted_seconds(self, text: str) -> float | None:
        fields = re.split("[.,]", text)
        if not self.dotted and len(fields) == 1 and "s" in self.parts:
            return parse_seconds(text)
        if self.dotted and len(self.parts) == 2 and len(fields) <= 2:
            # A spreadsheet takes 1.10 and 2.00 for numbers, and drops their zeros.
            fields = [fields[0], "".join(fields[1:]).ljust(2, "0")]
        count = len(self.parts)
        clock = ":".join(fields[:count]) + "".join(f".{rest}" for rest in fields[count:])
        if (
            not self.dotted
            or len(fields) < count
            or not re.fullmatch(r"\d+(:[0-5]?\d)+(\.\d+)?", clock)
        ):
            raise ValueError(f'"{text}" is not {":".join(self.parts)}, as its header says.')
        return self.seconds(clock, None, None)


def split_unit(header: str, words: list[str]) -> tuple[list[str], Unit]:
    """A header's other words, and the unit that the rest spell."""
    parts = tuple(dict.fromkeys(_UNIT_OF[word] for word in words if word in _UNIT_OF))
    # "in" is a word of its own in "time in", and not in "start in seconds".
    rest = [
        word
        for index, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=False))
        if word not in _UNIT_OF and not (index and word == "in" and following in _UNIT_OF)
    ]
    if len(parts) > 1:
        if "frame" in parts:
            return words, Unit()  # a timecode, which is not read
        parts = tuple(part for part in parts if part != "ms")
    dotted = re.search(r"\b(m|mm|min\w*|h+)[.,](s|m)", header.lower().replace("_", " "))
    return rest, Unit(parts, bool(dotted) and len(parts) > 1)
