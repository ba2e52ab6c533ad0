"""The default recipe on public data, against the limits that docs/accuracy.md explains."""

import json

import pytest
from harness import data_file, run, slow

pytestmark = slow

FILES = {
    "nox": [f"gas_turbine/gt_{year}.csv" for year in range(2011, 2016)],
    "room": ["sml2010/NEW-DATA-1.T15.txt", "sml2010/NEW-DATA-2.T15.txt"],
    "load": ["tetouan/tetouan.csv"],
    "occupancy": [f"occupancy/data{part}.txt" for part in ("test", "training", "test2")],
    "plant": ["power_plant/ccpp.csv"],
}
OPTIONS = {
    "nox": "--every 1h --warm-up 2000h",
    "room": "--warm-up 7d",
    "load": "--warm-up 28d",
    "occupancy": "--warm-up 2665m",
    "plant": "--every 1h --warm-up 1000h",
}


def backtest(task, *options):
    files = map(data_file, FILES[task])
    command = ["backtest", "-c", data_file("tasks.ini"), task, *files, *OPTIONS[task].split()]
    return json.loads(run("tanhctl", "--json", *command, *options).stdout)


@pytest.mark.parametrize(
    ("task", "limit"), [("nox", 4.11), ("room", 0.256), ("load", 586), ("plant", 2.81)]
)
def test_the_error_is_low_and_the_interval_honest(task, limit):
    result = backtest(task)
    assert result["mae"] <= limit
    assert 0.87 <= result["coverage"] <= 0.93


def test_occupancy_is_told_apart():
    assert backtest("occupancy")["accuracy"] >= 0.987


def test_people_are_counted(tmp_path):
    table = data_file("people/people.csv")
    with open(table) as lines:
        inputs = lines.readline().split(",")[1:-1]
    config = tmp_path / "people.ini"
    config.write_text(
        "[channel people]\ncategories = 0, 1, 2, 3\n"
        f"[model people]\ninputs = {', '.join(inputs)}\ntarget = people\n"
        "step = 30s\nretrain_every = 8h\non_drift = report\n"
    )
    done = run("tanhctl", "--json", "backtest", "-c", config, "people", table, "--warm-up", "12h")
    assert json.loads(done.stdout)["accuracy"] >= 0.975


def test_with_prompt_labels_nox_beats_repeating_the_last_one():
    result = backtest("nox", "--label-delay", "0s")
    assert result["mae"] < 0.75 * result["baselines"]["last_label"]
    assert 0.87 <= result["coverage"] <= 0.93
