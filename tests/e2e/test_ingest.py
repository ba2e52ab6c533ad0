"""ingest.sock, as Telegraf's socket_writer and a shell's pipe use it."""

import os
import pty
import signal
import socket
import stat
import subprocess
import time

import pytest
from harness import QUICK_MODEL, ROOT, START, example, plant_truth, wait_until

NANOSECONDS = 10**9
SLOW_COMMITS = "[store]\ncommit_every = 1h\n"


def connect(daemon):
    sender = socket.socket(socket.AF_UNIX)
    sender.connect(str(daemon.ingest))
    return sender


def send(daemon, text):
    with connect(daemon) as sender:
        sender.sendall(text.encode())


def test_the_telegraf_example_learns_from_a_sender_that_never_reads(start_daemon):
    daemon = start_daemon("[store]\ncommit_every = 50ms\n" + example("telegraf.ini") + "steps=300")
    with connect(daemon) as sender:
        for i in range(2000):
            flow = 50 + i * 7 % 20
            line = f"boiler,unit=a flow_c={flow},pump=t,return_c={flow - 10}i"
            sender.sendall(f"{line} {(START + 60 * i) * NANOSECONDS}\nnonsense\n".encode())
        daemon.wait_for_source("ingest", samples=6000, rejects=2000)
        with pytest.raises(BlockingIOError):
            sender.recv(1, socket.MSG_DONTWAIT)
    daemon.ctl("train", "return")
    (output,) = daemon.client.ok("predict", model="return", at=START + 600)["outputs"].values()
    assert output["value"] == pytest.approx(50, abs=0.5)
    assert daemon.log().count("rejected") == 1
    assert stat.S_IMODE(daemon.ingest.stat().st_mode) == 0o660


def test_status_and_channels_say_why_there_is_no_data(daemon):
    send(daemon, f'tank level=0.8 {START * 1000}\npress note="jam"\nmeter w=31')
    source = daemon.wait_for_source("ingest", rejects=2, ignored=1, samples=0)
    assert "cut short" in source["last_reject"]["message"]
    (channel,) = daemon.client.ok("channels")["channels"]
    assert (channel["name"], channel["count"], channel["rejects"]) == ("tank.level", 0, 1)
    assert "looks like milliseconds" in daemon.ctl("channels").stdout
    assert "press.note: it is text" in daemon.ctl("status").stdout
    daemon.client.refused("bad_request", "write", values={"a": []})
    assert daemon.source("socket")["rejects"] == 1


def test_an_unclosed_quote_holds_an_open_stream_back_only_for_a_moment(daemon):
    with connect(daemon) as sender:
        sender.sendall(b'm s="open\nm v=1\n')
        daemon.wait_for_source("ingest", rejects=1, samples=1)
        sender.sendall(b"m v=2\nm v=3\n")
        daemon.wait_for_source("ingest", rejects=1, samples=3)
    assert daemon.values() == {"m.v": [1, 2, 3]}


def test_predictions_see_samples_that_are_still_waiting_for_the_disk(start_daemon):
    daemon = start_daemon(
        SLOW_COMMITS + QUICK_MODEL.replace("a, b", "m.a, m.b").replace("= y", "= m.y")
    )
    rows = [(i * 0.618 % 1 * 4 - 2, i * 0.414 % 1, (START + 3600 * i)) for i in range(200)]
    send(daemon, "".join(f"m a={a},b={b},y={plant_truth(a, b)} {t}000000000\n" for a, b, t in rows))
    daemon.wait_for_source("ingest", samples=600)
    assert daemon.client.ok("train", model="y")["rows"] == 200
    send(daemon, "m a=1,b=0.5\n")
    daemon.wait_for_source("ingest", samples=602)
    assert daemon.client.ok("status")["samples"] == 600
    output = daemon.client.ok("predict", model="y")["outputs"]["m.y"]
    assert output["value"] == pytest.approx(plant_truth(1, 0.5), abs=0.3)


def test_samples_are_committed_unasked_and_on_stopping(start_daemon):
    daemon = start_daemon("[store]\ncommit_every = 100ms\n")
    send(daemon, "m v=1\n")
    wait_until(lambda: daemon.client.ok("status")["samples"] == 1, "the commit")
    daemon.configure(SLOW_COMMITS)
    daemon.restart(signal.SIGKILL)
    with connect(daemon) as sender:
        sender.sendall(b"m v=2\n")
        daemon.wait_for_source("ingest", samples=1)
        sender.sendall(b"m v=3\n")
        daemon.stop()
    assert not daemon.ingest.exists()
    assert daemon.start().values() == {"m.v": [1, 2, 3]}


def test_a_later_write_wins_over_a_waiting_line(start_daemon):
    daemon = start_daemon(SLOW_COMMITS)
    send(daemon, f"m v=1 {START * NANOSECONDS}\n")
    daemon.wait_for_source("ingest", samples=1)
    daemon.client.ok("write", time=START, values={"m.v": 2})
    assert daemon.values() == {"m.v": [2]}


def test_a_flood_is_slowed_down_and_nothing_is_lost(daemon):
    fields = ",".join(f"f{i}=1" for i in range(10))
    send(daemon, "".join(f"m {fields} {START * NANOSECONDS + i}\n" for i in range(15000)))
    daemon.wait_for_source("ingest", samples=150000)
    daemon.client.ok("write", values={})
    assert daemon.client.ok("status")["samples"] == 150000


def test_the_serial_example_pipes_a_port_in(daemon):
    device, port = pty.openpty()
    script = [ROOT / "config" / "examples" / "serial.sh", os.ttyname(port), daemon.ingest]
    with subprocess.Popen(script, start_new_session=True) as pipe:

        def has_come():
            os.write(device, b"booting\r\n21.5, -48\r\n")
            time.sleep(0.05)
            return daemon.source("ingest")["samples"]

        try:
            wait_until(has_come, "a reading")
        finally:
            os.killpg(pipe.pid, signal.SIGTERM)
    os.close(device)
    os.close(port)
    values = {channel: set(each) for channel, each in daemon.values().items()}
    assert values == {"rig.temperature": {21.5}, "rig.humidity": {-48}}
