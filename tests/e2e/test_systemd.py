"""The daemon's side of systemd: notifications, the watchdog, passed sockets and the journal."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BIN, DEADLINE_SECONDS, QUICK_MODEL, Client, Daemon, plant_rows, wait_until


class Manager:
    """A notify socket, as systemd has."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.socket.settimeout(DEADLINE_SECONDS)
        self.env = {"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "150000"}

    def await_line(self, start):
        """Returns all lines up to the first that starts so."""
        lines = []
        while not (lines and any(line.startswith(start) for line in lines)):
            lines += self.socket.recv(4096).decode().split("\n")
        return lines

    def drain(self):
        self.socket.settimeout(0.3)
        try:
            with contextlib.suppress(socket.timeout):
                for _ in range(50):
                    self.socket.recv(4096)
                return False
            return True
        finally:
            self.socket.settimeout(DEADLINE_SECONDS)


@pytest.fixture
def manager(daemon_folder):
    manager = Manager(daemon_folder / "notify")
    with manager.socket:
        yield manager


def test_it_reports_readiness_status_reloads_and_its_stop(start_daemon, manager):
    daemon = start_daemon(QUICK_MODEL, {**manager.env, "WATCHDOG_USEC": "0"})
    assert manager.await_line("READY=1") == ["STATUS=0 of 1 models serving, 0 samples", "READY=1"]
    daemon.client.ok("write", samples=plant_rows(50))
    daemon.wait_for_version("y")
    daemon.process.send_signal(signal.SIGHUP)
    lines = manager.await_line("READY=1")
    assert "RELOADING=1" in lines and "STATUS=1 of 1 models serving, 150 samples" in lines

    daemon.configure("[nonsense]\nkey = 1\n")
    daemon.client.refused("bad_config", "reload")
    assert "Kept the old configuration" in manager.await_line("READY=1")[-2]
    daemon.feed("last word=1\n")
    daemon.stop()
    assert manager.await_line("STOPPING=1")
    assert daemon.query("SELECT value FROM samples WHERE channel = 'last.word'") == [(1,)]


def test_the_watchdog_is_fed_only_while_the_loop_runs(start_daemon, manager):
    daemon = start_daemon(QUICK_MODEL, manager.env)
    for _ in range(3):
        manager.await_line("WATCHDOG=1")
    daemon.process.send_signal(signal.SIGSTOP)
    fell_silent = manager.drain()
    daemon.process.send_signal(signal.SIGCONT)
    assert fell_silent and manager.await_line("WATCHDOG=1")
    manager.socket.close()


def test_a_start_that_fails_is_never_ready(daemon, manager):
    command = [BIN / "tanhd", "-c", daemon.config]
    assert subprocess.run(command, env={**os.environ, **manager.env}, check=False).returncode == 1
    assert "READY=1" not in manager.await_line("STOPPING=1")


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs systemd's tools")
@pytest.mark.parametrize("order", [1, -1])
def test_it_serves_the_sockets_that_it_is_passed_and_leaves_them_in_place(daemon_folder, order):
    daemon = Daemon(daemon_folder, QUICK_MODEL)
    paths = [daemon.socket, daemon.ingest, daemon_folder / "other.sock"][::order]
    command = ["systemd-socket-activate", *(f"--listen={path}" for path in paths)]
    with open(daemon_folder / "log", "wb") as log:
        daemon.process = subprocess.Popen(
            [*command, BIN / "tanhd", "-c", daemon.config], stderr=log
        )
    try:
        wait_until(lambda: daemon.log().count("Listening on") == 3, "the sockets")
        files = [path.stat().st_ino for path in paths]
        daemon.feed("early value=1\n")
        daemon.client = Client(daemon.socket)
        assert daemon.values() == {"early.value": [1]}
        daemon.client.ok("write", samples=plant_rows(50))
        daemon.wait_for_version("y")
        daemon.client.close()
    finally:
        daemon.stop()
    assert [path.stat().st_ino for path in paths] == files
    assert 'other.sock", which the configuration does not name' in daemon.log()


def test_lines_for_the_journal_carry_their_priority(daemon_folder):
    daemon = Daemon(daemon_folder, "[nonsense]\nkey = 1\n")
    log = daemon_folder / "log"
    log.touch()
    own = f"{log.stat().st_dev}:{log.stat().st_ino}"
    for stream in (own, "1:1"):
        with open(log, "ab") as file:
            env = {**os.environ, "JOURNAL_STREAM": stream}
            subprocess.run([BIN / "tanhd", "-c", daemon.config], stderr=file, env=env, check=False)
    assert [line[:10] for line in daemon.log().splitlines()] == ["<3>error: ", "tanhd: err"]

    daemon.configure("")
    daemon.env = {"JOURNAL_STREAM": own}
    daemon.start().feed("nonsense\n")
    daemon.stop()
    assert [line[:3] for line in daemon.log().splitlines()[2:]] == ["<6>", "<4>", "<6>"]


def test_the_trainer_is_the_first_to_go_when_memory_is_short(trained):
    (trainer,) = trained.trainers()
    assert Path(f"/proc/{trainer}/oom_score_adj").read_text() == "1000\n"
