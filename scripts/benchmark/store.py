#!/usr/bin/env python3
"""Measures the store: its size, its wear on the disk, reading it, and filling it.

Each figure is taken with packing on and off. Another build, such as the last release's, and
Debian's victoria-metrics can be measured beside it in the same run.
"""

import argparse
import http.client
import math
import random
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import ingest
from running import BUILD, Daemon, start_daemon
from tasks import LOAD, NOX, OCCUPANCY, ROOM, Task

FILES = {"turbine": NOX, "Tetouan": LOAD, "SML": ROOM, "occupancy": OCCUPANCY}
START = 1_600_000_000
NANOSECONDS = 10**9
JITTER = 200_000  # Nanoseconds, as a sender's timer and the daemon's wake-up have together.
COMMIT_EVERY = 5  # Seconds, as by default.
REPEATS = 3
ROUND_INPUTS = {"one input": "m.a", "two inputs": "m.a, m.b"}

Series = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Contender:
    name: str
    build: Path
    config: str

    @contextmanager
    def running(self, parent: Path, more_config: str = "") -> Iterator[Daemon]:
        with (
            tempfile.TemporaryDirectory(dir=parent) as folder,
            start_daemon(Path(folder), self.config + more_config, self.build) as daemon,
        ):
            yield daemon


class Victoria:
    """A victoria-metrics of our own on the loopback interface. It acknowledges before it syncs."""

    def __init__(self, folder: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.folder = folder
        options = [f"-storageDataPath={folder}", f"-httpListenAddr=127.0.0.1:{self.port}"]
        command = ["victoria-metrics", *options, "-retentionPeriod=100y", "-loggerLevel=FATAL"]
        self.process = subprocess.Popen(command)
        while self.process.poll() is None:
            try:
                self.ask("/health")
                return
            except ConnectionError:
                time.sleep(0.05)
        raise RuntimeError("victoria-metrics has not started")

    def ask(self, path: str, body: bytes | None = None) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        assert reply.status < 300, text
        return text

    def total(self, metric: str) -> int:
        lines = self.ask("/metrics").splitlines()
        return round(sum(float(line.split()[-1]) for line in lines if line.startswith(metric)))

    def store(self, lines: bytes, samples: int) -> None:
        self.ask("/write", lines)
        while self.total("vm_rows_added_to_storage_total") < samples:
            time.sleep(0.005)
        self.ask("/internal/force_flush")

    def merge(self) -> None:
        self.ask("/internal/force_merge")
        time.sleep(1)
        while self.total("vm_active_force_merges"):
            time.sleep(0.1)

    def stop(self) -> int:
        """Returns the bytes of its files."""
        self.process.terminate()
        self.process.wait()
        files = (file for part in ("data", "indexdb") for file in (self.folder / part).rglob("*"))
        return sum(file.stat().st_size for file in files if file.is_file())


@contextmanager
def start_victoria(parent: Path) -> Iterator[Victoria]:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        victoria = Victoria(Path(folder))
        try:
            yield victoria
        finally:
            victoria.stop()


def send_lines(daemon: Daemon, lines: str) -> None:
    """Returns once they are committed."""
    with daemon.connect("ingest.sock") as connection:
        connection.sendall(lines.encode())
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    daemon.client.write({})


def import_files(daemon: Daemon, task: Task, data: Path) -> None:
    timing = [] if task.has_times else ["--every", "1h", "--start", "2011-01-01"]
    command = [daemon.build / "bin/tanhctl", "-s", daemon.folder / "tanhd.sock", "import", *timing]
    command += [data / name for name in task.files]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def read_series(daemon: Daemon) -> Series:
    """Of a store that is not packed. Times are in nanoseconds."""
    series: Series = {}
    with closing(sqlite3.connect(daemon.folder / "tanhd.db")) as database:
        query = "SELECT channel, time, value FROM samples ORDER BY 1, 2"
        for channel, at, value in database.execute(query):
            series.setdefault(channel, []).append((at, value))
    return series


def as_lines(series: Series, times: Sequence[int]) -> list[str]:
    rows = zip(*([value for _, value in each] for each in series.values()), strict=True)
    fields = (",".join(f"c{c}={value!r}" for c, value in enumerate(row)) for row in rows)
    return [f"plant {row} {at}\n" for row, at in zip(fields, times, strict=True)]


def arrival_times(count: int) -> list[int]:
    """A second apart, as the daemon would date them. They are sent along, to spare the waiting."""
    chance = random.Random(1)
    return [(START + i) * NANOSECONDS + round(chance.gauss(0, JITTER)) for i in range(count)]


def trickle(daemon: Daemon, lines: list[str]) -> None:
    for first in range(0, len(lines), COMMIT_EVERY):
        send_lines(daemon, "".join(lines[first : first + COMMIT_EVERY]))


def time_round(daemon: Daemon, model: str) -> float:
    start = time.perf_counter()
    assert daemon.client.train(model, force=True).rows == 7200
    return time.perf_counter() - start


def size_after(contender: Contender, parent: Path, fill: Callable[[Daemon], None]) -> float:
    """Bytes for each sample, of the whole database once the daemon has stopped."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        with start_daemon(Path(folder), contender.config, contender.build) as daemon:
            fill(daemon)
            samples = daemon.client.status().samples
        return (Path(folder) / "tanhd.db").stat().st_size / samples


@dataclass
class Bench:
    contenders: list[Contender]
    folder: Path
    has_victoria: bool

    def report(self, what: str, figures: list[float], form: str, peer: float | None = None) -> None:
        cells = [format(figure, form) for figure in figures]
        if self.has_victoria:
            cells.append("" if peer is None else format(peer, form))
        print(f"| {what} | {' | '.join(cells)} |", flush=True)

    def size(self, what: str, fill: Callable[[Daemon], None], lines: list[str]) -> None:
        figures = [size_after(each, self.folder, fill) for each in self.contenders]
        peer = None
        if self.has_victoria:
            samples = sum(line.count("=") for line in lines)
            with start_victoria(self.folder) as victoria:
                victoria.store("".join(lines).encode(), samples)
                victoria.merge()
                peer = victoria.stop() / samples
        self.report(f"Bytes stored for a sample: {what}", figures, ".2f", peer)

    def sizes_of(self, name: str, task: Task, data: Path) -> None:
        with Contender("plain", BUILD, "").running(self.folder) as daemon:
            import_files(daemon, task, data)
            series = read_series(daemon)
        times = [at for at, _ in next(iter(series.values()))]
        self.size(name, lambda daemon: import_files(daemon, task, data), as_lines(series, times))
        live = as_lines(series, arrival_times(len(times)))
        self.size(f"{name}, as a trickle", lambda daemon: trickle(daemon, live), live)

    def wear(self, channels: int, seconds: int) -> None:
        """Counts what the kernel sends to the disk or what the daemon writes, whichever is more."""
        chance = random.Random(2)
        values = [chance.uniform(0, 100) for _ in range(channels)]
        lines = []
        for at in arrival_times(seconds):
            values = [value + chance.gauss(0, 0.3) for value in values]
            lines.append(f"plant {','.join(f'c{c}={v:.3f}' for c, v in enumerate(values))} {at}\n")
        figures = []
        for contender in self.contenders:
            with contender.running(self.folder) as daemon:
                trickle(daemon, lines)
                figures.append(daemon.bytes_written() / (channels * seconds))
        self.report(f"Bytes written for a sample: {channels:,} channels at 1 Hz", figures, ",.0f")

    def round_seconds(self, contender: Contender, rate: int) -> list[float]:
        """For the default model on two hours of one input, and of two. Labels come each second."""
        model = "[training]\ndevice = cpu\n"
        for name, inputs in ROUND_INPUTS.items():
            model += f"[model {name}]\ninputs = {inputs}\ntarget = m.y\nstep = 1s\n"
        chance = random.Random(3)
        noise = [chance.gauss(0, 0.05) for _ in range(9973)]
        with contender.running(self.folder, model) as daemon:
            daemon.client.pause()
            for minute in range(120):
                lines = []
                for second in range(START + 60 * minute, START + 60 * (minute + 1)):
                    a, b, end = math.sin(second / 50), math.cos(second / 170), second * NANOSECONDS
                    for i, e in enumerate(chance.sample(noise, rate)):
                        at = end - (rate - 1 - i) * NANOSECONDS // rate
                        lines.append(f"m a={a + e:.3f},b={b - e:.3f} {at}\n")
                    lines.append(f"m y={a * b:.3f} {end}\n")
                send_lines(daemon, "".join(lines))
            return [median(time_round(daemon, name) for _ in range(7)) for name in ROUND_INPUTS]

    def rounds(self) -> None:
        slow = [self.round_seconds(each, 1) for each in self.contenders]
        fast = [self.round_seconds(each, 1000) for each in self.contenders]
        for i, name in enumerate(ROUND_INPUTS):
            ratios = [a[i] / b[i] for a, b in zip(fast, slow, strict=True)]
            self.report(f"Seconds for a round on {name} at 1 Hz", [each[i] for each in slow], ".2f")
            self.report("The same at 1 kHz, as a multiple", ratios, ".1f")

    def ingest_seconds(self, contender: Contender, file: str) -> float:
        with contender.running(self.folder) as daemon:
            start = time.perf_counter()
            if file == "table.csv":
                ingest.import_table(daemon, self.folder / file)
            else:
                ingest.stream(daemon, self.folder / file)
            return time.perf_counter() - start

    def victoria_seconds(self, file: str, samples: int) -> float:
        lines = (self.folder / file).read_bytes()
        with start_victoria(self.folder) as victoria:
            start = time.perf_counter()
            victoria.store(lines, samples)
            return time.perf_counter() - start

    def ingest(self, rows: int) -> None:
        """The contenders take turns, so that they share whatever else the machine is doing."""
        ingest.write_inputs(self.folder, rows)
        samples = rows * ingest.CHANNELS
        for what, (_, file) in ingest.SOURCES.items():
            if what.startswith("HTTP"):
                continue
            turns = [
                [self.ingest_seconds(each, file) for each in self.contenders]
                for _ in range(REPEATS)
            ]
            peer = None
            if self.has_victoria and file != "table.csv":
                peer = samples / median(self.victoria_seconds(file, samples) for _ in turns)
            rates = [samples / median(seconds) for seconds in zip(*turns, strict=True)]
            self.report(f"Samples a second: {what}", rates, ",.0f", peer)


def main() -> None:
    parts = ["size", "wear", "round", "ingest"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--data", type=Path, help="the public data sets, for the sizes")
    parser.add_argument("--baseline", type=Path, help="another build folder, with bin/tanhd")
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary one")
    parser.add_argument("--seconds", type=int, default=1100, help="of the trickle that wears")
    options = parser.parse_args()
    if "size" in options.only and not options.data:
        parser.error("the sizes need --data")
    contenders = [
        Contender("`0s`", BUILD, "[store]\npack_after = 0s\n"),
        Contender("`never`", BUILD, ""),
        *([Contender("Baseline", options.baseline.resolve(), "")] if options.baseline else []),
    ]
    has_victoria = shutil.which("victoria-metrics") is not None
    names = [each.name for each in contenders] + ["VictoriaMetrics"] * has_victoria
    print(f"| | {' | '.join(names)} |\n" + "|---" * (1 + len(names)) + "|")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(contenders, Path(folder), has_victoria)
        for name, task in FILES.items() if "size" in options.only else ():
            bench.sizes_of(name, task, options.data)
        for channels in (100, 1000, 10_000) if "wear" in options.only else ():
            bench.wear(channels, options.seconds)
        if "round" in options.only:
            bench.rounds()
        if "ingest" in options.only:
            bench.ingest(rows=100_000)


if __name__ == "__main__":
    main()
