#!/usr/bin/env python3
"""What `features = auto` finds in a plant with dead times and in a day-ahead curve, and what it
adds to the processor time of a daemon's round."""

import argparse
import math
import random
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from running import BUILD, Daemon, start_daemon
from tasks import DAY, HOUR, LOAD, TASKS, Tanhctl, Task

TANHCTL = str(BUILD / "bin/tanhctl")
DEAD_TIMES = [(47, 95), (5, 250), (130, 20), (256, 180)]  # In minutes, for seeds 0 to 3.
HORIZONS = [1, 6, 12, 24]
ROUNDS = 5


def dead_time_plant(folder: Path, seed: int) -> Task:
    """120 days of eight sensors that wander, and a lab value every 4 hours. That follows p1 - p2
    and T by a dead time each, and the mean of feed over 30 minutes. Its own noise gives an error of
    0.24."""
    pressure_delay, heat_delay = DEAD_TIMES[seed]
    inputs = ["p1", "p2", "T", "feed", "n0", "n1", "n2", "n3"]
    noise, path = random.Random(seed), folder / f"plant{seed}.csv"
    state, past = [0.0] * len(inputs), []
    with path.open("w") as file:
        print("time", *inputs, "lab", sep=",", file=file)
        for minute in range(120 * DAY):
            state = [0.97 * each + noise.gauss(0, 0.243) for each in state]
            p1, p2, heat, feed, *others = state
            past.append([6 + 0.4 * p1, 5 + 0.3 * p2, 80 + 3 * heat, 10 + feed, *others])
            lab = ""
            if minute % (4 * HOUR) == 0 and minute >= max(pressure_delay, heat_delay, 30):
                p1, p2 = past[-1 - pressure_delay][:2]
                value = 50 + 4 * math.tanh(1.5 * (p1 - p2 - 1))
                value += 0.7 * (past[-1 - heat_delay][2] - 80)
                value += 1.5 * (statistics.fmean(row[3] for row in past[-30:]) - 10)
                lab = f"{value + noise.gauss(0, 0.3):.2f}"
            values = (f"{each:.3f}" for each in past[-1])
            print(1735689600 + 60 * minute, *values, lab, sep=",", file=file)
    return Task("dead_time", [str(path)], inputs, "lab", 1, 20000, 20 * DAY, 60 * DAY)


def print_dead_times(tanhctl: Tanhctl, folder: Path) -> None:
    print("| Dead times | Given | Auto | Coverage | What it said |\n" + "|---" * 5 + "|")
    for seed, (first, second) in enumerate(DEAD_TIMES):
        task = dead_time_plant(folder, seed)
        given, auto = (tanhctl.backtest(t, False) for t in (task, task.with_auto_features()))
        print(
            f"| {first}m and {second}m | {given['mae']:.2f} | {auto['mae']:.2f} "
            f"| {auto['coverage']:.1%} | {auto['delays']} |"
        )


def print_curve(tanhctl: Tanhctl) -> None:
    task = replace(LOAD.with_auto_features(), step=HOUR, window=20000, retrain_every=30 * DAY)
    options = ["--warm-up", "28d", "--label-delay", "0s", "--set", "horizon=1h-24h"]
    curve = tanhctl.run("backtest", task, *options)["targets"][task.target]["curve"]
    print("| Horizon | Error | Seasonal baseline | Coverage |\n" + "|---" * 4 + "|")
    for point in (curve[horizon - 1] for horizon in HORIZONS):
        print(
            f"| {point['horizon']}h | {point['mae']:,.0f} | {point['baselines']['seasonal']:,.0f} "
            f"| {point['coverage']:.1%} |"
        )


def trainer_seconds(daemon: Daemon) -> float:
    """The trainer stays for 10 idle seconds, so rounds in a row share one process."""
    threads = Path(f"/proc/{daemon.pid}/task").iterdir()
    children = [int(pid) for each in threads for pid in (each / "children").read_text().split()]
    return sum(replace(daemon, pid=pid).cpu_seconds() for pid in children)


def round_seconds(task: Task, data: Path) -> float:
    config = "[training]\ndevice = cpu\nthreads = 1\n[store]\npack_after = 0s\n" + task.config()
    with tempfile.TemporaryDirectory() as name, start_daemon(Path(name), config) as daemon:
        daemon.client.pause()
        command = [TANHCTL, "-s", f"{name}/tanhd.sock", "import", *task.table_arguments(data)]
        subprocess.run(command, capture_output=True, check=True)
        seconds = []
        for _ in range(ROUNDS):
            before = trainer_seconds(daemon)
            daemon.client.train(task.name)
            seconds.append(trainer_seconds(daemon) - before)
    return statistics.median(seconds)


def print_rounds(data: Path, folder: Path) -> None:
    print("| A round of | Given | Auto | Ratio |\n" + "|---" * 4 + "|")
    for task in [*TASKS.values(), dead_time_plant(folder, 0)]:
        given, auto = (round_seconds(t, data) for t in (task, task.with_auto_features()))
        print(f"| {task.name} | {given:.2f} s | {auto:.2f} s | {auto / given:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--only", choices=["dead-times", "curve", "rounds"])
    options = parser.parse_args()
    tanhctl = Tanhctl(TANHCTL, options.data)
    with tempfile.TemporaryDirectory() as name:
        if options.only in (None, "dead-times"):
            print_dead_times(tanhctl, Path(name))
        if options.only in (None, "curve"):
            print_curve(tanhctl)
        if options.only in (None, "rounds"):
            print_rounds(options.data, Path(name))


if __name__ == "__main__":
    main()
