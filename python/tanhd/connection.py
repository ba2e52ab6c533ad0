"""One connection to the daemon's socket, which carries a JSON object on each line."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import time
from typing import TYPE_CHECKING, Any, Dict, Mapping, Union

from .errors import ConnectionLost, Timeout, Unreachable, error_from

if TYPE_CHECKING:
    from typing_extensions import Self

DEFAULT_SOCKET = "/run/tanhd/tanhd.sock"
RETRY_SECONDS = 0.1  # Between tries to reach a daemon that is away or busy.

Message = Dict[str, Any]
PathLike = Union[str, "os.PathLike[str]"]


class Deadline:
    """A limit on several waits together. With `seconds` None, there is no limit."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._start = time.monotonic()

    def left(self) -> float | None:
        if self.seconds is None:
            return None
        return max(self._start + self.seconds - time.monotonic(), 0)

    def has_passed(self) -> bool:
        return self.left() == 0


def socket_path(path: PathLike | None) -> str:
    """Absolute, so that reconnecting does not depend on the working folder."""
    given = path or os.environ.get("TANHD_SOCKET") or DEFAULT_SOCKET
    return os.path.abspath(given)


def _plain(value: Any) -> Any:
    """For json: NumPy's and pandas' numbers and arrays as Python's own."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be sent as JSON")


def encode(request: Mapping[str, Any]) -> bytes:
    text = json.dumps(
        request, separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_plain
    )
    return text.encode() + b"\n"


def checked(reply: Message) -> Message:
    """Returns the reply, or raises the exception for its error."""
    if not reply["ok"]:
        raise error_from(reply["error"])
    return reply


class Connection:
    """For sending requests without waiting for their replies. Most programs want a Client.

    It never reconnects, and is for one thread at a time. `timeout` is the seconds that each call
    may take, or None for no limit. After a Timeout, the reply is still to come.
    """

    def __init__(self, path: PathLike | None = None, timeout: float | None = None) -> None:
        self.path = socket_path(path)
        self._received = bytearray()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(timeout)
        try:
            self.socket.connect(self.path)
        except OSError as cause:
            self.socket.close()
            remedy = (
                "join the socket's group, or use sudo"
                if isinstance(cause, PermissionError)
                else "start tanhd, or name its socket in the call or in TANHD_SOCKET"
            )
            why = cause.strerror or cause
            raise Unreachable(f"connect to {self.path}: {why}; {remedy}") from cause

    @property
    def timeout(self) -> float | None:
        return self.socket.gettimeout()

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        self.socket.settimeout(seconds)

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send(self, *requests: Mapping[str, Any] | bytes) -> None:
        """Each is an object with `op`, or bytes to send as they are."""
        data = b"".join(each if isinstance(each, bytes) else encode(each) for each in requests)
        deadline, rest = Deadline(self.timeout), memoryview(data)
        while rest:
            if not self._wait(select.POLLOUT, deadline.left()):
                raise Timeout(f"{self.path} did not take the request in time")
            try:
                rest = rest[self.socket.send(rest, socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT) :]
            except ConnectionError as cause:
                raise ConnectionLost(f"tanhd has closed {self.path}") from cause

    def receive(self) -> Message | None:
        """The next reply or event, or None once the daemon has hung up."""
        return self._receive(Deadline(self.timeout))

    def exchange(self, request: Mapping[str, Any] | bytes) -> Message:
        """Sends one request, and returns the next line, be it a refusal or not."""
        deadline = Deadline(self.timeout)
        # A daemon that turns a client away says why before it hangs up.
        with contextlib.suppress(ConnectionLost):
            self.send(request)
        reply = self._receive(deadline)
        if reply is None:
            raise ConnectionLost(f"tanhd closed {self.path} before it replied")
        return reply

    def is_idle(self) -> bool:
        """Whether it is open, and nothing waits to be read."""
        return not self._received and not self._wait(select.POLLIN, 0)

    def _receive(self, deadline: Deadline) -> Message | None:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if not self._wait(select.POLLIN, deadline.left()):
                raise Timeout(f"nothing came from {self.path} in time")
            try:
                more = self.socket.recv(1 << 16)
            except ConnectionResetError:
                return None
            if not more:
                return None
            self._received += more
        line = self._received[:end]
        del self._received[: end + 1]
        message: Message = json.loads(line)
        return message

    def _wait(self, event: int, seconds: float | None) -> bool:
        poll = select.poll()
        poll.register(self.socket, event)
        return bool(poll.poll(None if seconds is None else seconds * 1000))
