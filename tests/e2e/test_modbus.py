"""Reading Modbus devices, and tanhctl probe."""

import contextlib
import json
import math
import os
import random
import threading
import tty
from pathlib import Path

import pytest
from devices import FORMATS, Unit, serve, to_words  # noqa: F401
from harness import QUICK_MODEL, run, wait_until

# ruff: noqa: F811

on_both_lines = pytest.mark.parametrize("serial", [False, True], ids=["tcp", "rtu"])
ORDERS = ["abcd", "cdab", "badc", "dcba"]


def section(server, read, name="plc", **keys):
    keys = {"url": server.url, "every": "20ms", "timeout": "5s", "read": read, **keys}
    return f"[modbus {name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def wait_for_newest(daemon, **wanted):
    def newest():
        return {name: values[-1] for name, values in daemon.values().items()}

    wait_until(lambda: wanted.items() <= newest().items(), f"the readings {wanted}")


def wait_for_problem(daemon, text):
    def found():
        problems = daemon.client.ok("status")["problems"]
        return next((each["message"] for each in problems if text in each["message"]), None)

    return wait_until(found, f"a problem with {text}")


@on_both_lines
def test_every_table_type_and_order_is_read(serve, start_daemon, serial):
    unit = Unit(inputs={7: 65132, 9: 0b1000}, coils={0, 2100}, discrete={3})
    values = {"int16": -404, "uint16": 65132, "int32": -70000, "uint32": 4_000_000_001}
    values.update(int64=-(2**40) - 3, uint64=2**63 + 2**20, float32=123.456, float64=-math.pi)
    assert values.keys() == FORMATS.keys() and to_words(123.456, "float32") == [0x42F6, 0xE979]
    wanted, items = {}, []
    for kind, value in values.items():
        for order in ORDERS:
            address = 100 + len(unit.holding)
            unit.put(address, value, kind, order)
            wanted[f"{kind}.{order}"] = float(value)
            items.append(f"{kind}.{order} holding {address} {kind} {order}")
    items += ["Frost Sensor\tINPUT  7 Int16", "b{2-4} input 0x9 bit2", "c{0-1} coil 0"]
    items += ["far coil 2100", "d discrete 3"]
    wanted.update({"Frost Sensor": -404, "b2": 0, "b3": 1, "b4": 0, "c0": 1, "c1": 0})
    server = serve(unit, serial)
    daemon = start_daemon(section(server, "\n  ".join(items).replace("\t", " ")))
    wait_for_newest(daemon, **wanted, far=1, d=1)
    assert daemon.source("modbus plc")["state"] == "connected" and not server.writes()


def test_a_marker_is_missing_before_it_is_scaled_and_nan_is_a_gap(serve, start_daemon):
    unit = Unit()
    unit.put(0, -999.9, "float32", "cdab")
    unit.put(2, 5, "float32", "cdab")
    rules = "[channel a]\nmissing = -999.9\nscale = 0.1\n"
    read = "a holding 0 float32, b holding 2 float32"
    daemon = start_daemon(section(serve(unit), read, order="cdab") + rules + QUICK_MODEL)
    wait_for_newest(daemon, a=-999.9, b=5)
    unit.put(0, 250, "float32", "cdab")
    unit.put(2, math.nan, "float32", "cdab")
    wait_for_newest(daemon, a=250, b=None)
    daemon.client.ok("write", values={"y": 1})
    (daemon.folder / "dump.csv").write_text(daemon.ctl("dump").stdout)
    rows = daemon.ctl("rows", "-c", daemon.config, "y", "dump.csv", cwd=daemon.folder).stdout
    assert float(rows.splitlines()[-1].split(",")[1]) == 25


def test_neighbours_share_a_request_and_a_gap_is_crossed_only_if_asked(serve, start_daemon):
    server = serve(Unit({address: address for address in range(400)}))
    read = "z holding 304 uint16, r{0-299} holding 0 uint16, low holding 1 bit0"
    daemon = start_daemon(section(server, read))
    wait_for_newest(daemon, r0=0, r125=125, r299=299, z=304, low=1)
    cycle = {(3, 0, 125), (3, 125, 125), (3, 250, 50), (3, 304, 1)}
    assert set(server.wait_for_requests(8)) == cycle
    daemon.configure(section(server, read, max_gap=4))
    daemon.client.ok("reload")
    wait_until(lambda: (1, 3, 250, 55) in server.requests, "a request across the gap")


def test_a_refused_block_is_split_and_merged_again_once_it_is_mended(serve, start_daemon):
    unit = Unit({address: address for address in range(16) if address != 5})
    server = serve(unit)
    daemon = start_daemon(section(server, "r{0-15} holding 0 uint16, x holding 40001 int16"))
    wait_for_newest(daemon, r4=4, r5=None, r6=6, r15=15)
    message = wait_for_problem(daemon, "cannot read r5 (holding 5): exception 2")
    assert "illegal data address" in message and "2 values are refused" in message
    assert len(set(server.wait_for_requests(20))) == 6
    unit.holding[5] = 55
    wait_for_newest(daemon, r5=55)
    wait_for_problem(daemon, "a manual's 40001 usually means the address 0")
    assert set(server.wait_for_requests(4)) == {(3, 0, 16), (3, 40001, 1)}


@on_both_lines
def test_each_fault_gives_one_gap_and_a_problem_and_passes(serve, start_daemon, serial):
    unit = Unit({0: 1, 10: 2})
    server = serve(unit, serial)
    read = "a holding 0 int16, b holding 10 int16"
    daemon = start_daemon(section(server, read, timeout="250ms"))
    noise = random.Random(1)
    faults = [
        ("tamper", lambda data: b"", "timed out"),
        ("tamper", lambda data: data[:-1], "timed out"),
        ("tamper", lambda data: noise.randbytes(300), "garbled"),
        ("delay", 0.3, "timed out"),
        ("exception", 6, "device busy"),
        ("exception", 11, "the gateway works"),
    ]
    for name, fault, words in faults:
        wait_for_newest(daemon, a=1, b=2)
        setattr(unit, name, fault)
        assert wait_for_problem(daemon, words).startswith("modbus plc: ")
        wait_for_newest(daemon, a=None, b=None)
        setattr(unit, name, 0)
    wait_for_newest(daemon, a=1, b=2)
    server.stop()
    wait_for_problem(daemon, "No such file" if serial else "Connection refused")
    wait_for_newest(daemon, a=None, b=None)
    server.start()
    wait_for_newest(daemon, a=1, b=2)
    values = daemon.values()
    assert set(values["a"]) == {1, None} and set(values["b"]) == {2, None}
    assert (None, None) not in zip(values["a"], values["a"][1:])


def assert_no_value_is_swapped(daemon):
    values = daemon.values()
    assert set(values["a"]) <= {1, None} and set(values["b"]) <= {2, None}


@pytest.mark.parametrize(
    "reads, delays",
    [
        (["a holding 0 int16, b holding 10 int16"], [0.8, 0.75, 0.3]),
        (["a holding 0 int16", "b holding 10 int16"], [0.8]),
    ],
    ids=["the reply to the retry is late too", "another section has the same unit"],
)
def test_a_late_serial_reply_is_never_taken_for_another(serve, start_daemon, reads, delays):
    unit = Unit({0: 1, 10: 2})
    server = serve(unit, serial=True)
    config = [section(server, read, f"s{n}", timeout="500ms") for n, read in enumerate(reads)]
    daemon = start_daemon("".join(config))
    wait_for_newest(daemon, a=1, b=2)
    unit.next_delays = {0: list(delays)}
    server.wait_for_requests(20)
    wait_for_newest(daemon, a=1, b=2)
    assert not unit.next_delays[0]
    assert_no_value_is_swapped(daemon)


def test_a_late_serial_reply_does_no_harm_after_a_restart(serve, start_daemon):
    unit = Unit({0: 1, 10: 2})
    server = serve(unit, serial=True)
    read = "a holding 0 int16, b holding 10 int16"
    daemon = start_daemon(section(server, read, timeout="200ms", every="500ms"))
    wait_for_newest(daemon, a=1, b=2)
    unit.delay, unit.next_delays = 0.02, {10: [1.5]}
    wait_for_problem(daemon, "timed out")
    daemon.configure(section(server, read, timeout="2s"))
    daemon.restart()
    server.wait_for_requests(10)
    wait_for_newest(daemon, a=1, b=2)
    assert_no_value_is_swapped(daemon)


def test_a_reply_that_is_too_late_for_probe_does_not_reach_the_daemon(serve, start_daemon):
    unit = Unit({0: 1, 1: 0, 2: 0, 3: 0, 10: 2, 11: 0, 12: 0, 13: 0})
    server = serve(unit, serial=True)
    daemon = start_daemon(section(server, "a holding 0 int64 cdab", timeout="1s"))
    wait_for_newest(daemon, a=1)
    unit.next_delays = {10: [1]}
    late = run("tanhctl", "probe", server.url, "holding", 10, "--timeout", "400ms", status=1)
    server.wait_for_requests(3)
    assert set(daemon.values()["a"]) - {None} == {1}
    assert "or allow a longer timeout" in late.stderr


def test_a_unit_that_answers_another_master_is_named(start_daemon):
    reply = bytes.fromhex("01 03 08 0000 0000 0000 0000 95d7")  # Four registers, and the CRC.
    master, slave = os.openpty()
    tty.setraw(slave)
    has_ended = threading.Event()

    def chatter():
        while not has_ended.wait(0.05):
            os.write(master, reply)

    thread = threading.Thread(target=chatter)
    thread.start()
    try:
        url = f"rtu://{os.ttyname(slave)}"
        probe = run("tanhctl", "probe", url, "holding", 0, status=1)
        daemon = start_daemon(f"[modbus plc]\nurl = {url}\nread = a holding 0 int64\n")
        wait_for_problem(daemon, "that the line has no other master")
        daemon.stop()
    finally:
        has_ended.set()
        thread.join()
        os.close(master)
        os.close(slave)
    assert "keeps sending late or unasked replies" in probe.stderr


def test_a_long_cycle_ends_though_another_section_keeps_upsetting_its_unit(serve, start_daemon):
    unit = Unit({10 * n: n for n in range(30)})
    unit.delay, unit.deaf_to = 0.04, 999
    server = serve(unit, serial=True)
    read = ", ".join(f"r{n} holding {10 * n} int16" for n in range(30))
    deaf = section(server, "x holding 999 int16", "deaf", timeout="50ms")
    daemon = start_daemon(deaf + section(server, read, timeout="500ms"))
    wait_for_problem(daemon, "modbus deaf: ")
    wait_for_newest(daemon, r29=29)


def test_a_device_that_closes_an_idle_connection_causes_no_gap(serve, start_daemon):
    server = serve(Unit({0: 1}))
    daemon = start_daemon(section(server, "a holding 0 int16", every="1s"))
    wait_until(lambda: daemon.source("modbus plc")["samples"] >= 2, "a cycle to have just ended")
    server.hang_up()
    server.wait_for_requests(1)
    assert set(daemon.values()["a"]) == {1} and server.connections == 2


def test_a_dead_unit_does_not_hold_up_the_others_on_its_line(serve, start_daemon):
    units = {1: Unit({0: 1}), 2: Unit({0: 2}), 3: Unit({0: 3})}
    units[2].tamper = lambda data: b""
    server = serve(units, serial=True)
    timeouts = {1: "1s", 2: "100ms", 3: "1s"}
    config = [
        section(server, f"u{n} holding 0 int16", f"s{n}", unit=n, timeout=timeouts[n])
        for n in units
    ]
    daemon = start_daemon("".join(config))
    wait_for_problem(daemon, "modbus s2: timed out: unit 2")
    wait_for_newest(daemon, u1=1, u3=3)
    server.wait_for_requests(4, unit=2)
    since = len(server.requests)
    server.wait_for_requests(20, unit=3)
    asked = [request[0] for request in server.requests[since:]]
    assert asked.count(2) <= asked.count(3) / 4 and asked.count(1) >= 10
    units[2].tamper = None
    wait_for_newest(daemon, u1=1, u2=2, u3=3)


def test_a_pause_holds_between_all_requests_on_a_shared_connection(serve, start_daemon):
    server = serve({1: Unit({0: 1}), 2: Unit({0: 2})})
    url = server.url + "?connection=shared"
    slow = section(server, "a holding 0 int16", "slow", url=url, pause="40ms")
    daemon = start_daemon(slow + section(server, "b holding 0 int16", url=url, unit=2))
    wait_for_problem(daemon, "its requests take longer than every = 20ms")
    seen = list(zip(server.times, (request[0] for request in server.requests)))
    waits = [b[0] - a[0] for a, b in zip(seen, seen[1:]) if 1 in (a[1], b[1])]
    assert min(waits) >= 0.04 and server.connections == 1


def test_a_reload_keeps_a_shared_port_and_frees_one_that_is_not_used(serve, start_daemon):
    server = serve({1: Unit({0: 1}), 2: Unit({0: 2, 1: 22})}, serial=True)
    first = section(server, "a holding 0 int16", "one")
    daemon = start_daemon(first + section(server, "b holding 0 int16", unit=2))

    def descriptors():
        found = set()
        for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # It has just been closed.
                if link.readlink() == server.port.resolve():
                    found.add(link.name)
        return found

    wait_for_newest(daemon, a=1, b=2)
    before = descriptors()
    daemon.configure(first + section(server, "b holding 1 int16", unit=2))
    daemon.client.ok("reload")
    wait_for_newest(daemon, b=22)
    assert "22" in daemon.ctl("probe", server.url, "holding", 1, "--unit", 2).stdout
    daemon.configure(first)
    daemon.client.ok("reload")
    server.wait_for_requests(3)
    assert descriptors() == before and before and set(daemon.values()["a"]) == {1}
    daemon.configure("")
    daemon.client.ok("reload")
    wait_until(lambda: not descriptors(), "the port to be closed")


def test_the_library_is_loaded_only_for_a_section(serve, start_daemon):
    daemon = start_daemon()
    maps = Path(f"/proc/{daemon.process.pid}/maps")
    assert "libmodbus" not in maps.read_text()
    daemon.configure(section(serve(Unit({0: 1})), "a holding 0 int16"))
    daemon.client.ok("reload")
    wait_for_newest(daemon, a=1)
    assert "libmodbus" in maps.read_text()


@on_both_lines
def test_probe_shows_each_decoding_and_what_a_manual_may_have_meant(serve, serial):
    unit = Unit({99: 7}, coils={4})
    unit.put(100, 123.456, "float32", "cdab")
    server = serve(unit, serial)

    def probe(*arguments, status=0):
        return run("tanhctl", "probe", server.url, *arguments, status=status).stdout

    found = json.loads(probe("holding", 100, "--json"))
    assert found["registers"] == [0xE979, 0x42F6] and "int64" not in found["values"]
    assert found["values"]["float32"]["cdab"] == 123.456
    assert found["values"]["int16"]["abcd"] == 0xE979 - 65536
    assert found["others"][0]["registers"][0] == 7
    assert "If the manual counts from 1, it means holding 99: 0007" in probe("holding", 100)
    for number in (40101, 400101):
        text = probe("holding", number, status=1)
        assert "it means holding 100: e979 42f6" in text and "123.456" in text
    assert "exception 2 from unit 1, illegal data address" in probe("input", 100, status=1)
    assert probe("coil", 4).startswith("coil 4: 1\n")
    unit.tamper = lambda data: b""
    silent = run("tanhctl", "probe", server.url, "coil", 0, "--timeout", "50ms", status=1)
    assert "gave no reply within 50ms" in silent.stderr and not server.writes()


@pytest.mark.parametrize(
    "keys, words",
    [
        ("read = a holding 1", "a register needs a type"),
        ("read = a holding 1 float", "a register needs a type"),
        ("read = a holding 1 bit16", "a register needs a type"),
        ("read = a coil 1 int16", "takes no type"),
        ("read = a 40001 int16", "a table (coil, discrete, input or holding)"),
        ("read = holding 1 int16", "expected a name"),
        ("read = a holding 400101 int16", "usually means holding 100"),
        ("read = a holding 65535 int32", "the last address is 65535"),
        ("read = a{0-9} holding 65530 int16", "the last address is 65535"),
        ("read = a coil 1, A coil 2", "reads the channel A already"),
        ("read = a holding 1 int16 b holding 2 int16", "a comma"),
        ("read = a holding 1 int16 *10", "set scale under [channel a]"),
        ("write = y.y input 1 int16", "only coils and holding registers"),
        ("write = y.yy holding 1 int16", 'did you mean "y.y"'),
        ("write = y.y coil 1", "does not fit in one bit"),
        ("write = y.y holding 1 float32, heartbeat holding 2 int16", "would overwrite y.y"),
        ("write = y.valid holding 1 bit2, heartbeat holding 1 bit2", "would overwrite y.valid"),
        ("write = y.valid holding 1 int16 *2", "takes a factor"),
        ("every = 1s", "it needs read or write"),
        ("read = a coil 1\nunit = 0", "unit must be 1 to 247"),
        ("read = a coil 1\n[modbus b]\nurl = rtu:///no/tty?baud=9601", "baud must be one of"),
        ("read = a coil 1\n[modbus b]\nurl = localhost:502", "expected tcp://"),
        ("read = a coil 1\n[modbus b]\nurl = rtu:///no/tty?stop=2\nread = b coil 1", "same port"),
    ],
)
def test_a_mistake_in_the_section_is_named(tmp_path, keys, words):
    (tmp_path / "tanhd.ini").write_text(f"{QUICK_MODEL}[modbus a]\nurl = rtu:///no/tty\n{keys}\n")
    assert words in run("tanhd", "-c", tmp_path / "tanhd.ini", "--check", status=2).stderr
