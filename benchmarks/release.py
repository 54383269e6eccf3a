"""Runs release 0.1.0 from the git history, beside today's code."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from kinesight.resources import thread_limits

RELEASE = "346f502"
PYTHON = [sys.executable, "-P", "-c"]
MAIN = [*PYTHON, "from kinesight_cli.main import main; main()"]
ONE_THREAD = thread_limits(1) | {"KINESIGHT_THREADS": "1"}


def environments(scratch):
    """The variables that run "0.1.0", and those that run the code of "now"."""
    archive = subprocess.check_output(["git", "-C", Path(__file__).parents[1], "archive", RELEASE])
    with tarfile.open(fileobj=io.BytesIO(archive)) as code:
        code.extractall(scratch / "code", filter="data")
    old = (scratch / "code" / part for part in ("", "cli", "services", "trainer", "worker"))
    return {
        "0.1.0": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, old))},
        "now": {**os.environ},
    }
