"""Clocks that step, boot in 1970 or run ahead, on the board and on senders."""

import os
import signal

import pytest
from clocks import DAY, MINUTE, YEAR
from harness import HOUR, plant_truth, plant_values, wait_until

MODEL = """
[channel *]
keep = 30d

[model y]
inputs = a, b
target = y
step = 1m
window = 7d
steps = 300
members = 2
on_drift = report
"""

IN_2099 = 4080000000


def live(daemon, clocks, minutes, offset=0):
    """Sends a sample with no time each minute."""
    for i in range(minutes):
        values = plant_values(i)
        daemon.client.ok("write", values={**values, "y": values["y"] + offset})
        clocks.advance(MINUTE * 1.06)


def clock(daemon):
    return daemon.client.ok("status")["clock"]


@pytest.fixture
def running(start_daemon, clocks):
    daemon = start_daemon(MODEL, clocks.env)
    daemon.client.ok("pause")
    live(daemon, clocks, 60)
    daemon.client.ok("train", model="y")
    return daemon


def check_that_it_still_works(daemon, clocks):
    before = daemon.samples()
    clocks.advance(10 * MINUTE)
    assert "a (" in daemon.client.refused("missing_input", "predict", model="y")

    live(daemon, clocks, 150, offset=20)
    assert daemon.client.ok("train", model="y", force=True)["rows"] >= 149
    live(daemon, clocks, 20, offset=20)
    daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
    value = daemon.client.ok("predict", model="y")["outputs"]["y"]["value"]
    assert abs(value - 20 - plant_truth(0.5, 0.5)) < 10
    assert daemon.model("y")["live"]["y"]["labels"] > 0
    after = daemon.samples()
    assert set(before) <= set(after) and len(after) == len(before) + 3 * 170 + 2


@pytest.mark.parametrize("step", [-30 * MINUTE, -2 * DAY, -56 * YEAR, 2 * DAY, 73 * YEAR])
def test_a_step_deletes_and_overwrites_nothing_and_makes_nothing_fresh(running, clocks, step):
    assert clock(running).keys() == {"time", "trusted"}
    clocks.step(step)
    assert clock(running)["trusted"] == (step > 0)
    assert "The clock is in doubt" in running.ctl("status").stdout
    check_that_it_still_works(running, clocks)


@pytest.mark.parametrize("restarts", [False, True])
def test_it_recovers_from_a_visit_to_2099(running, clocks, restarts):
    clocks.step(73 * YEAR)
    live(running, clocks, 40, offset=-50)
    running.client.ok("train", model="y", force=True)
    live(running, clocks, 5, offset=-50)
    if restarts:
        running.stop()
    clocks.step(-73 * YEAR)
    if restarts:
        running.start()
    assert "jumped back" in clock(running)["doubt"]
    check_that_it_still_works(running, clocks)
    assert clock(running)["trusted"]


def test_each_boot_in_1970_goes_on_after_the_last_and_trusts_no_old_sample(running, clocks):
    for _ in range(2):
        running.client.ok("write", values={"a": 0.5, "b": 0.5})
        running.stop(signal.SIGKILL)
        clocks.step_to(15)
        running.start()
        assert "1970" in clock(running)["doubt"]
        assert "gone back" in running.client.refused("missing_input", "predict", model="y")
        check_that_it_still_works(running, clocks)


def test_a_sender_dated_2099_is_refused_or_else_ignored(running, clocks):
    samples = [{"time": IN_2099 + i * MINUTE, "values": plant_values(i)} for i in range(5)]
    assert "ahead of the clock" in running.client.refused("bad_request", "write", samples=samples)
    clocks.step(-56 * YEAR)
    running.client.ok("write", samples=samples)
    assert "far ahead" in running.client.refused("missing_input", "predict", model="y")
    assert running.client.ok("predict", model="y", inputs={"a": 0, "b": 0})
    running.client.ok("write", values={"a": 0.5, "b": 0.5})
    check_that_it_still_works(running, clocks)


def test_senders_that_step_back_with_the_board_stay_fresh_and_do_not_expire(running, clocks):
    clocks.step(-HOUR)
    running.configure(MODEL.replace("30d", "20m"))
    running.client.ok("reload")
    clocks.advance(10 * MINUTE)
    sent = int(clocks.now()) - 1
    running.client.ok("write", time=sent, values={"a": 0.5, "b": 0.5, "witness": 1})
    running.client.ok("write", time=sent - DAY, values={"witness": 0})
    assert running.client.ok("predict", model="y")
    clocks.advance(10 * MINUTE)
    wait_until(lambda: running.values()["witness"] == [1], "only the old sample to expire")
    running.client.refused("missing_input", "predict", model="y")


def test_a_damaged_database_passes_on_what_it_knew_of_the_clock(running, clocks):
    running.client.ok("write", values={"a": 0.5, "b": 0.5})
    before = clock(running)["time"]
    running.stop()
    os.truncate(running.database, running.database.stat().st_size - 4096)
    clocks.step_to(15)
    assert "damaged" in running.start().store()
    assert clock(running)["time"] > before


def test_a_board_in_1970_learns_from_senders_that_know_the_date(start_daemon, clocks):
    today = clocks.now()
    clocks.step_to(15)
    daemon = start_daemon(MODEL, clocks.env)
    samples = [{"time": today - i * MINUTE, "values": plant_values(i)} for i in range(50)]
    daemon.client.ok("write", samples=samples)
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 50
    daemon.client.refused("missing_input", "predict", model="y")
    clocks.step_to(today + 1)
    assert daemon.client.ok("predict", model="y")


def test_a_step_back_overwrites_none_of_the_boards_readings(start_daemon, clocks, daemon_folder):
    sensor = daemon_folder / "sensor"
    sensor.write_text("1\n")
    config = f"[sysfs]\nevery = 20ms\nread = none\n[channel s]\nfile = {sensor}\n"
    daemon = start_daemon(config, clocks.env)
    before = wait_until(lambda: len(found := daemon.samples()) > 20 and found, "readings")
    clocks.step(-0.4)
    sensor.write_text("2\n")
    after = wait_until(lambda: len(found := daemon.samples()) > 60 and found, "more readings")
    assert after[: len(before)] == before
    assert len(daemon.samples()) <= daemon.source("sysfs")["samples"] <= len(daemon.samples())


def test_keep_removes_samples_by_the_time_that_has_really_passed(start_daemon, clocks):
    daemon = start_daemon("[channel short]\nfrom = alias\nkeep = 10h\n", clocks.env)
    for value in (1, 2):
        daemon.client.ok("write", values={"short": value, "alias": value, "other": value})
        clocks.advance(4 * HOUR)
        clocks.step(10 * YEAR)
    daemon.client.ok("write", values={"short": 3})
    daemon.restart()
    assert daemon.store()["expired"] == 0  # Once it answers, it has set the time of its next look.
    clocks.advance(3.5 * HOUR)
    wait_until(lambda: daemon.store()["expired"] >= 2, "the first samples to expire")
    assert daemon.values() == {"alias": [2], "other": [1, 2], "short": [2, 3]}
