"""libtanhd-fit through ctypes, which releases the GIL during each call."""

from __future__ import annotations

import ctypes as c
import functools
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Sequence

import numpy as np
from numpy.typing import NDArray

from .connection import PathLike
from .errors import BadRequest, NotInstalled, TrainingError
from .optional import native_file

Matrix = NDArray[np.float64]

# From tanhd/error.h and tanhd/run.h.
_INVALID, _NO_MEMORY = 1, 2
_MESSAGE_SIZE = 512
_BACKENDS = 4

_ADDRESS, _SIZE, _TEXT = c.c_void_p, c.c_size_t, c.c_char_p
_STOP = c.CFUNCTYPE(c.c_bool, _ADDRESS)


class _Error(c.Structure):
    _fields_ = (("code", c.c_int), ("message", c.c_char * _MESSAGE_SIZE))


class _Table(c.Structure):
    _fields_ = (
        ("rows", _SIZE),
        ("inputs", _SIZE),
        ("targets", _SIZE),
        ("features", _ADDRESS),
        ("labels", _ADDRESS),
        ("classes", _SIZE),
        ("times", _ADDRESS),
    )


class _Options(c.Structure):
    _fields_ = (
        ("keys", c.POINTER(_TEXT)),
        ("kernel_cache", _TEXT),
        ("should_stop", _STOP),
        ("context", _ADDRESS),
    )


class _Role(c.Structure):
    _fields_ = (
        ("config", _TEXT),
        ("model", _TEXT),
        ("features", c.POINTER(_TEXT)),
        ("outputs", c.POINTER(_TEXT)),
    )


class Report(c.Structure):
    _fields_ = (
        ("backend", c.c_int),
        ("details", c.c_char * _MESSAGE_SIZE),
        ("passed_over", _Error * _BACKENDS),
        ("set_aside", _SIZE),
        ("converted", _SIZE),
        ("outliers", _SIZE),
    )

    def reasons(self) -> dict[str, str]:
        """Why each faster back end was not used, by its name."""
        return {
            backend_name(backend): reason.message.decode(errors="replace")
            for backend, reason in enumerate(self.passed_over)
            if reason.code
        }


# Each function's result, and then its parameters.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "tanhd_fit": (_ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
    "tanhd_predict_batch": (c.c_int, _ADDRESS, _ADDRESS, _SIZE, *[_ADDRESS] * 4),
    "tanhd_model_configure": (_ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
    "tanhd_model_load": (_ADDRESS, _TEXT, _SIZE, _ADDRESS),
    "tanhd_model_save": (_ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
    "tanhd_model_free": (None, _ADDRESS),
    "tanhd_backend_name": (_TEXT, c.c_int),
}


@functools.lru_cache(maxsize=None)
def _library() -> c.CDLL:
    try:
        library = c.CDLL(native_file("lib", "libtanhd-fit.so.0"))
    except OSError as cause:
        raise NotInstalled(
            f"the estimators need libtanhd-fit, which cannot be loaded: {cause}; install that "
            "library, or install tanhd with pip from its source"
        ) from cause
    for name, (result, *parameters) in _FUNCTIONS.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = parameters
    return library


def _call(name: str, *arguments: Any) -> Any:
    """Adds the last argument, which is the error, and raises that if it is filled in."""
    error = _Error()
    result = getattr(_library(), name)(*arguments, c.byref(error))
    if error.code:
        kinds: dict[int, type[Exception]] = {_INVALID: BadRequest, _NO_MEMORY: MemoryError}
        raise kinds.get(error.code, TrainingError)(error.message.decode(errors="replace"))
    return result


def _texts(texts: Sequence[str] | None) -> Any:
    if texts is None:
        return None
    return (_TEXT * (len(texts) + 1))(*(text.encode() for text in texts))


def _kernel_cache() -> bytes | None:
    """The folder that tanhctl uses."""
    cache, home = os.environ.get("XDG_CACHE_HOME", ""), os.environ.get("HOME")
    if cache.startswith("/"):
        return os.fsencode(Path(cache, "tanhd"))
    return os.fsencode(Path(home, ".cache/tanhd")) if home else None


def backend_name(backend: int) -> str:
    return str(_library().tanhd_backend_name(backend).decode())


class Model:
    """A struct tanhd_model. It is pickled as its model file."""

    def __init__(self, address: int, outputs: int) -> None:
        self._address, self._outputs = address, outputs
        weakref.finalize(self, _library().tanhd_model_free, address).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return load_model, (self.to_bytes(), self._outputs)

    def to_bytes(self) -> bytes:
        size = _SIZE()
        file = _call("tanhd_model_save", self._address, c.byref(size))
        try:
            return c.string_at(file, size.value)
        finally:
            c.CDLL(None).free(_ADDRESS(file))

    def predict(self, features: Matrix, with_intervals: bool = False) -> Matrix:
        """[1][rows][outputs] of values or, with intervals, [3] of values, lows and highs."""
        features = np.ascontiguousarray(features, np.float64)
        results = np.empty((3 if with_intervals else 1, len(features), self._outputs))
        addresses = [*(each.ctypes.data for each in results), None, None][:3]
        _call("tanhd_predict_batch", self._address, features.ctypes.data, len(features), *addresses)
        return results

    def configure(
        self,
        config: PathLike,
        model: str,
        features: Sequence[str] | None,
        outputs: Sequence[str] | None,
    ) -> Model:
        role = _Role(os.fsencode(config), model.encode(), _texts(features), _texts(outputs))
        return Model(_call("tanhd_model_configure", self._address, c.byref(role)), self._outputs)


def load_model(file: bytes, outputs: int) -> Model:
    return Model(_call("tanhd_model_load", file, len(file)), outputs)


def fit(
    features: Matrix,
    labels: Matrix,
    classes: int,
    times: NDArray[np.int64] | None,
    keys: Sequence[str],
) -> tuple[Model, Report]:
    """`labels` is [rows][targets], and `keys` are as tanhd/fit.h describes them."""
    features = np.ascontiguousarray(features, np.float64)
    labels = np.ascontiguousarray(labels, np.float64)
    table = _Table(*features.shape, labels.shape[1], features.ctypes.data, labels.ctypes.data)
    table.classes, table.times = classes, None if times is None else times.ctypes.data
    stop, report = threading.Event(), Report()
    options = _Options(_texts(keys), _kernel_cache(), _STOP(lambda _: stop.is_set()))

    def train() -> Model:
        address = _call("tanhd_fit", c.byref(table), c.byref(options), c.byref(report))
        return Model(address, classes or labels.shape[1])

    # On another thread, since Ctrl-C reaches only one that is running Python or waiting.
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(train).result(), report
        finally:
            stop.set()
