"""Runs the real programs in a temporary folder, and talks to the daemon as any client would."""

import contextlib
import ctypes
import json
import math
import os
import re
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import pytest

import tanhd

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TANHD_BIN") or ROOT / "build" / "bin").resolve()

# Only a failing test waits this long.
DEADLINE_SECONDS = float(os.environ.get("TANHD_TEST_DEADLINE", "120"))

START = int(datetime(2001, 1, 1, tzinfo=timezone.utc).timestamp())
HOUR = 3600

# For tests that take long, such as by much training, which sanitizers slow down twentyfold.
SKIPS_SLOW = bool(os.environ.get("TANHD_SKIP_SLOW"))
slow = pytest.mark.skipif(SKIPS_SLOW, reason="TANHD_SKIP_SLOW is set")

# Sanitizers keep freed memory, and reserve terabytes.
measures_memory = pytest.mark.skipif(SKIPS_SLOW, reason="a sanitizer distorts memory use")

# Every daemon that the test starts gets this setting.
with_and_without_packing = pytest.mark.parametrize("pack_after", [None, "0s"])

# A model that trains in a moment, on the channels of `plant_rows`.
QUICK_MODEL = """
[model y]
inputs = a, b
target = y
step = 1h
steps = 300
members = 2
"""


def plant_truth(a, b):
    return 10 + 3 * math.sin(a) + 2 * b


def plant_values(i):
    a, b = (i * 0.618034 % 1) * 4 - 2, i * 0.414214 % 1
    return {"a": a, "b": b, "y": plant_truth(a, b)}


def plant_rows(count, first=0):
    """Hourly samples of a, b and y from 2001 on, for a write request."""
    return [
        {"time": START + i * HOUR, "values": plant_values(i)} for i in range(first, first + count)
    ]


def write_table(path, rows):
    """Saves a list of dicts as a CSV file with a header."""
    lines = [",".join(rows[0])] + [",".join(str(cell) for cell in row.values()) for row in rows]
    path.write_text("\n".join(lines) + "\n")
    return path


def data_file(name):
    """A file of the public data sets. Skips the test if they are not at hand."""
    folder = os.environ.get("TANHD_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"needs {name} in the folder that TANHD_DATA names")
    return Path(folder) / name


def check_layered_backend(status):
    """Where a GPU is expected, the fused kernel must have said why it left the work to cuda-blas."""
    if os.environ.get("TANHD_EXPECT_BACKEND", "").startswith("cuda"):
        assert status["backend"] == "cuda-blas", status
        assert "the fused kernel" in status["passed_over"][0]["reason"]


def wait_until(condition, what):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    pause = 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.02)
    return result


def run(program, *arguments, status=0, env=None, **options):
    """Runs tanhd or tanhctl to its end, and checks its exit status."""
    result = subprocess.run(
        [BIN / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def query_through_extension(database, sql):
    command = [BIN.parent / "tests/query_store", BIN.parent / "lib/tanhd_sqlite", database, sql]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise sqlite3.OperationalError(result.stderr)
    read = {"i": int, "f": float.fromhex, "t": lambda t: bytes.fromhex(t).decode()}
    return [
        tuple(None if word == "n" else read[word[0]](word[1:]) for word in line.split())
        for line in result.stdout.splitlines()
    ]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def bound_by_permissions(action):
    """Root overrides file modes, but not in the children of a thread that has given that up."""

    def in_own_thread():
        pr_capbset_drop, cap_dac_override, cap_dac_read_search = 24, 1, 2
        for power in (cap_dac_override, cap_dac_read_search):
            if os.geteuid() == 0 and ctypes.CDLL(None).prctl(pr_capbset_drop, power, 0, 0, 0):
                pytest.skip("root may not give up its power over file modes here")
        return action()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(in_own_thread).result()


def example(name):
    """The text of a configuration that ships."""
    return (ROOT / "config" / "examples" / name).read_text()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def system_errors():
    """Tests of the wire tell the system's errors apart, which the package sums up."""
    try:
        yield
    except (tanhd.Unreachable, tanhd.ConnectionLost) as error:
        raise error.__cause__ from None


class Client(tanhd.Connection):
    """The package's connection, with the socket's own words and its replies as they come."""

    def __init__(self, path):
        with system_errors():
            super().__init__(path, DEADLINE_SECONDS)
        self.lines = self.socket.makefile("rb")  # Unparsed. It misses what receive() has read.

    def close(self):
        self.lines.close()
        super().close()

    def send(self, *requests):
        with system_errors():
            super().send(*requests)

    def call(self, op, **fields):
        self.send({"op": op, **fields})
        return self.receive()

    def ok(self, op, **fields):
        reply = self.call(op, **fields)
        assert reply["ok"], reply
        return reply

    def refused(self, code, op, **fields):
        """Expects that error code, and returns the message."""
        reply = self.call(op, **fields)
        assert not reply["ok"] and reply["error"]["code"] == code, reply
        return reply["error"]["message"]


class Daemon:
    """A tanhd with its own configuration, state and socket. `client` is connected while it runs."""

    def __init__(self, folder, config, env=None, pack_after=None):
        self.pack_after = pack_after
        self.folder = folder
        self.config = folder / "tanhd.ini"
        self.state = folder / "state"
        self.database = self.state / "tanhd.db"
        self.socket = folder / "tanhd.sock"
        self.ingest = folder / "ingest.sock"
        self.env = env or {}
        self.process = None
        self.client = None
        self._clients = []
        self.configure(config)

    def configure(self, config):
        if self.pack_after:
            config = config if "[store]\n" in config else f"{config}\n[store]\n"
            config = config.replace("[store]\n", f"[store]\npack_after = {self.pack_after}\n")
        self.config.write_text(f"[daemon]\nstate = state\nsocket = tanhd.sock\n\n{config}")

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [BIN / "tanhd", "-c", self.config], stderr=log, env={**os.environ, **self.env}
            )
        self.client = wait_until(self._try_to_connect, "the daemon to listen")
        return self

    def _try_to_connect(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.connect()
        except (FileNotFoundError, ConnectionRefusedError):
            return None

    def connect(self):
        self._clients.append(Client(self.socket))
        return self._clients[-1]

    def python(self, **options):
        """A tanhd.Client, as a user's program has it. It outlives a restart."""
        return tanhd.Client(self.socket, **{"timeout": DEADLINE_SECONDS, **options})

    def stop(self, how=signal.SIGTERM):
        """Unless it is killed, it must exit cleanly, which includes the sanitizers' verdict."""
        process, self.process = self.process, None
        process.send_signal(how)
        try:
            status = process.wait(DEADLINE_SECONDS)
        finally:
            process.kill()
            while self._clients:
                self._clients.pop().close()
        assert status == (-how if how == signal.SIGKILL else 0), self.log()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def ctl(self, *arguments, **options):
        return run("tanhctl", "-s", self.socket, *arguments, **options)

    def ctl_json(self, *arguments, **options):
        return json.loads(self.ctl("--json", *arguments, **options).stdout)

    def model(self, name):
        """Its part of `status`."""
        return self.client.ok("status")["models"][name]

    def source(self, name):
        """Its part of `status`."""
        return self.client.ok("status")["sources"][name]

    def store(self):
        """Its part of `status`."""
        return self.client.ok("status")["store"]

    def state_size(self):
        """Of the files that max_size is about."""
        size = 0
        for file in self.state.iterdir():
            with contextlib.suppress(FileNotFoundError):
                size += file.stat().st_size if file.is_file() else 0
        return size

    def is_packed(self):
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE sql LIKE '%tanhd_sqlite'"))

    def query(self, sql):
        if "FROM samples" in sql and self.is_packed():
            return query_through_extension(self.database, sql)
        with contextlib.closing(sqlite3.connect(self.database, isolation_level=None)) as database:
            return database.execute(sql).fetchall()

    def feed(self, lines):
        """Sends text to ingest.sock, and returns once the daemon has read all of it."""
        with socket.socket(socket.AF_UNIX) as sender:
            sender.settimeout(DEADLINE_SECONDS)
            sender.connect(str(self.ingest))
            sender.sendall(lines.encode())
            sender.shutdown(socket.SHUT_WR)
            assert sender.recv(1) == b""

    def figure(self, file, name):
        """A number from the kernel's account of the process, such as ("status", "VmRSS")."""
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])

    def wait_for_source(self, name, **fields):
        def source_if_met():
            source = self.source(name)
            return source if fields.items() <= source.items() else None

        return wait_until(source_if_met, f"{name} to have {fields}")

    def samples(self):
        """All that it has taken, as (channel, nanoseconds, value). A write commits the rest."""
        self.client.ok("write", values={})
        return self.query("SELECT channel, time, value FROM samples ORDER BY 1, 2")

    def values(self):
        """The same without the times, as a list for each channel."""
        values = {}
        for channel, _, value in self.samples():
            values.setdefault(channel, []).append(value)
        return values

    def wait_for_model(self, name, condition, what):
        def status_if_met():
            status = self.model(name)
            return status if condition(status) else None

        return wait_until(status_if_met, what)

    def wait_for_version(self, name, version=1):
        return self.wait_for_model(
            name, lambda status: status["version"] >= version, f"version {version} of {name}"
        )

    def trainers(self):
        """The process ids of its children that are alive."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            except (OSError, ValueError):
                continue
            if int(parent) == self.process.pid and state != "Z":
                found.append(int(stat.parent.name))
        return found
