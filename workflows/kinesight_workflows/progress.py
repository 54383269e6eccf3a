"""How a workflow says what it is doing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """With a `fraction`, how far the stage that `text` names has come. Without one, a remark."""

    text: str
    fraction: float | None = None


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    pass
