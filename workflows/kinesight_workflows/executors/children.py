"""What every child process of a long-running command does first."""

import multiprocessing
import os
import threading

from kinesight.jobs.logs import start_logging


def start_child() -> None:
    """Logs like the parent, and ends with it even if that is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    start_logging()
