"""pandas tables to and from the daemon, in chunks that fit its limits."""

from __future__ import annotations

import json
import numbers
import re
import warnings
from typing import Any, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from .client import Client
from .connection import Message
from .errors import TanhdWarning
from .tables import Table, localize, to_table
from .times import When

_REQUEST_BYTES = 1 << 20  # A quarter of the limit, which leaves room for the names.
_MOST_COLUMNS = 1000  # In one request.
_PARTS_OF_LARGEST = 4  # A request takes this part of the largest write, as `tanhctl import` does.
_TIME_BYTES, _NUMBER_BYTES = 36, 25
_BYTES_OF_A_SAMPLE = 16  # Each so many bytes of a word cost the store as much as a sample.


def _requests(table: Table, most_samples: int, gaps: bool) -> Iterator[Message]:
    """Goes forward in time, so that a write that breaks off leaves whole rows."""
    widths = {
        name: max([_NUMBER_BYTES, *(len(json.dumps(word)) + 1 for word in table.words(name))])
        for name in table.columns
    }
    names = list(table.columns)
    room = min(_REQUEST_BYTES, most_samples * _BYTES_OF_A_SAMPLE)
    columns = max(min(_MOST_COLUMNS, room // max(widths.values(), default=1)), 1)
    groups = [names[first : first + columns] for first in range(0, len(names), columns)]
    row_bytes = _TIME_BYTES + max((sum(map(widths.__getitem__, g)) for g in groups), default=0)
    count = max(room // row_bytes, 1)
    for first in range(0, len(table.times), count):
        rows = slice(first, first + count)
        times = table.time_texts(rows)
        for group in groups:
            cells = (table.cells(name, rows, None if gaps else "") for name in group)
            yield {"channels": group, "rows": list(zip(times, *cells))}


def _warn_of_words(client: Client, table: Table) -> None:
    for name in table.columns:
        words = table.words(name)
        if words and not client.channels(name).channels[0].categories:
            warnings.warn(
                f'"{name}" holds text, such as "{min(words)}", which is stored but which no model '
                "reads; give the channel categories, or convert it with pandas.to_numeric()",
                TanhdWarning,
                stacklevel=4,
            )


def write_frames(
    client: Client,
    frames: pd.DataFrame | pd.Series[Any] | Iterable[pd.DataFrame],
    time: str | None,
    zone: str | None,
    gaps: bool,
    live: bool,
) -> int:
    most_samples = client.status().store.largest_write // _PARTS_OF_LARGEST
    stored = 0
    with client._writer() as write:
        try:
            for frame in [frames] if isinstance(frames, (pd.DataFrame, pd.Series)) else frames:
                table = to_table(frame, time, zone)
                _warn_of_words(client, table)
                for request in _requests(table, most_samples, gaps):
                    stored += write({**request, "import_end": None if live else False})
        except Exception as error:
            if stored and len(error.args) == 1:
                error.args = (f"{error}; {stored} samples were stored, and may be sent again",)
            raise
        if stored and not live:
            write({"import_end": True})
    return stored


def _bound(when: When | None, zone: str | None) -> When | None:
    """A start or an end, with `zone` if it has none of its own."""
    is_relative = isinstance(when, str) and re.match(r"now|[-+]", when)
    if when is None or zone is None or is_relative or isinstance(when, numbers.Real):
        return when
    return localize(pd.DatetimeIndex([when]), zone)[0]


def _series(times: list[str], values: list[Any]) -> pd.Series[Any]:
    index = pd.DatetimeIndex(np.array([text[:-1] for text in times], "datetime64[ns]"))
    has_words = any(isinstance(value, str) for value in values)
    filled = [np.nan if value is None else value for value in values]
    return pd.Series(filled, index, object if has_words else float)


def _chunks(
    client: Client, names: list[str], start: When | None, end: When | None
) -> Iterator[dict[str, pd.Series[Any]]]:
    """Merges the channels' pages. A chunk ends where the first page does that has a next, so all
    samples of one time are in one chunk. There is always a chunk, which may be empty."""
    unread: dict[str, When | None] = dict.fromkeys(names, start)
    held = dict.fromkeys(names, _series([], []))
    while True:
        for name in [name for name in unread if held[name].empty]:
            page = client.read(name, unread[name], end)
            held[name], unread[name] = _series(page["times"], page["values"]), page["next"]
            if page.next is None:
                del unread[name]
        if not unread:
            yield held
            return
        until = min(held[name].index[-1] for name in unread)
        yield {name: each[each.index <= until] for name, each in held.items()}
        held = {name: each[each.index > until] for name, each in held.items()}


def _read(
    client: Client,
    channels: str | Sequence[str] | None,
    start: When | None,
    end: When | None,
    zone: str | None,
) -> Iterator[pd.DataFrame]:
    if channels is None:
        channels = [channel.name for channel in client.channels().channels if channel.count > 0]
    names = [channels] if isinstance(channels, str) else list(channels)
    for columns in _chunks(client, names, _bound(start, zone), _bound(end, zone)):
        frame = pd.DataFrame(columns).sort_index()
        times = pd.DatetimeIndex(frame.index.to_numpy("datetime64[ns]"), name="time")
        frame.index = times.tz_localize("UTC").tz_convert(zone or "UTC")
        yield frame


def read_chunks(
    client: Client,
    channels: str | Sequence[str] | None,
    start: When | None,
    end: When | None,
    zone: str | None,
) -> Iterator[pd.DataFrame]:
    return (frame for frame in _read(client, channels, start, end, zone) if len(frame))


def read_whole(
    client: Client,
    channels: str | Sequence[str] | None,
    start: When | None,
    end: When | None,
    zone: str | None,
) -> pd.DataFrame:
    return pd.concat(_read(client, channels, start, end, zone))
