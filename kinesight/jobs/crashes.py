"""Why a process died, in words for the user."""

import signal

from kinesight.errors import KinesightError

MAX_TRIES = 3
_SIGKILL = 9  # The signal module of Windows lacks it.


class CrashError(KinesightError):
    """The work ended its process, or raised what it should not. The input may well be sound."""

    code = "crashed"


class OutOfMemoryError(CrashError):
    pass


def crash_of_exit(status: int) -> CrashError:
    """`status` is as in `subprocess`: a negative one is the signal that ended the process."""
    if status == -_SIGKILL:
        return OutOfMemoryError("its process was killed, most likely for lack of memory.")
    if status < 0:
        return CrashError(f"its process crashed ({signal.strsignal(-status)}).")
    return CrashError(f"its process hung or crashed (exit status {status}).")


def crash_of_exception(error: Exception) -> CrashError:
    if isinstance(error, CrashError):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemoryError("its process ran out of memory.")
    return CrashError(f"{type(error).__name__}: {error}".partition("\n")[0])


def given_up(name: str, cause: object) -> CrashError:
    return CrashError(f"{name} was given up after {MAX_TRIES} tries: {cause}")
