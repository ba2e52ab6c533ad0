"""A load that follows the time of day and the weather, and daemons that forecast it."""

import contextlib
import math
import os
import subprocess
import time
from datetime import datetime

from harness import BIN, HOUR

CURVE = """
[model load]
target = power
target_lags = 0-2
calendar = day
step = 1h
horizon = 1h-6h
steps = 300
members = 2
"""
AHEAD = "[channel outside]\nahead = 7d\n"
KNOWN = CURVE + "known = outside\n"


def this_hour(now=None):
    return int(now or time.time()) // HOUR * HOUR


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def outside_at(when):
    """It jumps about, so that only its forecast tells what it will be."""
    return (when // HOUR) ** 2 * 7919 % 101 / 10


def daily_load(when):
    return 100 + 20 * math.sin(2 * math.pi * when / (24 * HOUR))


def history(end, hours=300, weather=0):
    """Hourly samples up to `end`. `weather` is how much each degree adds to the load."""
    return [
        {
            "time": t,
            "values": {"outside": outside_at(t), "power": daily_load(t) + weather * outside_at(t)},
        }
        for t in range(end - hours * HOUR, end + 1, HOUR)
    ]


def weather_forecast(start, hours, offset=0):
    return [
        {"time": t, "values": {"outside": outside_at(t) + offset}}
        for t in range(start + HOUR, start + (hours + 1) * HOUR, HOUR)
    ]


def train(daemon, end, **options):
    daemon.client.ok("write", samples=history(end, **options))
    daemon.wait_for_version("load")
    return daemon


def values_of(curve, target="power"):
    return [point["outputs"][target]["value"] for point in curve]


@contextlib.contextmanager
def follow(daemon, model, output, features):
    """Runs the example of a follower, and gives a function that reads its next line."""
    arguments = [f"{name}={value!r}" for name, value in features.items()]
    with subprocess.Popen(
        [BIN / "control_loop", model, output, *arguments],
        env={**os.environ, "TANHD_SOCKET": str(daemon.socket)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process.stdout.readline
        finally:
            process.terminate()
