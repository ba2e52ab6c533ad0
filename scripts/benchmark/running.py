"""A real daemon for the benchmarks to measure."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

try:
    import tanhd
except ModuleNotFoundError:  # It is not installed, and the client needs no building.
    sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
    import tanhd

BUILD = Path(os.environ.get("TANHD_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()


@dataclass
class Daemon:
    folder: Path
    pid: int
    build: Path

    def connect(self, name: str) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.folder / name))
        except OSError:
            connection.close()
            raise
        return connection

    @cached_property
    def client(self) -> tanhd.Client:
        return tanhd.Client(self.folder / "tanhd.sock", timeout=600)

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1.024e-3

    def bytes_written(self) -> int:
        counts = Path(f"/proc/{self.pid}/io").read_text()
        return max(map(int, re.findall(r"^(?:wchar|write_bytes): (\d+)", counts, re.MULTILINE)))

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def is_listening(daemon: Daemon) -> bool:
    try:
        daemon.connect("tanhd.sock").close()
    except OSError:
        return False
    return True


@contextmanager
def start_daemon(folder: Path, config: str, build: Path = BUILD) -> Iterator[Daemon]:
    """Its state, sockets and log are in the folder."""
    (folder / "tanhd.ini").write_text("[daemon]\nstate = .\nsocket = tanhd.sock\n" + config)
    command = [str(build / "bin/tanhd"), "-c", str(folder / "tanhd.ini")]
    with open(folder / "log", "ab") as log, subprocess.Popen(command, stderr=log) as process:
        daemon = Daemon(folder, process.pid, build)
        try:
            while not is_listening(daemon):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.0002)
            yield daemon
        finally:
            process.terminate()
