"""The default recipe on public data, against the limits that docs/accuracy.md explains."""

import json
import re
import statistics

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


HAND_TUNED_ERRORS = {"nox": 3.95, "room": 0.249, "load": 572, "plant": 2.77}


def backtest(task, *options, config=None, files=None):
    files = files or map(data_file, FILES[task])
    config = config or data_file("tasks.ini")
    command = ["backtest", "-c", config, task, *files, *OPTIONS[task].split()]
    return json.loads(run("tanhctl", "--json", *command, *options).stdout)


@pytest.fixture
def untuned(tmp_path):
    """The tasks' configuration with `features = auto` in place of all that was chosen by hand."""
    text = re.sub(r"(?m)^(lags|target_lags|calendar) =.*\n", "", data_file("tasks.ini").read_text())
    (tmp_path / "auto.ini").write_text(
        re.sub(r"(?m)^\[model .*\n", r"\g<0>features = auto\n", text)
    )
    return tmp_path / "auto.ini"


@pytest.mark.parametrize(
    ("task", "limit"), [("nox", 4.11), ("room", 0.256), ("load", 586), ("plant", 2.81)]
)
def test_the_error_is_low_and_the_interval_honest(task, limit):
    result = backtest(task)
    assert result["mae"] <= limit
    assert 0.87 <= result["coverage"] <= 0.93


def test_chosen_features_beat_those_tuned_by_hand(untuned):
    results = {task: backtest(task, config=untuned) for task in HAND_TUNED_ERRORS}
    ratios = {task: results[task]["mae"] / error for task, error in HAND_TUNED_ERRORS.items()}
    # Another back end rounds differently, which moves each error by about 1%.
    assert statistics.geometric_mean(ratios.values()) <= 0.96, ratios
    assert max(ratios.values()) <= 1.02, ratios
    assert all(0.88 <= result["coverage"] <= 0.92 for result in results.values())


@pytest.mark.parametrize("features", ["given", "auto"])
def test_occupancy_is_told_apart_and_no_spell_of_mistakes_passes_for_a_unit(features):
    result = backtest("occupancy", "--set", f"features={features}")
    assert result["accuracy"] >= 0.987
    assert not any(entry.get("converted") for entry in result["history"])


def test_people_are_counted(tmp_path):
    table = data_file("people/people.csv")
    with open(table) as lines:
        inputs = lines.readline().split(",")[1:-1]
    config = tmp_path / "people.ini"
    config.write_text(
        "[channel people]\ncategories = 0, 1, 2, 3\n"
        f"[model people]\ninputs = {', '.join(inputs)}\ntarget = people\n"
        "step = 30s\nretrain_every = 8h\non_drift = report\nfeatures = auto\n"
    )
    done = run("tanhctl", "--json", "backtest", "-c", config, "people", table, "--warm-up", "12h")
    assert json.loads(done.stdout)["accuracy"] >= 0.975


def test_with_prompt_labels_nox_beats_repeating_the_last_one():
    result = backtest("nox", "--label-delay", "0s")
    assert result["mae"] < 0.75 * result["baselines"]["last_label"]
    assert 0.87 <= result["coverage"] <= 0.93
