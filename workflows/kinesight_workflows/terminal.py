"""Shows progress on standard error, in a terminal, a notebook or a log."""

import sys
from typing import Any

from kinesight_workflows.progress import Progress

_BAR = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}, {remaining} left"


def printable(text: str) -> str:
    """Names and labels come from users, and must neither steer the terminal nor forge a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _ProgressBars:
    def __init__(self) -> None:
        self._bar: Any = None
        self._stage: str | None = None

    def __call__(self, progress: Progress) -> None:
        from tqdm import tqdm

        if progress.fraction is None:
            return tqdm.write(printable(progress.text), sys.stderr)
        if progress.text != self._stage or progress.fraction < self._bar.n:
            self.close()
            # A log would fill with redrawn bars, so there a stage is only named.
            is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
            self._stage = progress.text
            self._bar = tqdm(desc=self._stage, total=1, bar_format=_BAR, disable=not is_watched)
            if not is_watched:
                self(Progress(progress.text))
        self._bar.update(min(progress.fraction, 1) - self._bar.n)
        if progress.fraction >= 1:
            self._bar.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._stage = None


show_progress = _ProgressBars()
