"""Errors that a user can act on. Each message is one sentence naming the thing and the cause."""


class KinesightError(Exception):
    code = "failed"
    http_status = 500
    exit_status = 1

    def as_json(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code, "message": str(self)}}


class UsageError(KinesightError):
    """The command, request or setting cannot work, whatever the videos hold."""

    code = "wrong_usage"
    http_status = 400
    exit_status = 2


class NotFoundError(KinesightError):
    code = "not_found"
    http_status = 404


class ConflictError(KinesightError):
    """What was to be changed has been changed by someone else since it was read."""

    code = "conflict"
    http_status = 409


class VideoError(KinesightError):
    """The file is no video, or is damaged or cut short. Trying again will not help."""

    code = "bad_video"
    http_status = 422


class LimitError(VideoError):
    code = "over_limit"


class DataError(KinesightError):
    """The labels cannot be read, or cannot be trained on."""

    code = "bad_data"
    http_status = 422


class FormatError(KinesightError):
    """A store or model is damaged, or was written by a newer release."""

    code = "bad_format"


class UnavailableError(KinesightError):
    """The store, a server or a download is out of reach. Trying again may help."""

    code = "unavailable"
    http_status = 503


class StoreRefusedError(KinesightError):
    """The store denies access or has no such bucket. Trying again will not help until it is set
    up differently."""

    code = "store_refused"
    exit_status = 2
