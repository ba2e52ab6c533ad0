#!/usr/bin/env python3
"""Counts tanhd's hits and false alarms on the machine temperature of the Numenta benchmark."""

import argparse
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from tasks import DAY, HOUR, Tanhctl, Task

ROOT = Path(__file__).resolve().parents[2]
QUIET = timedelta(hours=6)  # Events with less than this between them are one alarm.

# As Numenta labelled them.
WINDOWS = [
    (datetime(2013, 12, 10, 6, 25), datetime(2013, 12, 12, 5, 35)),
    (datetime(2013, 12, 15, 17, 50), datetime(2013, 12, 17, 17, 0)),
    (datetime(2014, 1, 27, 14, 20), datetime(2014, 1, 29, 13, 30)),
    (datetime(2014, 2, 7, 14, 55), datetime(2014, 2, 9, 14, 5)),
]


def task_for(horizon: int) -> Task:
    return Task(
        "temperature",
        ["nab/machine_temperature_system_failure.csv"],
        [],
        "value",
        step=5,
        window=20000,
        retrain_every=DAY,
        warm_up=5 * DAY,
        horizon=horizon,
        target_lags="0, 1, 2, 6, 12",
    )


def count(times: list[datetime]) -> str:
    hits = sum(any(start <= time <= end for time in times) for start, end in WINDOWS)
    stray = [time for time in times if not any(start <= time <= end for start, end in WINDOWS)]
    alarms = sum(later - earlier > QUIET for earlier, later in pairwise([datetime.min, *stray]))
    return f"{hits} of {len(WINDOWS)} | {alarms} | {len(stray)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--tanhctl", default=str(ROOT / "build/bin/tanhctl"))
    options = parser.parse_args()
    print("| Horizon | Event | Windows hit | False alarms | Events in them |\n" + "|---" * 5 + "|")
    for horizon in (5, HOUR):
        result = Tanhctl(options.tanhctl, options.data).backtest(task_for(horizon), True)
        for kind in ("anomaly", "drift"):
            events = (event for event in result["events"] if event["event"] == kind)
            times = [datetime.fromisoformat(event["time"].rstrip("Z")) for event in events]
            print(f"| {horizon}m | `{kind}` | {count(times)} |")


if __name__ == "__main__":
    main()
