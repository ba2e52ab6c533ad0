"""The client of a running daemon."""

from __future__ import annotations

import array
import base64
import contextlib
import math
import numbers
import os
import threading
import time
import weakref
from decimal import Decimal
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Iterable,
    Iterator,
    Literal,
    Mapping,
    Sequence,
    Union,
    overload,
)

from . import replies
from .connection import (
    RETRY_SECONDS,
    Connection,
    Deadline,
    Message,
    PathLike,
    checked,
    encode,
    socket_path,
)
from .errors import Busy, ConnectionLost, Timeout, Unreachable
from .optional import require
from .subscription import Subscription
from .times import When, format_time

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Self

# A number, a category, a flag, or None or NaN for a gap.
Value = Union[float, str, bool, None]

_MOST_IDLE = 4  # Connections that are kept for later calls.
_LARGEST_EXACT = 2**53  # Samples are doubles.


def plain_value(name: str, value: Any) -> Value:
    """A sample's value as JSON has it. `name` is for the message if it has no such form."""
    if type(value).__module__ == "numpy" and value.dtype.kind in "biufU" and value.ndim == 0:
        value = value.item()
    if value is None or isinstance(value, (str, bool)):
        return value
    if type(value).__name__ == "NAType":  # pandas.NA
        return None
    if not isinstance(value, (numbers.Real, Decimal)) or type(value).__name__ == "timedelta64":
        raise TypeError(f'"{name}" has the value {value!r}; expected a number, a word or None')
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT:
        raise ValueError(f'"{name}" has the value {value}, which has more digits than a sample')
    if math.isinf(value):
        raise ValueError(f'"{name}" is infinite; make it NaN if it is no reading')
    return None if math.isnan(value) else float(value)


def _plain_values(values: Mapping[str, Any]) -> dict[str, Value]:
    return {name: plain_value(name, value) for name, value in values.items()}


def _request(op: str, fields: Mapping[str, Any]) -> Message:
    return {"op": op, **{key: value for key, value in fields.items() if value is not None}}


def _span(start: When | None, end: When | None) -> Message:
    return {"from": format_time(start), "to": format_time(end)}


def _model_text(file: bytes | PathLike) -> str:
    data = file if isinstance(file, (bytes, bytearray)) else Path(file).read_bytes()
    return base64.b64encode(data).decode()


def _floats_text(samples: Iterable[float]) -> str:
    """Floats of 32 bits. The socket wants them little-endian, as every supported processor is."""
    if isinstance(samples, (bytes, bytearray)):
        raise TypeError("samples must be numbers, not bytes; decode them with numpy.frombuffer()")
    return base64.b64encode(array.array("f", iter(samples)).tobytes()).decode()


class Client:
    """Talks to tanhd. It has a method for each operation of docs/protocol.md.

    `path` is the socket: by default $TANHD_SOCKET, or else /run/tanhd/tanhd.sock. `timeout` is the
    seconds that a request may take, or None for no limit.

    Threads may share a client, and do not wait for each other. If the daemon is not there at first,
    that raises Unreachable at once. If it goes away later, a call waits up to `timeout` for it to
    return. A request that may have been carried out is not sent twice.
    """

    def __init__(self, path: PathLike | None = None, timeout: float | None = 30) -> None:
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout is {timeout}; expected seconds above 0, or None")
        self.path = socket_path(path)
        self.timeout = timeout
        self._lock = threading.RLock()
        self._is_closed = False
        self._process = os.getpid()
        self._subscriptions: weakref.WeakSet[Subscription[Any]] = weakref.WeakSet()
        self._idle = [Connection(self.path, timeout)]

    def close(self) -> None:
        """Ends its subscriptions too."""
        with self._lock:
            self._leave_parent()
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()
            subscriptions = list(self._subscriptions)
        for subscription in subscriptions:
            subscription.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.path!r})"

    def call(self, op: str, **fields: Any) -> Message:
        """Any operation, with the socket's own fields; those that are None are left out."""
        if op == "subscribe":
            raise ValueError("events need a connection of their own; call subscribe()")
        return self._call(_request(op, fields), self.timeout)

    # Samples

    def write(self, values: Mapping[str, Value], time: When | None = None) -> int:
        """Stores a value of each channel, by default as of now, and returns how many."""
        return int(
            self.call("write", values=_plain_values(values), time=format_time(time))["stored"]
        )

    def write_samples(self, samples: Iterable[tuple[When, Mapping[str, Value]]]) -> int:
        """Stores pairs of a time and its values in one request: all of them, or none."""
        listed = [{"time": format_time(t), "values": _plain_values(v)} for t, v in samples]
        return int(self.call("write", samples=listed)["stored"])

    def write_frame(
        self,
        frame: pandas.DataFrame | pandas.Series[Any] | Iterable[pandas.DataFrame],
        *,
        time: str | None = None,
        zone: str | None = None,
        gaps: bool = False,
        live: bool = False,
    ) -> int:
        """Stores a table of any size, or several in turn, and returns the number of samples.

        Each column is a channel. The times are the index, or the column that `time` names. `zone`
        is that of times which have none. A missing value is no sample or, with `gaps`, a gap.
        Models train when the last row is in, as after an import, unless the rows are `live`.
        """
        require("pandas", "write_frame()")
        from .frames import write_frames

        return write_frames(self, frame, time, zone, gaps, live)

    def read(
        self,
        channel: str,
        start: When | None = None,
        end: When | None = None,
        *,
        limit: int | None = None,
    ) -> replies.Samples:
        """One page of a channel's samples, oldest first. A span includes both of its ends."""
        return replies.Samples(self.call("read", channel=channel, limit=limit, **_span(start, end)))

    def read_frame(
        self,
        channels: str | Sequence[str] | None = None,
        start: When | None = None,
        end: When | None = None,
        *,
        zone: str | None = None,
    ) -> pandas.DataFrame:
        """A table with a column for each channel, by default all, and a row for each time.

        `zone` is that of its index, by default UTC, and of a `start` or `end` that has none.
        """
        require("pandas", "read_frame()")
        from .frames import read_whole

        return read_whole(self, channels, start, end, zone)

    def read_frames(
        self,
        channels: str | Sequence[str] | None = None,
        start: When | None = None,
        end: When | None = None,
        *,
        zone: str | None = None,
    ) -> Iterator[pandas.DataFrame]:
        """The same table in chunks, oldest first, for one that does not fit in memory."""
        require("pandas", "read_frames()")
        from .frames import read_chunks

        return read_chunks(self, channels, start, end, zone)

    def channels(self, channel: str | None = None) -> replies.Channels:
        """Every channel, or one with its settings."""
        return replies.Channels(self.call("channels", channel=channel))

    def erase(self, channel: str, start: When, end: When) -> int:
        """Removes samples for good, and returns how many."""
        return int(self.call("erase", channel=channel, **_span(start, end))["erased"])

    # Waveforms

    def write_waveforms(
        self,
        waveforms: Mapping[str, Iterable[float]],
        time: When | None = None,
        *,
        rate: float | None = None,
        continues: bool = False,
        buffered: bool = False,
    ) -> int:
        """Sends raw samples, in which NaN is a lost one, and returns how many features were stored.

        `time` is that of the first sample; without it, the last has just been measured. `continues`
        goes by the connection, so it needs a client that no other thread uses.

        Numbers are taken as they are: divide 16-bit samples by 32768 to match a pipe or a WAV file.
        """
        reply = self.call(
            "write",
            waveforms={name: _floats_text(samples) for name, samples in waveforms.items()},
            time=format_time(time),
            rate=rate,
            continues=continues or None,
            buffered=buffered or None,
        )
        return int(reply.get("stored", 0))

    def waveforms(self) -> list[replies.Waveform]:
        """The settings of each."""
        return [replies.Waveform(each) for each in self.call("waveforms")["waveforms"]]

    def capture(self, waveform: str, alarm: int | None = None) -> replies.Capture:
        """The raw samples around an alarm, or else the newest."""
        return replies.Capture(self.call("capture", waveform=waveform, alarm=alarm))

    # Predictions

    def predict(
        self,
        model: str,
        inputs: Mapping[str, Value] | None = None,
        *,
        at: When | None = None,
        plan: Mapping[str, Sequence[float]] | None = None,
        version: int | None = None,
        features: bool = False,
    ) -> replies.Prediction:
        """From the samples of now, or of `at`. Any `inputs` stand in for their channels' samples."""
        reply = self.call(
            "predict",
            model=model,
            inputs=None if inputs is None else _plain_values(inputs),
            at=format_time(at),
            plan=plan,
            version=version,
            features=features or None,
        )
        return replies.Prediction(reply)

    def predict_rows(
        self, model: str, rows: Iterable[Iterable[Any]], *, version: int | None = None
    ) -> replies.RowPredictions:
        """From rows of features, in the order that `tanhctl rows` prints, with no correction."""
        if hasattr(rows, "itertuples"):
            rows = rows.itertuples(index=False)
        listed = [[plain_value("rows", value) for value in row] for row in rows]
        return replies.RowPredictions(
            self.call("predict", model=model, rows=listed, version=version)
        )

    def status(self, model: str | None = None) -> replies.Status:
        """Whether it is working and, if not, why."""
        return replies.Status(self.call("status", model=model))

    @overload
    def subscribe(
        self,
        event: Literal["alarm"],
        /,
        *,
        model: str | None = None,
        timeout: float | None = None,
        on_reconnect: Callable[[], object] | None = None,
    ) -> Subscription[replies.AlarmEvent]: ...
    @overload
    def subscribe(
        self,
        event: Literal["prediction"],
        /,
        *,
        model: str | None = None,
        timeout: float | None = None,
        on_reconnect: Callable[[], object] | None = None,
    ) -> Subscription[replies.PredictionEvent]: ...
    @overload
    def subscribe(
        self,
        *events: str | Sequence[str],
        model: str | None = None,
        timeout: float | None = None,
        on_reconnect: Callable[[], object] | None = None,
    ) -> Subscription[Any]: ...
    def subscribe(
        self,
        *events: str | Sequence[str],
        model: str | None = None,
        timeout: float | None = None,
        on_reconnect: Callable[[], object] | None = None,
    ) -> Subscription[Any]:
        """An iterator over the named events from now on, or over the daemon's default ones.

        It raises Timeout when no event has come for `timeout` seconds. It reconnects by itself, and
        then calls `on_reconnect`.
        """
        names = [name for each in events for name in ([each] if isinstance(each, str) else each)]
        request = _request("subscribe", {"events": names or None, "model": model})
        subscription: Subscription[Any] = Subscription(
            lambda: self._take(Deadline(self.timeout)), request, timeout, on_reconnect
        )
        with self._lock:
            self._subscriptions.add(subscription)
        return subscription

    # Versions

    def train(
        self, model: str, *, force: bool = False, timeout: float | None = None
    ) -> replies.Round:
        """Runs a round, and waits for its verdict: without limit, unless `timeout` is given."""
        return replies.Round(self._call({"op": "train", "model": model, "force": force}, timeout))

    def adopt(self, model: str, file: bytes | PathLike, *, force: bool = False) -> replies.Round:
        """Offers a model file, or its bytes, as the next version. See `promoted` in the result."""
        return replies.Round(self.call("adopt", model=model, data=_model_text(file), force=force))

    def get_model(self, model: str, version: int | None = None) -> replies.ModelFile:
        """The file of the version that serves, or of an earlier one."""
        return replies.ModelFile(self.call("get_model", model=model, version=version))

    def history(self, model: str) -> list[replies.Round]:
        """Its rounds, adoptions and rollbacks, oldest first."""
        return [replies.Round(each) for each in self.call("history", model=model)["rounds"]]

    def rollback(self, model: str, version: int | None = None) -> int:
        """Serves and pins an earlier version, and returns its number."""
        return int(self.call("rollback", model=model, version=version)["version"])

    def pause(self, model: str | None = None) -> list[str]:
        """Stops the scheduled rounds of one model or of all, and returns their names."""
        return list(self.call("pause", model=model)["models"])

    def resume(self, model: str | None = None) -> list[str]:
        """Ends a pause and a pin, and returns the models' names."""
        return list(self.call("resume", model=model)["models"])

    def reload(self) -> list[str]:
        """Has the configuration read again, and returns any warnings."""
        return list(self.call("reload")["warnings"])

    # Fleets

    def offer(self, model: str, peer: str, file: bytes | PathLike) -> replies.Offer:
        """Gives a model the file, or its bytes, of a like machine that is called `peer`."""
        return replies.Offer(self.call("offer", model=model, peer=peer, data=_model_text(file)))

    def withdraw(self, model: str, peer: str) -> replies.Offer:
        """Takes a peer's file back."""
        return replies.Offer(self.call("withdraw", model=model, peer=peer))

    # Marks and alarms

    def mark(
        self,
        kind: str,
        start: When,
        end: When | None = None,
        *,
        model: str | None = None,
        channel: str | None = None,
        note: str | None = None,
    ) -> replies.Mark:
        """Marks a stretch as fault, maintenance, bad_data or normal. Without `end`, it is open."""
        fields = {"kind": kind, "model": model, "channel": channel, "note": note}
        return replies.Mark(self.call("mark", **fields, **_span(start, end)))

    def end_mark(self, mark: int, end: When = "now") -> replies.Mark:
        """Sets or moves the end of a mark."""
        return replies.Mark(self.call("mark", mark=mark, to=format_time(end)))

    def marks(self, start: When | None = None, end: When | None = None) -> list[replies.Mark]:
        """Those that overlap the span."""
        return [replies.Mark(each) for each in self.call("marks", **_span(start, end))["marks"]]

    def unmark(self, mark: int) -> replies.Mark:
        """Removes a mark, and returns it."""
        return replies.Mark(self.call("unmark", mark=mark))

    def alarms(
        self,
        model: str | None = None,
        *,
        open: bool = False,
        start: When | None = None,
        end: When | None = None,
    ) -> list[replies.Alarm]:
        """Those that overlap the span, oldest first. With `open`, only those that go on."""
        reply = self.call("alarms", model=model, open=open, **_span(start, end))
        return [replies.Alarm(each) for each in reply["alarms"]]

    def ack(self, alarm: int, note: str | None = None) -> replies.Alarm:
        """Records that somebody has seen an alarm."""
        return replies.Alarm(self.call("ack", alarm=alarm, note=note))

    def rebaseline(self, model: str, start: When | None = None) -> replies.Rebaseline:
        """Makes a monitor forget all before `start`, by default now."""
        return replies.Rebaseline(self.call("rebaseline", model=model, **_span(start, None)))

    # Connections

    def _call(self, request: Message, timeout: float | None) -> Message:
        line, deadline = encode(request), Deadline(timeout)
        connection = self._take(Deadline(self.timeout) if timeout is None else deadline)
        connection.timeout = deadline.left()
        try:
            reply = connection.exchange(line)
        except BaseException as cause:
            connection.close()  # Or the late reply would be taken for that of the next request.
            if isinstance(cause, Timeout):
                raise Timeout(f"tanhd did not answer {request['op']} in {timeout} s") from None
            raise
        with self._lock:
            if self._is_closed or len(self._idle) >= _MOST_IDLE:
                connection.close()
            else:
                self._idle.append(connection)
        return checked(reply)

    @contextlib.contextmanager
    def _writer(self) -> Iterator[Callable[[Message], int]]:
        """Gives a function that stores timed samples. All go over one connection, since an import
        belongs to one. Sending them twice is harmless, so it does that after a restart."""
        connection = self._take(Deadline(self.timeout))

        def write(fields: Message) -> int:
            nonlocal connection
            line, deadline = encode(_request("write", fields)), Deadline(self.timeout)
            while True:
                try:
                    return int(checked(connection.exchange(line))["stored"])
                except (Busy, ConnectionLost):
                    if deadline.has_passed():
                        raise
                time.sleep(RETRY_SECONDS)
                if not connection.is_idle():
                    connection.close()
                    connection = self._take(deadline)

        try:
            yield write
        finally:
            connection.close()

    def _take(self, deadline: Deadline) -> Connection:
        """A connection for the caller alone. Waits for a daemon that is away."""
        while True:
            with self._lock:
                if self._is_closed:
                    raise ValueError("the client is closed")
                self._leave_parent()
                while self._idle:
                    connection = self._idle.pop()
                    if connection.is_idle():
                        connection.timeout = self.timeout
                        return connection
                    connection.close()
            try:
                return Connection(self.path, self.timeout)
            except Unreachable as failure:
                if deadline.has_passed() or isinstance(failure.__cause__, PermissionError):
                    raise
            time.sleep(RETRY_SECONDS)

    def _leave_parent(self) -> None:
        """After a fork, the connections are the parent's, and sharing them would mix up replies."""
        if self._process != os.getpid():
            self._process = os.getpid()
            self._subscriptions.clear()
            while self._idle:
                self._idle.pop().close()
