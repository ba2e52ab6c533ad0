"""What a controller is told over Modbus, and in which order."""

import ctypes
import os
import time

import pytest
from devices import Unit, from_words, serve  # noqa: F401
from harness import QUICK_MODEL, plant_rows, plant_truth, wait_until
from pumps import PUMP, pump_values

# ruff: noqa: F811

VALID, INVALID = (5, 4, [1]), (5, 4, [0])
USUAL = "y.valid coil 4, heartbeat holding 203 uint16, y.y holding 200 float32"


def section(server, write):
    return f"[modbus plc]\nurl = {server.url}\nevery = 20ms\ntimeout = 5s\nwrite = {write}\n"


def wait_for_write(server, write):
    since = len(server.requests)
    wait_until(lambda: write in server.writes(since), f"the write {write}")


def controller(serve, serial=False):
    unit = Unit({address: 0xAAAA for address in range(190, 220)})
    return unit, serve(unit, serial)


def start_predicting(start_daemon, server, write, model=QUICK_MODEL):
    daemon = start_daemon(model + section(server, write))
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    daemon.client.ok("write", values={"a": 1, "b": 0.5})
    return daemon


@pytest.mark.parametrize("serial", [False, True], ids=["tcp", "rtu"])
def test_a_prediction_is_written_before_it_is_valid_and_nothing_else_is(
    serve, start_daemon, serial
):
    unit, server = controller(serve, serial)
    more = (
        ", y.y.low holding 205 int16 *100, y.y.high holding 206 float64, y.valid holding 212 bit0"
    )
    daemon = start_predicting(start_daemon, server, USUAL + more)
    wait_for_write(server, VALID)
    server.wait_for_requests(12)
    output = daemon.client.ok("predict", model="y")["outputs"]["y"]
    written = from_words([unit.holding[200], unit.holding[201]], "float32")
    assert written == pytest.approx(output["value"]) == pytest.approx(plant_truth(1, 0.5), abs=0.5)
    assert unit.holding[205] == round(100 * output["low"])
    assert from_words([unit.holding[206 + i] for i in range(4)], "float64") == output["high"]
    assert unit.holding[212] == 0xAAAB

    daemon.stop()
    writes = server.writes()
    first_valid = writes.index(VALID)
    assert [write[1] for write in writes[first_valid - 3 : first_valid]] == [200, 205, 206]
    assert writes[0] == writes[-2] == INVALID
    touched = {at for at, word in unit.holding.items() if word != 0xAAAA}
    assert touched <= {200, 201, 203, 205, 206, 207, 208, 209}
    assert {write[:2] for write in writes} == {
        (5, 4), (6, 203), (16, 200), (6, 205), (16, 206), (22, 212)
    }  # fmt: skip
    beats = [write[2][0] for write in writes if write[1] == 203]
    assert beats == list(range(1, len(beats) + 1))


def test_a_prediction_that_needs_the_disk_is_written_too(serve, start_daemon):
    unit, server = controller(serve)
    daemon = start_predicting(start_daemon, server, USUAL)
    now = time.time()
    more_than_the_cache_holds = [[now - i / 1000, -1] for i in range(70_000)]
    daemon.client.ok("write", channels=["a"], rows=more_than_the_cache_holds)
    server.wait_for_requests(6)
    wait_for_write(server, VALID)
    written = from_words([unit.holding[200], unit.holding[201]], "float32")
    assert written == pytest.approx(plant_truth(-1, 0.5), abs=0.5)


def test_a_stale_or_idle_prediction_is_not_valid(serve, start_daemon, clocks):
    _, server = controller(serve)
    daemon = start_daemon(QUICK_MODEL + "when = b < 2\n" + section(server, USUAL), clocks.env)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    for b, code in ((0.5, "missing_input"), (100, "idle")):
        daemon.client.ok("write", values={"a": 1, "b": 0.5})
        wait_for_write(server, VALID)
        if code == "idle":
            daemon.client.ok("write", values={"b": b})
        else:
            clocks.step(5 * 3600)
        daemon.client.refused(code, "predict", model="y")
        wait_for_write(server, INVALID)
        assert {request[1] for request in server.wait_for_requests(6)} == {4, 203}
    daemon.configure(QUICK_MODEL + section(server, "heartbeat coil 9"))
    daemon.client.ok("reload")
    wait_for_write(server, (5, 9, [1]))
    wait_for_write(server, (5, 9, [0]))


def test_a_value_that_does_not_fit_never_wraps_and_is_not_valid(serve, start_daemon):
    unit, server = controller(serve)
    write = "y.y holding 200 int16 *10000, y.y holding 201 uint16 *-1, y.valid coil 4"
    daemon = start_predicting(start_daemon, server, write)
    wait_until(lambda: "does not fit" in str(daemon.source("modbus plc")["warnings"]), "a warning")
    assert (unit.holding[200], unit.holding[201]) == (32767, 0)
    assert VALID not in server.writes()


def test_a_refused_value_is_not_valid_and_stops_the_heartbeat(serve, start_daemon):
    unit, server = controller(serve)
    daemon = start_predicting(start_daemon, server, USUAL)
    wait_for_write(server, VALID)
    del unit.holding[201]
    wait_for_write(server, INVALID)
    assert {request[1] for request in server.wait_for_requests(6)} == {4, 200}
    warning = daemon.source("modbus plc")["warnings"][0]
    assert "cannot write y.y (holding 200): exception 2" in warning
    unit.holding[201] = 0
    wait_for_write(server, VALID)


def test_a_reload_that_removes_the_section_turns_validity_off(serve, start_daemon):
    _, server = controller(serve)
    daemon = start_predicting(start_daemon, server, USUAL)
    wait_for_write(server, VALID)
    daemon.configure(QUICK_MODEL)
    daemon.client.ok("reload")
    wait_until(lambda: server.writes()[-1] == INVALID, "the last write")


def test_a_loop_that_hangs_stops_the_heartbeat_and_turns_validity_off(serve, start_daemon):
    _, server = controller(serve)
    daemon = start_predicting(start_daemon, server, USUAL)
    wait_for_write(server, VALID)
    # As a debugger does, this stops the main thread of our own child, and leaves the others.
    seize, interrupt, detach = 0x4206, 0x4207, 17
    libc, pid = ctypes.CDLL(None), daemon.process.pid
    if libc.ptrace(seize, pid, None, None) != 0:
        pytest.skip("this system does not let a parent trace its child")
    libc.ptrace(interrupt, pid, None, None)
    os.waitpid(pid, 0)
    try:
        wait_for_write(server, INVALID)
        assert all(request == INVALID for request in server.wait_for_requests(5))
    finally:
        libc.ptrace(detach, pid, None, None)
    wait_for_write(server, VALID)


def test_a_class_is_written_as_its_place_in_the_list(serve, start_daemon):
    unit, server = controller(serve)
    model = "[channel y]\ncategories = low, never, high\n" + QUICK_MODEL
    daemon = start_daemon(model + section(server, "y.y holding 200 uint16, y.valid coil 4"))
    rows = plant_rows(200)
    for row in rows:
        row["values"]["y"] = "high" if row["values"]["a"] > 0 else "low"
    daemon.client.ok("write", samples=rows)
    daemon.wait_for_version("y")
    daemon.client.ok("write", values={"a": 1.5, "b": 0.5})
    wait_for_write(server, VALID)
    assert unit.holding[200] == 2


def test_a_monitor_gives_its_score_and_alarm_until_it_falls_silent(serve, start_daemon, clocks):
    unit, server = controller(serve)
    write = "pump.score holding 200 float32, pump.alarm coil 5, pump.valid coil 4"
    daemon = start_daemon(PUMP + section(server, write), clocks.env)
    now = int(time.time()) // 60 * 60

    def send(rows, **biases):
        samples = [{"time": now + 60 * row, "values": pump_values(row, **biases)} for row in rows]
        daemon.client.ok("write", samples=samples)

    send(range(-420, -20))
    daemon.client.ok("train", model="pump")
    assert VALID not in server.writes() and (5, 5, [1]) not in server.writes()
    send(range(-20, 1), pressure=1)
    wait_for_write(server, (5, 5, [1]))
    wait_for_write(server, VALID)
    assert from_words([unit.holding[200], unit.holding[201]], "float32") > 1
    clocks.step(3600)
    wait_for_write(server, INVALID)
    wait_for_write(server, (5, 5, [1]))
