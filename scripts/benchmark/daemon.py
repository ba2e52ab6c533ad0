#!/usr/bin/env python3
"""Measures the daemon as a whole: its latency, its memory, and how it scales with its store."""

import argparse
import json
import math
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from running import BUILD, Daemon, start_daemon

INPUTS = [f"plant.c{c}" for c in range(8)]
CONFIG = f"""
[channel *]
hold = 1d
[model y]
inputs = {", ".join(INPUTS)}
target = y
step = 1s
"""
ROWS = 20_000
START = 978307200
PREDICT = json.dumps({"op": "predict", "model": "y"}, separators=(",", ":"))
REPEATS = 7


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def write_history(daemon: Daemon, channels: list[str]) -> None:
    for first in range(0, ROWS, 5000):
        rows = []
        for row in range(first, first + 5000):
            values = [math.sin(row * (c + 1) * 0.618) for c in range(len(channels) - 1)]
            rows.append([START + row, *values, math.tanh(sum(values))])
        daemon.client.call("write", channels=channels, rows=rows)


def train(daemon: Daemon) -> None:
    """Leaves the model serving, with fresh inputs, and with no round due."""
    daemon.client.pause()
    write_history(daemon, [*INPUTS, "y"])
    daemon.client.train("y")
    daemon.client.write(dict.fromkeys(INPUTS, 0.25))


def time_lines(mode: str, path: Path, *numbers: int, line: str = PREDICT) -> list[float]:
    command = [BUILD / "benchmark/round_trip", mode, path, line, *numbers]
    return [
        float(word) for word in subprocess.check_output([str(part) for part in command]).split()
    ]


@contextmanager
def meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    ended = threading.Event()
    thread = threading.Thread(target=work, args=(ended,))
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def measure_round_trip(daemon: Daemon) -> None:
    own, bare = daemon.folder / "tanhd.sock", daemon.folder / "echo.sock"
    with subprocess.Popen([BUILD / "benchmark/round_trip", "echo", bare]) as server:
        time.sleep(0.2)
        pairs = [
            [time_lines("ping", path, 20_000, 0)[0] for path in (own, bare)] for _ in range(REPEATS)
        ]
        server.terminate()
    ours, theirs = map(median, zip(*pairs, strict=True))
    report(
        "`predict`, median round trip",
        f"{ours:.1f} µs; {ours / theirs:.2f} of echo's {theirs:.1f} µs",
    )
    with_id = PREDICT.replace("}", ',"id":7}')
    rate = median(time_lines("pipe", own, 200_000, line=with_id)[0] for _ in range(REPEATS))
    report("Pipelined predictions, each with an `id`", f"{rate:,.0f} a second")


def measure_under_load(daemon: Daemon) -> None:
    def keep_training(ended: threading.Event) -> None:
        while not ended.is_set():
            daemon.client.train("y", force=True)

    def keep_sending(ended: threading.Event) -> None:
        """32 channels, of which the model reads 8, in ten lines at a time."""
        lines = ("plant " + ",".join(f"c{c}=0.{c}" for c in range(32)) + "\n").encode() * 10
        with daemon.connect("ingest.sock") as connection:
            due = time.monotonic()
            while not ended.wait(max(0, due - time.monotonic())):
                connection.sendall(lines)
                due += 320 / 10_000

    with meanwhile(keep_training), meanwhile(keep_sending):
        time.sleep(2)
        middle, tail = time_lines("ping", daemon.folder / "tanhd.sock", 20_000, 1000)
    report(
        "While training, with 10,000 samples a second",
        f"median {middle:.0f} µs, 99th percentile {tail:.0f} µs",
    )


def measure_latency(folder: Path, _samples: int) -> None:
    with start_daemon(folder, CONFIG) as daemon:
        train(daemon)
        measure_round_trip(daemon)
        measure_under_load(daemon)


def send_samples(daemon: Daemon, first_row: int, rows: int) -> None:
    fields = "plant " + ",".join(f"c{c}=0.{c}" for c in range(32))
    with daemon.connect("ingest.sock") as connection:
        for first in range(first_row, first_row + rows, 1000):
            seconds = range(START + first, START + min(first + 1000, first_row + rows))
            connection.sendall("".join(f"{fields} {s}000000000\n" for s in seconds).encode())
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    daemon.client.write({})


def wait_until_idle(daemon: Daemon) -> None:
    """Pruning goes on for a while after the last sample."""
    before = -1.0
    while (now := daemon.cpu_seconds()) - before > 0.005:
        before = now
        time.sleep(2)


def measure_memory(folder: Path, samples: int) -> None:
    """The store is small enough for pruning to be at work in the second half."""
    with start_daemon(folder, CONFIG + f"[store]\nmax_size = {samples * 16}B\n") as daemon:
        train(daemon)
        sizes, rows = [], samples // 32 // 5
        for part in range(6):
            wait_until_idle(daemon)
            daemon.client.predict("y")
            sizes.append(f"{daemon.megabytes('VmRSS'):.1f}")
            if part < 5:
                send_samples(daemon, ROWS + part * rows, rows)
        report(f"Resident memory, from 0 to {samples:,} samples", ", ".join(sizes) + " MB")
        report(
            "Of that, its own; and the peak",
            f"{daemon.megabytes('RssAnon'):.1f}; {daemon.megabytes('VmHWM'):.1f} MB",
        )
        assert daemon.client.status().store.pruned > 0
        before = daemon.cpu_seconds()
        time.sleep(20)
        report("Idle CPU", f"{(daemon.cpu_seconds() - before) / 20:.4%}")


def measure_many_models(folder: Path, _samples: int) -> None:
    """Each has a serving version and a predecessor, and has predicted."""
    names = [f"m{i}" for i in range(100)]
    config = "".join(CONFIG.replace("model y", f"model {name}") + "steps = 5\n" for name in names)
    with start_daemon(folder, config) as daemon:
        daemon.client.pause()
        write_history(daemon, [*INPUTS, "y"])
        daemon.client.write(dict.fromkeys(INPUTS, 0.25))
        for name in names * 2:
            daemon.client.train(name, force=True)
            daemon.client.predict(name)
        wait_until_idle(daemon)
        report(f"Resident memory with {len(names)} models", f"{daemon.megabytes('VmRSS'):.1f} MB")


def time_start_and_round(folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    with start_daemon(folder, CONFIG) as daemon:
        daemon.client.predict("y")
        ready = time.perf_counter() - start
        return ready, daemon.client.train("y", force=True)["seconds"]


def measure_scaling(folder: Path, _samples: int) -> None:
    folders = [folder / "alone", folder / "crowded"]
    for each, others in zip(folders, (0, 10), strict=True):
        each.mkdir()
        with start_daemon(each, CONFIG) as daemon:
            train(daemon)
            for other in range(others):
                write_history(daemon, [f"other{other}.c{c}" for c in range(len(INPUTS) + 1)])
    runs = [[time_start_and_round(each) for each in folders] for _ in range(REPEATS)]
    for index, name in enumerate(("Start to first prediction", "A round")):
        alone, crowded = (median(run[side][index] for run in runs) for side in (0, 1))
        figure = f"{alone * 1000:.0f} ms; {crowded / alone:.2f} of that"
        report(f"{name}; and with ten times as much unrelated data", figure)


PARTS = {
    "latency": measure_latency,
    "memory": measure_memory,
    "models": measure_many_models,
    "scaling": measure_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--samples", type=int, default=50_000_000, help="for the memory part")
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary one")
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            PARTS[part](Path(folder), options.samples)


if __name__ == "__main__":
    main()
