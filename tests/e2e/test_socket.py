"""The socket: framing, order, bad requests, limits and permissions."""

import contextlib
import json
import os
import signal
import socket
import stat
import time

import pytest
from harness import START, Client, plant_rows, wait_until

MIB = 1 << 20

BAD_REQUESTS = [
    (b"nonsense", "bad_request", "bad JSON"),
    (b'{"op":"status"', "bad_request", "bad JSON"),
    (b"\xff\xfe\x00", "bad_request", "bad JSON"),
    (b"[1]", "bad_request", "JSON object"),
    (b"{}", "bad_request", '"op"'),
    (b'{"op":"statsu"}', "bad_request", 'did you mean "status"'),
    (b'{"op":"predict","modle":"y"}', "bad_request", 'did you mean "model"'),
    (b'{"op":"predict"}', "bad_request", '"model" is missing'),
    (b'{"op":"predict","model":7}', "bad_request", '"model" must be text'),
    (b'{"op":"predict","model":"co"}', "unknown_model", 'no model "co"; configured: y'),
    (b'{"op":"predict","model":"y"}', "not_trained", 'samples of "a"'),
    (b'{"op":"get_model","model":"y"}', "not_trained", "no version yet"),
    (b'{"op":"train","model":"co"}', "unknown_model", "configured: y"),
    (b'{"op":"subscribe","events":["rain"]}', "bad_request", "events[0]"),
    (b'{"op":"subscribe","model":"co"}', "unknown_model", "configured: y"),
    (b'{"op":"write"}', "bad_request", '"values" or "samples"'),
    (b'{"op":"write","values":{},"samples":[]}', "bad_request", "its own"),
    (b'{"op":"write","values":{"a":1,"b":NaN}}', "bad_request", "bad JSON"),
    (b'{"op":"write","values":{"a":1,"b":1e999}}', "bad_request", "overflow"),
    (b'{"op":"write","values":{"a":1,"a":2}}', "bad_request", "duplicate"),
    (b'{"op":"write","values":{"a":1,"b":[2]}}', "bad_request", 'the value of "b"'),
    (b'{"op":"write","values":{"a":1,"b":""}}', "bad_request", "empty"),
    (b'{"op":"write","values":{"a":1," ":2}}', "bad_request", "name"),
    (b'{"op":"write","values":{"a":1,"b\\u001b":2}}', "bad_request", "control"),
    (b'{"op":"write","time":"noon","values":{"a":1}}', "bad_request", '"time"'),
    (b'{"op":"write","time":1e30,"values":{"a":1}}', "bad_request", '"time"'),
    (b'{"op":"write","samples":[{"values":{"a":1}},3]}', "bad_request", "samples[1]"),
    (b'{"op":"write","samples":[{"value":{"a":1}}]}', "bad_request", 'did you mean "values"'),
    (b'{"op":"write","values":{"a":1,"%s":2}}' % (b"n" * 513), "too_large", "512"),
    (b'{"op":"write","values":{"a":"%s"}}' % (b"w" * 513), "too_large", "512"),
    (b'{"op":"status","id":%s%s}' % (b"[" * 32, b"]" * 32), "too_large", "32"),
    (b"[" * 100000, "too_large", "32"),
    (b'{"op":"status","id":"%s"}' % (b"x" * 4 * MIB), "too_large", "4 MiB"),
    (('{"op":"predict","model":"%s"}' % ("é" * 3000)).encode(), "unknown_model", "no model"),
]


def test_a_bad_request_gets_its_error_changes_nothing_and_the_connection_goes_on(daemon):
    for line, code, words in BAD_REQUESTS:
        daemon.client.send(line + b"\n")
        error = daemon.client.receive()["error"]
        assert error["code"] == code and words in error["message"], (line[:80], error)
        assert daemon.client.ok("status")["samples"] == 0
    assert daemon.client.ok("channels")["channels"] == []


def test_any_id_is_echoed_also_with_an_error(daemon):
    for request_id in (7, "seven", None, 2**62, {"a": [0.1]}):
        assert daemon.client.ok("status", id=request_id)["id"] == request_id
        assert daemon.client.call("nonsense", id=request_id)["id"] == request_id


def test_a_request_may_come_a_byte_at_a_time_and_end_in_crlf(daemon):
    for byte in b'\n\r\n{"op":"write","values":{"a":1}}\r\n':
        daemon.client.send(bytes([byte]))
    assert daemon.client.receive() == {"ok": True, "stored": 1}


def test_replies_keep_their_order_and_later_requests_see_earlier_writes(trained):
    requests = [
        {"op": "write", "samples": plant_rows(500, first=-500)},
        {"op": "write", "values": {"a": []}},
        {"op": "write", "values": {"a": 0.5, "b": 0.5}},
        {"op": "predict", "model": "y"},
        {"op": "train", "model": "y"},
        {"op": "predict", "model": "y", "at": START},
        {"op": "write", "values": {"c": 1}},
        {"op": "status"},
    ]
    trained.client.send(*({**request, "id": i} for i, request in enumerate(requests)))
    replies = [trained.client.receive() for _ in requests]
    assert [(r["id"], r["ok"]) for r in replies] == [(i, i != 1) for i in range(len(requests))]
    assert replies[5]["version"] >= replies[4]["version"] > 1
    assert replies[7]["samples"] == 600 + 1500 + 2 + 1


def test_a_client_that_closes_its_half_still_gets_every_reply(daemon):
    daemon.client.send({"op": "write", "values": {"a": 1}}, b'{"op":"status"}')
    daemon.client.socket.shutdown(socket.SHUT_WR)
    assert daemon.client.receive()["stored"] == 1
    assert daemon.client.receive()["samples"] == 1
    assert daemon.client.receive() is None


def test_writes_are_stored_though_their_sender_never_reads_a_reply(daemon):
    sender = daemon.connect()
    sender.send(*({"op": "write", "time": START + i, "values": {"c": i}} for i in range(5000)))
    sender.close()
    wait_until(lambda: daemon.client.ok("status")["samples"] == 5000, "the samples")


def test_a_client_that_never_reads_is_paused_and_loses_nothing(daemon):
    flooder = daemon.connect()
    line = json.dumps({"op": "status", "id": "x" * 8000}).encode() + b"\n"
    flooder.socket.settimeout(0.5)
    sent = 0
    with pytest.raises(socket.timeout):
        while sent < 64 * MIB // len(line):
            flooder.send(line)
            sent += 1
    assert daemon.client.ok("write", values={"a": 1})["stored"] == 1
    flooder.socket.settimeout(None)
    assert all(flooder.receive()["ok"] for _ in range(sent))


def test_a_subscriber_that_falls_far_behind_is_dropped(start_daemon):
    daemon = start_daemon(
        "[model y]\ninputs = a, b\ntarget = y\nstep = 1h\nsteps = 1\nmembers = 1\n"
        "layers = dense(400, tanh), dense(400, tanh), dense(1)\n"
    )
    sleeper = daemon.connect()
    sleeper.ok("subscribe", events=["model"])
    daemon.client.ok("write", samples=plant_rows(40))
    for _ in range(5):
        daemon.client.ok("train", model="y")
    assert "dropping a subscriber" in daemon.log()
    assert sleeper.lines.read().count(b"\n") < 5


def test_clients_past_the_limit_are_told_so(daemon):
    others = [daemon.connect() for _ in range(511)]
    assert others[-1].ok("status")
    error = daemon.connect().receive()["error"]
    assert error["code"] == "busy" and "512" in error["message"]
    assert "512" in daemon.ctl("status", status=1).stderr
    others[0].close()

    def admitted():
        with contextlib.suppress(OSError):
            return daemon.connect().call("status")["ok"]

    wait_until(admitted, "room for a client")


def test_subscribers_that_have_left_unnoticed_make_room(daemon):
    for _ in range(520):
        with contextlib.closing(Client(daemon.socket)) as subscriber:
            subscriber.ok("subscribe", events=["drift"])
            subscriber.socket.shutdown(socket.SHUT_WR)
            daemon.client.ok("channels", channel="a")
    assert daemon.connect().ok("status")


def test_channels_past_the_limit_are_refused_and_use_up_no_room(daemon):
    values = {f"c{i}": 0 for i in range(100001)}
    assert "100000" in daemon.client.refused("too_large", "write", values=values)
    assert daemon.client.ok("write", values={"new": 1})["stored"] == 1
    assert daemon.client.ok("status")["channels"] == 1


def test_a_sample_far_ahead_of_the_clock_is_refused(daemon):
    if not daemon.client.ok("status")["clock"]["trusted"]:
        pytest.skip("this machine's clock is before the build date")
    assert daemon.client.ok("write", time=time.time() + 240, values={"a": 1})
    message = daemon.client.refused("bad_request", "write", time=time.time() + 900, values={"a": 1})
    assert "5 minutes ahead" in message


def test_the_socket_is_for_its_owner_and_group(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_other_users_in_the_group_may_do_all_but_train_and_reload(trained):
    for folder in (trained.folder, trained.folder.parent):
        folder.chmod(0o750)
    os.seteuid(65534)
    try:
        member = Client(trained.socket)
    finally:
        os.seteuid(0)
    with contextlib.closing(member):
        assert "root" in member.refused("forbidden", "train", model="y")
        for op in ("reload", "pause", "resume"):
            assert "root" in member.refused("forbidden", op)
        assert "root" in member.refused("forbidden", "rollback", model="y")
        assert "root" in member.refused("forbidden", "adopt", model="y", data="")
        assert "root" in member.refused("forbidden", "erase", channel="a", to=1, **{"from": 0})
        assert member.ok("history", model="y")
        assert member.ok("write", values={"a": 1, "b": 0.5})
        assert member.ok("predict", model="y")


def test_stopping_removes_the_socket(daemon):
    daemon.stop(signal.SIGINT)
    assert not daemon.socket.exists()
