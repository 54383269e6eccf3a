"""The program of a local worker process. `process.Process` starts it and talks to it."""

import os
import pickle
import signal
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from kinesight.errors import KinesightError
from kinesight.jobs.crashes import crash_of_exception
from kinesight.jobs.logs import start_logging


def send(pipe: IO[bytes], *message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _main() -> None:
    # Ctrl-C reaches the whole process group, and the parent answers it for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The pipes move aside, so that what a library prints cannot get in among the answers.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    start_logging()
    [state] = pickle.load(requests)
    calls: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """Ends the process when the parent is gone, even in the middle of a call."""
        try:
            with suppress(EOFError):
                while True:
                    calls.put(pickle.load(requests))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments, has_progress = calls.get()
        if has_progress:
            arguments += (partial(send, answers, "progress"),)
        try:
            send(answers, "result", function(state, *arguments))
        except BrokenPipeError:
            os._exit(1)
        except Exception as error:
            known = error if isinstance(error, KinesightError) else crash_of_exception(error)
            send(answers, "error", known)


if __name__ == "__main__":
    _main()
