#!/usr/bin/env python3
"""What --report adds to a long backtest: the size of its file, and processor time."""

import argparse
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WARM_UP = 5000

# One short round, so that training does not drown the difference.
CONFIG = """
[model y]
inputs = a, b, c, d
target = y
step = 1m
steps = 1000
retrain_every = 10000d
"""


def write_table(path: Path, rows: int) -> None:
    noise = random.Random(1)
    with path.open("w") as file:
        file.write("a,b,c,d,y\n")
        for i in range(WARM_UP + rows):
            a, b, c, d = math.sin(i / 229), noise.random(), noise.random(), noise.random()
            spike = 20 * (i % 300_000 == 100_000)
            y = 3 * a + 2 * b * c + noise.gauss(0, 0.1) + spike
            file.write(f"{a:.4f},{b:.4f},{c:.4f},{d:.4f},{y:.4f}\n")


def processor_seconds(commands: list[list[str]], folder: Path) -> list[float]:
    """They run side by side, so that whatever else the machine does slows them alike."""
    quiet = subprocess.DEVNULL
    runs = [subprocess.Popen(each, cwd=folder, stdout=quiet, stderr=quiet) for each in commands]
    ends = [os.wait4(run.pid, 0) for run in runs]
    if any(status for _, status, _ in ends):
        sys.exit("tanhctl backtest failed")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ends]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tanhctl", type=Path, default=Path("build/bin/tanhctl"))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--report", type=Path, default=Path("build/report.html"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tanhd.ini").write_text(CONFIG)
        write_table(folder / "table.csv", args.rows)
        plain = [str(args.tanhctl.resolve()), "backtest", "-c", "tanhd.ini", "y", "table.csv"]
        plain += ["--every", "1m", "--warm-up", f"{WARM_UP}m"]
        commands = [plain, [*plain, "--report", str(args.report.resolve())]]
        runs = [processor_seconds(commands, folder) for _ in range(args.repeats)]
    added = sorted(reported - alone for alone, reported in runs)
    print(f"without --report: {statistics.median(alone for alone, _ in runs):.1f} s")
    print(f"it adds {statistics.median(added):.2f} s ({added[0]:.2f} to {added[-1]:.2f})")
    print(f"{args.report}: {args.report.stat().st_size / 1000:.0f} kB for {args.rows} rows")


if __name__ == "__main__":
    main()
