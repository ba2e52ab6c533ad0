"""A stream of events that outlives its connection."""

from __future__ import annotations

import contextlib
import logging
import socket
import threading
from collections import deque
from typing import Callable, Iterator, Tuple, TypeVar, cast

from .connection import RETRY_SECONDS, Connection, Deadline, Message, checked
from .errors import Busy, ConnectionLost, Timeout, Unreachable
from .names import name_key
from .replies import EVENTS, Event

E = TypeVar("E", bound=Event)

# An alarm's number, its start, and whether it has ended. Numbers begin again with a new store.
AlarmState = Tuple[int, str, bool]

_log = logging.getLogger("tanhd")


def _state_of(alarm: Message) -> AlarmState:
    return alarm["alarm"], alarm["from"], alarm["to"] is not None


class Subscription(Iterator[E]):
    """What Client.subscribe() returns. Read it from one thread; any thread may close it.

    When the connection ends, it logs a warning and connects again for as long as that takes.
    Alarms are stored, so those that started or ended meanwhile are delivered then. Other events of
    that time are lost. `reconnects` counts how often that has happened.
    """

    def __init__(
        self,
        connect: Callable[[], Connection],
        request: Message,
        timeout: float | None,
        on_reconnect: Callable[[], object] | None,
    ) -> None:
        self.timeout = timeout
        self.reconnects = 0
        self._request, self._on_reconnect = request, on_reconnect
        self._closed = threading.Event()
        self._reading = threading.RLock()
        self._waiting: deque[Message] = deque()
        self._is_connected = True
        self._connection = connect()
        self._reply_timeout = self._connection.timeout
        try:
            self._announced = {_state_of(alarm) for alarm in self._list_alarms(self._connection)}
            checked(self._connection.exchange(request))
        except BaseException:
            self._connection.close()
            raise

    def get(self, timeout: float | None = None) -> E | None:
        """The next event, or None once it is closed.

        Raises Timeout if none comes within so many seconds. It may be called again after that.
        """
        deadline = Deadline(timeout)
        with self._reading:
            while not self._closed.is_set():
                if self._waiting:
                    event = self._waiting.popleft()
                    return cast(E, EVENTS.get(event["event"], Event)(event))
                if self._is_connected:
                    self._receive(deadline)
                else:
                    self._reconnect(deadline)
        return None

    def __next__(self) -> E:
        event = self.get(self.timeout)
        if event is None:
            raise StopIteration
        return event

    def close(self) -> None:
        """Ends the iteration, also in a thread that is waiting for an event."""
        self._closed.set()
        with contextlib.suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_RDWR)
        with self._reading:
            self._connection.close()

    def __enter__(self) -> Subscription[E]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # A for loop that is left with `break` has no name to close it by.
        if hasattr(self, "_connection"):
            self._connection.close()

    def _list_alarms(self, connection: Connection) -> list[Message]:
        if "alarm" not in self._request.get("events", ()):
            return []
        alarms: list[Message] = checked(connection.exchange({"op": "alarms"}))["alarms"]
        only = self._request.get("model")
        return [each for each in alarms if not only or name_key(each["model"]) == name_key(only)]

    def _queue(self, event: Message) -> None:
        if event["event"] == "alarm":
            if _state_of(event) in self._announced:
                return
            self._announced.add(_state_of(event))
        self._waiting.append(event)

    def _receive(self, deadline: Deadline) -> None:
        try:
            self._connection.timeout = deadline.left()
            event = self._connection.receive()
        except OSError:
            if not self._closed.is_set():
                raise
            event = None  # A signal handler has closed it during the wait.
        if event is None:
            self._is_connected = False
            self._connection.close()
            if not self._closed.is_set():
                _log.warning("lost the subscription at %s; reconnecting", self._connection.path)
        elif "event" in event:
            self._queue(event)

    def _reconnect(self, deadline: Deadline) -> None:
        path, left = self._connection.path, deadline.left()
        timeout = self._reply_timeout if left is None else max(left, RETRY_SECONDS)
        try:
            self._connection = Connection(path, timeout)
            checked(self._connection.exchange(self._request))
            # Listed once it has subscribed, so that no alarm falls between the two.
            with Connection(path, timeout) as other:
                alarms = self._list_alarms(other)
        except (Unreachable, ConnectionLost, Timeout, Busy) as cause:
            self._connection.close()
            if deadline.has_passed():
                raise Timeout(f"no event came in time: {cause}") from cause
            self._closed.wait(RETRY_SECONDS)
            return
        except BaseException:
            self._connection.close()
            raise
        for alarm in alarms:
            start = {**alarm, "event": "alarm", "to": None}
            if _state_of(alarm) not in self._announced:
                self._queue(start)
                self._queue({**start, "to": alarm["to"]})
        self._is_connected = True
        self.reconnects += 1
        _log.info("subscribed again at %s", path)
        if self._on_reconnect:
            self._on_reconnect()
