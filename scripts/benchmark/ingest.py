#!/usr/bin/env python3
"""Times samples from each bulk source to the disk, beside a bare SQLite insert loop."""

import argparse
import http.client
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from running import BUILD, Daemon, start_daemon

CHANNELS = 32
START = 978307200
LINES_IN_A_POST = 1000  # As Telegraf sends them.


def write_inputs(folder: Path, rows: int) -> None:
    with (
        open(folder / "table.csv", "w") as table,
        open(folder / "wide", "w") as wide,
        open(folder / "narrow", "w") as narrow,
    ):
        table.write("time," + ",".join(f"plant.c{c}" for c in range(CHANNELS)) + "\n")
        for row in range(rows):
            values = [f"{(row * 31 + c * 17) % 9973 / 7:.3f}" for c in range(CHANNELS)]
            fields = [f"c{c}={value}" for c, value in enumerate(values)]
            table.write(f"{START + row},{','.join(values)}\n")
            wide.write(f"plant,unit=a {','.join(fields)} {START + row}000000000\n")
            narrow.writelines(f"plant,unit=a {field} {START + row}000000000\n" for field in fields)


def stream(daemon: Daemon, path: Path) -> None:
    """The daemon hangs up once it has read it all, and a write commits what is left."""
    with daemon.connect("ingest.sock") as connection, open(path, "rb") as lines:
        connection.sendfile(lines)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    daemon.client.write({})


def post(daemon: Daemon, path: Path) -> None:
    connection = http.client.HTTPConnection("localhost")
    connection.sock = daemon.connect("http.sock")
    with open(path, "rb") as lines:
        while body := b"".join(islice(lines, LINES_IN_A_POST)):
            connection.request("POST", "/api/v2/write", body)
            connection.getresponse().read()
    connection.close()


def import_table(daemon: Daemon, path: Path) -> None:
    command = [daemon.build / "bin/tanhctl", "-s", daemon.folder / "tanhd.sock", "import", path]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


SOURCES: dict[str, tuple[Callable[[Daemon, Path], None], str]] = {
    "`ingest.sock`, 32 fields a line": (stream, "wide"),
    "`ingest.sock`, 1 field a line": (stream, "narrow"),
    "HTTP, 1,000 lines of 32 fields at a time": (post, "wide"),
    "`tanhctl import`": (import_table, "table.csv"),
}


def time_bare_loop(folder: Path, rows: int) -> float:
    (folder / "bare").mkdir()
    command = [BUILD / "benchmark/bare_insert", folder / "bare/db", CHANNELS, rows]
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True)
    seconds = time.perf_counter() - start
    shutil.rmtree(folder / "bare")
    return seconds


def measure(folder: Path, rows: int) -> None:
    samples = rows * CHANNELS
    write_inputs(folder, rows)
    bare = time_bare_loop(folder, rows)
    print(f"| Bare SQLite | {samples:,} | {samples / bare:,.0f} | 1 | |", flush=True)
    for name, (send, file) in SOURCES.items():
        with (
            tempfile.TemporaryDirectory(dir=folder) as state,
            start_daemon(Path(state), "[http]\nlisten = http.sock\n") as daemon,
        ):
            start = time.perf_counter()
            send(daemon, folder / file)
            seconds = time.perf_counter() - start
            assert daemon.client.status().samples == samples
            figures = f"{samples / seconds:,.0f} | {bare / seconds:.2f}"
            print(
                f"| {name} | {samples:,} | {figures} | {daemon.megabytes('VmHWM'):.0f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 300_000], help="of 32")
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary one")
    options = parser.parse_args()
    print("| | Samples | Each second | Of the bare loop | Daemon's peak MB |\n" + "|---" * 5 + "|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            measure(Path(folder), rows)


if __name__ == "__main__":
    main()
