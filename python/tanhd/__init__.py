"""tanhd from Python: a client for the daemon, scikit-learn estimators, and backtests.

    with tanhd.Client() as daemon:
        daemon.write({"AT": 4.6})
        print(daemon.predict("nox").outputs["NOX"].value)

The client needs only Python. docs/python.md is the manual.
"""

from .client import Client
from .connection import Connection
from .errors import (
    BadConfig,
    BadRequest,
    Busy,
    ConnectionLost,
    DaemonError,
    Error,
    Forbidden,
    Idle,
    MissingInput,
    NotInstalled,
    NotTrained,
    StorageError,
    SystemFailure,
    TanhdWarning,
    Timeout,
    TooLarge,
    TrainingError,
    UnknownModel,
    Unreachable,
)
from .subscription import Subscription
from .times import Time

__all__ = [
    "BadConfig",
    "BadRequest",
    "Busy",
    "Client",
    "Connection",
    "ConnectionLost",
    "DaemonError",
    "Error",
    "Forbidden",
    "Idle",
    "MissingInput",
    "NotInstalled",
    "NotTrained",
    "StorageError",
    "Subscription",
    "SystemFailure",
    "TanhdWarning",
    "Time",
    "Timeout",
    "TooLarge",
    "TrainingError",
    "UnknownModel",
    "Unreachable",
]
