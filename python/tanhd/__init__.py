"""tanhd from Python: a client for the daemon, scikit-learn estimators, and backtests.

    with tanhd.Client() as daemon:
        daemon.write({"AT": 4.6})
        print(daemon.predict("nox").outputs["NOX"].value)

The client needs only Python. docs/python.md is the manual.
"""

import contextlib
import importlib
from typing import TYPE_CHECKING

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
from .optional import require
from .subscription import Subscription
from .times import Time

if TYPE_CHECKING:
    from .backtesting import Backtest as Backtest
    from .backtesting import backtest as backtest
    from .estimators import Classifier as Classifier
    from .estimators import Regressor as Regressor

    __version__: str
else:
    # Imported on first use, as they need other libraries. Those take a second to load, too.
    _LATER = {
        "Backtest": (".backtesting", "pandas"),
        "backtest": (".backtesting", "pandas"),
        "Classifier": (".estimators", "sklearn"),
        "Regressor": (".estimators", "sklearn"),
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            with contextlib.suppress(ModuleNotFoundError):  # Run from its source, it has none.
                return importlib.import_module("importlib.metadata").version(__name__)
        if name not in _LATER:
            raise AttributeError(f"module 'tanhd' has no attribute '{name}'")
        module, library = _LATER[name]
        require(library, f"tanhd.{name}")
        return getattr(importlib.import_module(module, __name__), name)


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
