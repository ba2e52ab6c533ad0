"""Checks a user's pandas table, and puts it in the one form that write_frame() and backtest() send."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .client import plain_value
from .errors import TanhdWarning
from .names import name_key

_FIRST_YEAR, _LAST_YEAR = 1678, 2261  # What nanoseconds since 1970 can span.


@dataclass
class Table:
    """Rows in time order. A column is of floats, or of objects if it has words. NaN is missing."""

    times: NDArray[np.datetime64]  # In UTC.
    columns: dict[str, NDArray[Any]]
    zone: Any  # That the times had, or None.
    categories: dict[str, list[Any]]  # Of the columns of the type category.
    flags: set[str]  # The columns of True and False.

    def time_texts(self, rows: slice) -> list[str]:
        texts: list[str] = np.datetime_as_string(self.times[rows], timezone="UTC").tolist()
        return texts

    def cells(self, name: str, rows: slice, missing: object) -> list[Any]:
        values = self.columns[name][rows]
        return list(np.where(pd.isna(values), np.array(missing, object), values.astype(object)))

    def words(self, name: str) -> set[str]:
        values = self.columns[name]
        return {v for v in values if isinstance(v, str)} if values.dtype == object else set()


def _split_times(frame: pd.DataFrame, time: str | None) -> tuple[pd.DatetimeIndex, pd.DataFrame]:
    if time is None and pd.api.types.is_datetime64_any_dtype(frame.index):
        return pd.DatetimeIndex(frame.index), frame
    if time is None:
        dated = [name for name, kind in frame.dtypes.items() if kind.kind == "M"]
        if len(dated) != 1:
            raise ValueError(
                "the table needs a time index, or time=COLUMN; pandas.to_datetime() makes times of "
                "text and numbers"
            )
    elif time in frame.columns:
        dated = [time]
    else:
        raise ValueError(f'there is no column "{time}"; there are {list(frame.columns)}')
    column = frame[dated[0]]
    if column.dtype.kind != "M":
        raise ValueError(
            f'the column "{time}" holds no times; convert it with pandas.to_datetime()'
        )
    return pd.DatetimeIndex(column), frame.drop(columns=dated)


def localize(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Gives times their zone, if they have none. The order of the rows decides a repeated hour."""
    if times.tz is not None:
        return times
    if zone is None:
        warnings.warn(
            'times with no zone are taken as UTC; say which it is, as in zone="Europe/Madrid" or '
            'zone="UTC"',
            TanhdWarning,
            stacklevel=2,
        )
    located = times.tz_localize(zone or "UTC", ambiguous="NaT", nonexistent="NaT")
    if not located.hasnans:
        return located
    direction = -1 if times[0] > times[-1] else 1  # pandas expects the oldest row first.
    try:
        return times[::direction].tz_localize(zone, ambiguous="infer")[::direction]
    except Exception as cause:  # Its class differs between releases of pandas.
        raise ValueError(
            f"the clocks of {zone} skip or repeat {times[located.isna()][0]}, and the rows do not "
            "show which time is meant; settle it with pandas' tz_localize()"
        ) from cause


def _utc_times(times: pd.DatetimeIndex, zone: str | None) -> NDArray[np.datetime64]:
    if times.hasnans:
        row = int(np.argmax(times.isna()))
        raise ValueError(f"row {row} has NaT for its time; remove such rows, or give them times")
    for time in (times.min(), times.max()) if len(times) else ():
        if not _FIRST_YEAR <= time.year <= _LAST_YEAR:
            raise ValueError(f"the time {time} is outside the years {_FIRST_YEAR} to {_LAST_YEAR}")
    return localize(times, zone).tz_convert(None).to_numpy()


def _column_values(name: str, column: pd.Series[Any]) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        for extreme in (column.min(), column.max()):
            plain_value(name, extreme)
        return column.to_numpy(float, na_value=np.nan)
    values: list[float | str] = []
    for cell, is_missing in zip(column, column.isna()):
        value = None if is_missing else plain_value(name, cell)
        if value is None or value == "":
            values.append(np.nan)
        else:
            values.append(value if isinstance(value, str) else float(value))
    return np.array(values, object if any(isinstance(v, str) for v in values) else float)


def _channel_names(labels: pd.Index[Any]) -> list[str]:
    """The levels of a column's label are joined with dots, as `tanhctl import` joins names."""
    names = [".".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in labels]
    seen: dict[bytes, str] = {}
    for name in names:
        if name_key(name) in seen:
            raise ValueError(
                f'the columns "{seen[name_key(name)]}" and "{name}" would be one channel; '
                "case and spare spaces do not count"
            )
        seen[name_key(name)] = name
    return names


def _check_repeats(table: Table) -> None:
    """A channel has one value at a time, so a second one would replace the first."""
    if not (table.times[1:] == table.times[:-1]).any():
        return
    for name, values in table.columns.items():
        present = ~pd.isna(values)
        times, values = table.times[present], values[present]
        differ = (times[1:] == times[:-1]) & (values[1:] != values[:-1])
        if differ.any():
            raise ValueError(
                f'"{name}" has two values at {pd.Timestamp(times[1:][differ][0])} UTC; pivot a table '
                "that has a row for each sensor, give the zone of local times, or drop the repeats"
            )


def to_table(frame: pd.DataFrame | pd.Series[Any], time: str | None, zone: str | None) -> Table:
    """Raises ValueError or TypeError for whatever could not be stored as it is."""
    if isinstance(frame, pd.Series):
        if frame.name is None:
            raise ValueError("a Series needs a name, which is that of its channel")
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a pandas DataFrame, not {type(frame).__name__}")
    index, frame = _split_times(frame, time)
    times = _utc_times(index, zone)
    order = slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
    given = {name: frame.iloc[:, i] for i, name in enumerate(_channel_names(frame.columns))}
    table = Table(
        times[order],
        {name: _column_values(name, column)[order] for name, column in given.items()},
        index.tz,
        {n: list(c.cat.categories) for n, c in given.items() if c.dtype.name == "category"},
        {n for n, c in given.items() if pd.api.types.infer_dtype(c, skipna=True) == "boolean"},
    )
    _check_repeats(table)
    return table
