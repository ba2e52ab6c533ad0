#!/usr/bin/env python3
"""What a new machine gains from its peers' models. Each table of a folder is one machine, and each
in turn is the newcomer: a real daemon learns its last rows before the join, and then predicts each
hour of a week before it is told the label."""

import argparse
import csv
import itertools
import statistics
import tempfile
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from running import start_daemon

PEER_ROWS = 5000
WEEK = 168
BROKEN_FACTOR = 10

Row = tuple[datetime, dict[str, float]]


@dataclass(frozen=True)
class Machine:
    name: str
    before: list[Row]
    after: list[Row]


@dataclass(frozen=True)
class Pace:
    """In hours."""

    retrain_every: int
    label_delay: int


@dataclass(frozen=True)
class Result:
    error: float
    coverage: float


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def read_machine(path: Path, join: datetime) -> Machine:
    """Rows that lack a value are left out."""
    with path.open() as file:
        rows = [
            (parse_time(row.pop("time")), {name: float(cell) for name, cell in row.items()})
            for row in csv.DictReader(file)
            if all(row.values())
        ]
    before = [row for row in rows if row[0] < join]
    return Machine(path.stem, before, rows[len(before) :][:WEEK])


class Trial:
    def __init__(self, channels: list[str], target: str, keys: list[str]) -> None:
        self.target = target
        inputs = ", ".join(name for name in channels if name != target)
        self.keys = "\n".join([f"inputs = {inputs}", f"target = {target}", "step = 1h", *keys, ""])

    def train_peer(self, rows: list[Row], factor: float = 1) -> bytes:
        with (
            tempfile.TemporaryDirectory() as folder,
            start_daemon(Path(folder), f"[model m]\n{self.keys}") as daemon,
        ):
            daemon.client.pause()
            daemon.client.write_samples(
                (time, {**values, self.target: factor * values[self.target]})
                for time, values in rows[-PEER_ROWS:]
            )
            daemon.client.train("m")
            return daemon.client.get_model("m").data

    def join(
        self, machine: Machine, rows: int, fleets: dict[str, dict[str, bytes]], pace: Pace
    ) -> dict[str, Result]:
        """One daemon has a model for each fleet. They learn the same rows with the same seed."""
        fleets = {name: peers for name, peers in fleets.items() if rows or peers}
        config = "".join(f"[model {name}]\n{self.keys}" for name in fleets)
        errors: dict[str, list[float]] = {name: [] for name in fleets}
        labels: deque[Row] = deque()
        covered = dict.fromkeys(fleets, 0)
        with tempfile.TemporaryDirectory() as folder, start_daemon(Path(folder), config) as daemon:
            client = daemon.client
            client.pause()
            client.write_samples(machine.before[-rows:] if rows else [])
            for name, peers in fleets.items():
                for peer, file in peers.items():
                    client.offer(name, peer, file)
            for hour, (time, values) in enumerate(machine.after):
                inputs = dict(values)
                label = inputs.pop(self.target)
                client.write(inputs, time)
                for name in fleets:
                    if rows and hour % pace.retrain_every == 0:
                        client.train(name)
                    output = client.predict(name, at=time).outputs[self.target]
                    assert isinstance(output.value, float) and output.low is not None
                    assert output.high is not None
                    errors[name].append(abs(output.value - label))
                    covered[name] += output.low <= label <= output.high
                labels.append((time, {self.target: label}))
                if rows and len(labels) > pace.label_delay:
                    client.write_samples([labels.popleft()])
        return {
            name: Result(statistics.mean(each), covered[name] / len(each))
            for name, each in errors.items()
        }


def report(delay: int, rows: int, results: list[dict[str, Result]]) -> None:
    def mean(name: str) -> float:
        return statistics.mean(each[name].error for each in results)

    coverage = statistics.mean(each["fleet"].coverage for each in results)
    alone = gain = worst = "-"
    if rows:
        alone, gain = f"{mean('alone'):.2f}", f"{1 - mean('fleet') / mean('alone'):.1%}"
        worst = f"{max(each['fleet'].error / each['alone'].error for each in results) - 1:+.1%}"
    broken = mean("broken") / mean("fleet") - 1
    print(
        f"| {delay} h | {rows} | {alone} | {mean('fleet'):.2f} | {gain} | {worst} | {broken:+.1%} "
        f"| {coverage:.1%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of hourly CSV files with a column `time`")
    parser.add_argument("--target", default="NO2")
    parser.add_argument("--join", type=parse_time, default="2015-11-30T00:00Z")
    parser.add_argument("--rows", type=int, nargs="+", default=[0, 50, 200, 1000, 5000])
    parser.add_argument("--retrain", type=int, default=WEEK, help="every so many hours")
    parser.add_argument("--label-delay", type=int, nargs="+", default=[0, 24], help="in hours")
    parser.add_argument("--key", action="append", default=[], help="such as 'features = auto'")
    args = parser.parse_args()

    machines = [read_machine(path, args.join) for path in sorted(args.folder.glob("*.csv"))]
    trial = Trial(list(machines[0].after[0][1]), args.target, args.key)
    files = {machine.name: trial.train_peer(machine.before) for machine in machines}
    broken = {each.name: trial.train_peer(each.before, BROKEN_FACTOR) for each in machines}
    print("| Labels late by | Own rows | Alone | In the fleet | Gain | Worst | Broken | Coverage |")
    for delay, rows in itertools.product(args.label_delay, args.rows):
        results = []
        for i, machine in enumerate(machines):
            peers = {name: file for name, file in files.items() if name != machine.name}
            odd = machines[i - 1].name
            fleets = {"alone": {}, "fleet": peers, "broken": {**peers, odd: broken[odd]}}
            results.append(trial.join(machine, rows, fleets, Pace(args.retrain, delay)))
        report(delay, rows, results)


if __name__ == "__main__":
    main()
