#!/usr/bin/env python3
"""What a large fleet costs its broker and each box. First a simulation of who listens to whom. Then
a real Mosquitto on loopback gets the card and the file of every box, and real daemons join it."""

import argparse
import bisect
import json
import math
import socket
import statistics
import subprocess
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt import publish
from running import Daemon, start_daemon

NEIGHBOURS = 32
DIGITS = 6
INPUTS = [f"x{i}" for i in range(9)]
MODEL = f"[model m]\ninputs = {', '.join(INPUTS)}\ntarget = y\nstep = 1h\n"


def cell_of(name: str) -> int:
    """As core/fleet/neighbourhood.c has it."""
    value = 2166136261
    for byte in name.encode():
        value = (value ^ byte) * 16777619 % 2**32
    value = (value ^ value >> 16) * 0x85EBCA6B % 2**32
    value = (value ^ value >> 13) * 0xC2B2AE35 % 2**32
    return value >> (32 - 2 * DIGITS)


def rings_of(cell: int) -> Iterator[range]:
    """The cells of each ring, nearest first."""
    yield range(cell, cell + 1)
    for shift in range(0, 2 * DIGITS, 2):
        for difference in (1, 2, 3):
            first = (cell >> shift ^ difference) << shift
            yield range(first, first + (1 << shift))


def simulate(boxes: int) -> None:
    cells = sorted(cell_of(f"pump-{i}") for i in range(boxes))
    heard: list[int] = []
    subscriptions: list[int] = []
    listeners: Counter[int] = Counter()
    for cell, count in Counter(cells).items():
        others, rings = -1, 0
        for ring in rings_of(cell):
            if others >= NEIGHBOURS and rings >= 2:
                break
            others += bisect.bisect_left(cells, ring.stop) - bisect.bisect_left(cells, ring.start)
            rings += 1
            listeners.update(dict.fromkeys(ring, count))
        heard += [others] * count
        subscriptions += [rings] * count
    print(
        f"| {boxes} | {statistics.mean(heard):.0f} ({min(heard)} to {max(heard)}) "
        f"| {statistics.mean(subscriptions):.1f} | {max(listeners[cell] for cell in cells) - 1} |"
    )


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def start_broker(folder: Path) -> Iterator[tuple[Daemon, int]]:
    """Gives its process, to be measured as a daemon is, and its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "broker.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n"
    )

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["/usr/sbin/mosquitto", "-c", folder / "broker.conf"]) as process:
        try:
            wait_until(listens)
            yield Daemon(folder, process.pid, folder), port
        finally:
            process.kill()


def train_file(folder: Path) -> bytes:
    with start_daemon(folder, MODEL) as daemon:
        daemon.client.write_samples(
            (3600 * row, {name: math.sin(row * (i + 1)) for i, name in enumerate([*INPUTS, "y"])})
            for row in range(1, 2000)
        )
        daemon.client.train("m")
        return daemon.client.get_model("m").data


def fill_broker(port: int, boxes: int, file: bytes) -> None:
    card = json.dumps({"crc32": zlib.crc32(file), "bytes": len(file)})
    for first in range(0, boxes, 500):
        messages: list[tuple[str, bytes | str, int, bool]] = []
        for name in (f"pump-{i}" for i in range(first, min(first + 500, boxes))):
            digits = (str(cell_of(name) >> 2 * i & 3) for i in reversed(range(DIGITS)))
            messages.append((f"pumps/m/file/{name}", file, 1, True))
            messages.append((f"pumps/m/{'/'.join(digits)}/{name}", card, 1, True))
        publish.multiple(list(messages), "127.0.0.1", port)


def join(folder: Path, config: str, broker: Daemon) -> list[float]:
    """The broker's kilobytes and milliseconds, and the box's megabytes."""
    sent, spent = broker.bytes_written(), broker.cpu_seconds()
    with start_daemon(folder, config) as daemon:
        wait_until(lambda: len(daemon.client.call("status")["models"]["m"]["peers"]) == NEIGHBOURS)
        time.sleep(1)  # A box that has its peers already is still reading their cards.
        daemon.client.predict("m", inputs=dict.fromkeys(INPUTS, 0))
        return [
            (broker.bytes_written() - sent) / 1e3,
            (broker.cpu_seconds() - spent) * 1e3,
            daemon.megabytes("RssAnon"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=10_000)
    parser.add_argument("--joins", type=int, default=10)
    args = parser.parse_args()
    print("| Boxes | Cards that a box hears | Its subscriptions | Most listeners of one box |")
    for boxes in (20, 50, 1000, 10_000, 100_000):
        simulate(boxes)

    with tempfile.TemporaryDirectory() as name, start_broker(Path(name)) as (broker, port):
        file = train_file(Path(name))
        fill_broker(port, args.boxes, file)
        print(f"{args.boxes} files of {len(file)} bytes: {broker.megabytes('VmRSS'):.0f} MB")
        results: dict[str, list[list[float]]] = {"first start": [], "restart": []}
        for i in range(args.joins):
            (folder := Path(name) / str(i)).mkdir()
            config = f"name = new-{i}\n[mqtt m]\nurl = mqtt://127.0.0.1:{port}\nfleet = pumps\n"
            for figures in results.values():
                figures.append(join(folder, config + MODEL + "fleet = on\n", broker))
        for case, figures in results.items():
            sent, spent, memory = (statistics.mean(each) for each in zip(*figures, strict=True))
            print(f"{case}: {sent:.1f} kB, {spent:.1f} ms of the broker; box heap {memory:.1f} MB")


if __name__ == "__main__":
    main()
