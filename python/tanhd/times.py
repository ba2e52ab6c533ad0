"""Times as the socket spells them, exact to the nanosecond."""

from __future__ import annotations

import numbers
import re
import warnings
from datetime import date, datetime, timedelta, timezone
from typing import Any, Union

from .errors import TanhdWarning

# Text is RFC 3339, "now", or a duration from now such as "-6h". A number is seconds since 1970.
When = Union[datetime, date, str, float]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Time(datetime):
    """A datetime in UTC that also keeps its nanoseconds, so that it can be sent back unchanged.

    Comparisons and arithmetic are datetime's, to the microsecond. `ns` is exact.
    """

    nanosecond = 0  # Past the microsecond, as in a pandas.Timestamp.

    @property
    def ns(self) -> int:
        """Nanoseconds since 1970."""
        moment: datetime = self
        return (moment - _EPOCH) // timedelta(microseconds=1) * 1000 + self.nanosecond

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return (*super().__reduce_ex__(protocol), vars(self))


def parse_time(text: str) -> Time:
    """Reads a time as the daemon writes it, such as 2026-01-01T08:00:00.5Z."""
    whole, _, fraction = text.rstrip("Z").partition(".")
    microsecond, nanosecond = divmod(int(fraction.ljust(9, "0")), 1000)
    year, month, day, hour, minute, second = map(int, re.split("[-T:]", whole))
    time = Time(year, month, day, hour, minute, second, microsecond, timezone.utc)
    time.nanosecond = nanosecond
    return time


def format_time(when: When | None) -> str | float | None:
    """What to send for a time. None stays None."""
    if when is None or isinstance(when, str):
        return when
    if str(when) == "NaT":
        raise ValueError("NaT is no time")
    if type(when).__name__ == "datetime64":  # NumPy's, which is UTC by definition.
        return str(when)
    if isinstance(when, numbers.Real) and not isinstance(when, bool):
        return float(when)
    if not isinstance(when, date):
        raise TypeError(f"a time is a datetime, text, or seconds since 1970, not {when!r}")
    if not isinstance(when, datetime):
        return when.isoformat()
    nanosecond = getattr(when, "nanosecond", 0)
    if when.utcoffset() is None:
        warnings.warn(
            "a datetime with no time zone is taken as UTC; if it is local, call its astimezone()",
            TanhdWarning,
            stacklevel=3,
        )
    else:
        when = when.astimezone(timezone.utc)
    return f"{when:%Y-%m-%dT%H:%M:%S.%f}{nanosecond:03}Z"
