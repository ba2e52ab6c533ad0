"""A year of a real daemon's life, on clocks that the test moves."""

import math
import random
import signal
from statistics import mean

from clocks import DAY, YEAR
from harness import HOUR, plant_truth, slow, with_and_without_packing

MAX_SIZE = 2 * 10**6
CONFIG = f"""
[store]
max_size = {MAX_SIZE}B

[model y]
inputs = a, b
target = y
step = 8h
window = 200
retrain_every = 10d
steps = 300
members = 2
"""
NOISE = 0.1
TICK = 8 * HOUR


def truth(day, a, b):
    """The machine wears all year, and is overhauled in summer."""
    return plant_truth(a, b) + day / 100 * b - (3 if day >= 200 else 0)


def meet_the_days_trouble(day, daemon, clocks, true_time):
    if day % 50 == 25:  # A power cut of some hours, and a boot in 1970.
        daemon.stop(signal.SIGKILL)
        clocks.step_to(20)
        daemon.start()
    elif day % 50 == 28 or day == 143:
        clocks.step_to(true_time)
    elif day == 140:
        clocks.step(73 * YEAR)
    elif day in (60, 260):
        clocks.step(-2 * HOUR)


def wait_for_round(daemon):
    """Hours must not pass in the middle of one."""

    def is_resting(status):
        return not status["training"] and "its turn" not in status["waiting_for"]

    daemon.wait_for_model("y", is_resting, "the round to end")


@slow
@with_and_without_packing
def test_a_year_with_drift_gaps_and_clock_steps_keeps_error_size_and_memory_bounded(
    start_daemon, clocks, pack_after
):
    daemon = start_daemon(CONFIG, clocks.env)
    channels = 200 if pack_after else 64  # Enough to fill the store.
    chance, start = random.Random(1), clocks.now()
    errors, refused, memory = {}, 0, {}
    for tick in range(365 * DAY // TICK):
        day = tick * TICK // DAY
        if tick % (DAY // TICK) == 0:
            meet_the_days_trouble(day, daemon, clocks, start + tick * TICK + 60)
            assert daemon.state_size() <= MAX_SIZE
            memory[day] = daemon.figure("status", "RssAnon")
        client = daemon.client
        a, b = 2 * math.sin(tick * 0.9), chance.random()
        label = truth(day, a, b) + chance.gauss(0, NOISE)
        is_dead = 100 <= day < 110
        bulk = [{"values": {f"vibration{i}": chance.random() for i in range(channels)}}]
        client.ok("write", samples=[{"values": {"a": a, "b": None if is_dead else b}}, *bulk])
        reply = client.call("predict", model="y")
        if reply["ok"]:
            assert not is_dead
            errors.setdefault(day // 30, []).append(abs(reply["outputs"]["y"]["value"] - label))
        else:
            refused += day > 15 and not is_dead
        client.ok("write", values={"y": label})
        wait_for_round(daemon)
        clocks.advance(TICK * 1.01)
        wait_for_round(daemon)

    monthly = [mean(errors[month]) for month in sorted(errors)]
    versions = daemon.model("y")["version"]
    print(f"errors {monthly}, {versions} versions, {refused} refused, kB {max(memory.values())}")
    assert refused < 10
    assert max(monthly[1:]) < 8 * NOISE and mean(monthly[1:]) < 4 * NOISE
    assert 30 < versions < 150
    assert daemon.store()["pruned"] > 0
    # Since the last restart. The heap saws up and down by a megabyte as it is trimmed.
    earlier, later = ([memory[day + i] for i in range(15)] for day in (326, 350))
    assert min(later) < max(earlier) + 400 and max(memory.values()) < 8000
