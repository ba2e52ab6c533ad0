"""A simulated pump, with a row each minute from 2001 on, and a monitor that watches it."""

import random
from datetime import datetime

from harness import START, wait_until

MINUTE = 60
PUMP = """
[monitor pump]
channels = flow, pressure, current, vib.*
inputs = speed
step = 1m
"""
WATCHED = {"flow", "pressure", "current", "vib.x", "vib.y"}


def at(row):
    return START + row * MINUTE


def row_of(text):
    return (datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() - START) / MINUTE


def pump_values(row, speed=None, **biases):
    noise = random.Random(row)
    speed = 1000 + 400 * (row * 0.618034 % 1) if speed is None else speed
    valve = row * 0.414214 % 1
    values = {
        "flow": speed / 20 + 10 * valve,
        "pressure": speed / 200 - 2 * valve,
        "current": speed / 100 + 3 * valve,
        "vib.x": speed / 500 + valve,
        "vib.y": speed / 700 - valve,
    }
    values = {name: value + noise.gauss(0, 0.03) for name, value in values.items()}
    biased = {name: value + biases.get(name, 0) for name, value in values.items()}
    return {"speed": speed, **biased}


def pump_rows(first, end, without=(), **changes):
    rows = [{"time": at(row), "values": pump_values(row, **changes)} for row in range(first, end)]
    for row in rows:
        for name in without:
            del row["values"][name]
    return rows


def write(daemon, first, end, **changes):
    daemon.client.ok("write", samples=pump_rows(first, end, **changes))


def alarms(daemon, **fields):
    return daemon.client.ok("alarms", **fields)["alarms"]


def wait_for_alarms(daemon, count, is_open=True):
    def found():
        listed = alarms(daemon)
        return len(listed) == count and (listed[-1]["to"] is None) == is_open and listed

    return wait_until(found, f"{count} alarms")


def raise_an_alarm(daemon):
    write(daemon, 0, 400)
    daemon.client.ok("train", model="pump")
    write(daemon, 400, 420, pressure=1)
    wait_for_alarms(daemon, 1)
