"""Clients that go past the limits or misbehave, against a daemon with capped memory."""

import contextlib
import gzip
import http.client
import json
import os
import resource
import threading

import pytest
from harness import (
    QUICK_MODEL,
    SKIPS_SLOW,
    START,
    Client,
    measures_memory,
    plant_rows,
    slow,
    wait_until,
)

MIB = 1 << 20
CAP = 400 * MIB


@pytest.fixture
def capped(start_daemon):
    daemon = start_daemon("[http]\nlisten = http.sock\n" + QUICK_MODEL)
    daemon.client.ok("write", samples=plant_rows(50))
    daemon.wait_for_version("y")
    daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
    if not SKIPS_SLOW:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
    yield daemon
    assert daemon.client.ok("predict", model="y")
    assert "out of memory" not in daemon.log()


def peak(daemon):
    return daemon.figure("status", "VmHWM") * 1024


def listing(item, size):
    return b"[" + b",".join([item] * (size // (len(item) + 1))) + b"]"


@slow
def test_each_limit_gives_a_refusal_that_names_it(capped):
    too_large = [
        (b'{"op":"status","id":"%s"}' % (b"x" * 5 * MIB), "4 MiB"),
        (b'{"op":"adopt","model":"y","data":"%s"}' % (b"A" * 33 * MIB), "32 MiB"),
        (b"[" * (3 * MIB), "192 MiB"),
        (b'{"op":"status","id":%s}' % listing(b"{}", 4 * MIB - 100), "192 MiB"),
        (b'{"op":"adopt","id":%s}' % listing(b"0", 31 * MIB), "192 MiB"),
        (b'{"op":"predict","model":"y","rows":%s}' % listing(b"[0,0]", 700000), "100000"),
    ]
    for line, words in too_large:
        capped.client.send(line + b"\n")
        assert words in capped.client.receive()["error"]["message"], line[:40]

    capped.feed("m a=" + "1" * 2 * MIB + "\nm after=1\n")
    assert "1 MiB" in capped.source("ingest")["last_reject"]["message"]
    assert capped.values()["m.after"] == [1]

    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = Client(capped.folder / "http.sock").socket
        bomb = gzip.compress(bytes(MIB)) * 1000
        connection.request("POST", "/api/v2/write", bomb, {"Content-Encoding": "gzip"})
        response = connection.getresponse()
        assert response.status == 413 and b"32 MiB" in response.read()


@measures_memory
def test_clients_that_stop_in_mid_line_share_a_bounded_memory(capped):
    stalled = [capped.connect() for _ in range(100)]
    for client in stalled:
        client.send(b'{"op":"status","id":"' + b"x" * (4 * MIB - 100))
    rows = [[START + i, i] for i in range(100000)]
    assert capped.client.ok("write", channels=["large"], rows=rows)["stored"] == len(rows)
    assert peak(capped) < 120 * MIB

    error = stalled[0].receive()["error"]
    assert error["code"] == "busy" and "64 MiB" in error["message"]
    stalled[0].send(b'"}\n')
    assert "samples" in stalled[0].ok("status")
    stalled[-1].send(b'"}\n')
    assert stalled[-1].receive()["ok"]


@measures_memory
def test_senders_that_stop_in_mid_line_share_a_bounded_memory(capped):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            sender = stack.enter_context(contextlib.closing(Client(capped.ingest)))
            with contextlib.suppress(OSError):
                sender.send(b"m a=" + b"1" * (MIB - 100))
        capped.feed("m good=1\n")
        assert "16 MiB" in capped.source("ingest")["last_reject"]["message"]
        assert capped.values()["m.good"] == [1] and peak(capped) < 60 * MIB


@measures_memory
def test_clients_that_never_read_share_a_bounded_memory(capped):
    for _ in range(200):
        capped.connect().send(*[{"op": "get_model", "model": "y"}] * 100)
    wait_until(lambda: "a client that does not read" in capped.log(), "one to be dropped")
    assert capped.client.ok("get_model", model="y") and peak(capped) < 160 * MIB


@measures_memory
def test_the_largest_requests_at_once_are_served_or_told_to_wait(capped):
    line = b'{"op":"status","unknown":%s}\n' % listing(b"[]", 3 * MIB)
    clients = [capped.connect() for _ in range(16)]
    for client in clients:
        client.send(line)
    assert {client.receive()["error"]["code"] for client in clients} <= {"bad_request", "busy"}
    assert peak(capped) < 260 * MIB
    wait_until(lambda: capped.figure("status", "VmRSS") < 30 * 1024, "the memory to go back")


def test_a_flood_takes_turns_with_other_clients(capped):
    """Counts what gets in between two requests of another client, so no timing is involved."""
    flooder, count = capped.connect(), 20000
    line = json.dumps({"op": "write", "values": {"a": []}}).encode() + b"\n"
    workers = [
        threading.Thread(target=flooder.send, args=(line * count,)),
        threading.Thread(target=lambda: [flooder.lines.readline() for _ in range(count)]),
    ]
    pairs = []
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        capped.client.send(*[{"op": "status"}] * 40)
        seen = [capped.client.receive()["sources"]["socket"]["rejects"] for _ in range(40)]
        pairs += zip(seen, seen[1:])
    assert capped.source("socket")["rejects"] == count
    assert 0 < max(after - before for before, after in pairs) < 500


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_strangers_cannot_connect_and_members_leave_room_for_root(capped):
    for folder in (capped.folder, capped.folder.parent):
        folder.chmod(0o755)

    @contextlib.contextmanager
    def as_nobody(group):
        groups = os.getgroups()
        os.setgroups([])
        os.setegid(group)
        os.seteuid(65534)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(0)
            os.setgroups(groups)

    for path in (capped.socket, capped.ingest, capped.folder / "http.sock", capped.database):
        with as_nobody(65534), pytest.raises(PermissionError):
            Client(path) if path.is_socket() else path.read_bytes()
    with as_nobody(0):
        members = [capped.connect() for _ in range(504)]
    assert members[-1].receive()["error"]["code"] == "busy"
    assert capped.connect().ok("reload")
