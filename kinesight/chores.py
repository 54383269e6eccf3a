"""Work that a long-running process repeats in the background."""

import logging
import threading
from collections.abc import Callable

from kinesight.errors import KinesightError

log = logging.getLogger("kinesight.service")


def repeat(chore: Callable[[], object], seconds: float, stop: threading.Event) -> threading.Thread:
    """Starts a thread that does the chore now, and again after each pause, until `stop` is set."""

    def run() -> None:
        complaint = None
        while not stop.is_set():
            try:
                chore()
                complaint = None
            except Exception as error:
                # A lasting fault is logged when it begins, not every few seconds.
                if type(error) is not complaint and not stop.is_set():
                    log.warning("%s", error, exc_info=not isinstance(error, KinesightError))
                complaint = type(error)
            stop.wait(seconds)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
