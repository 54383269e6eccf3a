"""The log of the long-running processes: one line for each event, on standard error."""

import logging


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s pid=%(process)d %(message)s")
    logging.getLogger("kinesight").setLevel(logging.INFO)
