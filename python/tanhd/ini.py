"""Python's values as the text of a configuration."""

from __future__ import annotations

import numbers
from datetime import timedelta
from typing import Any, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

_UNITS = {
    "d": 86400_000_000,
    "h": 3600_000_000,
    "m": 60_000_000,
    "s": 1000_000,
    "ms": 1000,
    "us": 1,
}


def word(value: Any) -> str:
    """A category's name. The daemon stores a flag as 1 or 0, and a number has no type there."""
    is_number = isinstance(value, (numbers.Real, np.bool_))
    return str(int(value)) if is_number and float(value).is_integer() else str(value)


def has_control_character(text: str) -> bool:
    return any(ord(character) < 32 for character in text)


def _quoted(name: str) -> str:
    if has_control_character(name):
        raise ValueError(f"the name {name!r} has a control character")
    return '"' + name.replace('"', '""') + '"'


def value_text(value: Any, separator: str = ", ") -> str:
    """Text is taken as it would be typed. In a list, each text is one name."""
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, timedelta):
        microseconds = value // timedelta(microseconds=1)
        unit = next(unit for unit, size in _UNITS.items() if microseconds % size == 0)
        return f"{microseconds // _UNITS[unit]}{unit}"
    if isinstance(value, Iterable):
        return separator.join(_quoted(v) if isinstance(v, str) else str(v) for v in value)
    return str(value)


def section(kind: str, name: str | None, keys: Mapping[str, Any]) -> str:
    """Keys that are None are left out. A list has a line for each item, as a line has a limit."""
    lines = [f"[{kind}]" if name is None else f"[{kind} {_quoted(name)}]"]
    lines += [f"{k} = " + value_text(v, ",\n  ") for k, v in keys.items() if v is not None]
    return "\n".join(lines) + "\n"


def category_sections(categories: Mapping[str, Iterable[Any]]) -> str:
    return "".join(
        section("channel", name, {"categories": [word(each) for each in values]})
        for name, values in categories.items()
    )


def usual_step(times: NDArray[np.datetime64]) -> timedelta | None:
    """The time between neighbouring rows, if most of them share one."""
    gaps, counts = np.unique(np.diff(np.unique(times.astype("datetime64[us]"))), return_counts=True)
    if len(gaps) == 0 or 2 * counts.max() <= counts.sum():
        return None
    step: timedelta = gaps[counts.argmax()].item()
    return step
