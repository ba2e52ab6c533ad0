"""The package's exceptions. There is one for each error code of the socket."""

from __future__ import annotations

from typing import Any, Mapping


class Error(Exception):
    """The base of them all."""


class Unreachable(Error, ConnectionError):
    """No connection could be made, so the request was not sent."""


class ConnectionLost(Error, ConnectionError):
    """The connection ended before the reply. The request may have been carried out."""


class Timeout(Error, TimeoutError):
    """No reply or event came in time. The request may yet be carried out."""


class NotInstalled(Error, ImportError):
    """A library or program that this call needs is missing."""


class DaemonError(Error):
    """A refusal. One with a code that this release does not know has just this class."""

    code = ""

    @property
    def message(self) -> str:
        return str(self)


class BadRequest(DaemonError, ValueError):
    """A bad field or value."""

    code = "bad_request"


class TooLarge(DaemonError):
    """Past a limit, which the message names."""

    code = "too_large"


class Busy(DaemonError):
    """Too many clients or waiting samples, or the daemon is stopping. Try again."""

    code = "busy"


class UnknownModel(DaemonError):
    """No model or monitor has that name."""

    code = "unknown_model"


class NotTrained(DaemonError):
    """The model has no version yet. The message says what it is waiting for."""

    code = "not_trained"


class MissingInput(DaemonError):
    """An input has no fresh sample."""

    code = "missing_input"


class Idle(DaemonError):
    """The model's condition does not hold. Nothing is wrong."""

    code = "idle"


class StorageError(DaemonError):
    """The disk failed or is full. Nothing of the request was stored."""

    code = "storage"


class Forbidden(DaemonError):
    """The operation is for root and the daemon's own user."""

    code = "forbidden"


class BadConfig(DaemonError, ValueError):
    """A configuration is wrong. The message has the file and the line."""

    code = "bad_config"


class TrainingError(DaemonError):
    """A round of training failed."""

    code = "training"


class SystemFailure(DaemonError):
    """Out of memory, or a failed system call."""

    code = "system"


class TanhdWarning(UserWarning):
    """The call worked, but assumed something or took a slower way."""


_BY_CODE = {kind.code: kind for kind in DaemonError.__subclasses__()}


def error_from(fields: Mapping[str, Any]) -> DaemonError:
    """The exception for the `error` of a reply."""
    error = _BY_CODE.get(fields["code"], DaemonError)(fields["message"])
    error.code = fields["code"]
    return error
