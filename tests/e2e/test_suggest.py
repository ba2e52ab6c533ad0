"""`tanhctl suggest`: from a table to a configuration that works."""

import json
import math
import random
import re
import time

import pytest
from harness import HOUR, START, plant_values, run, slow, write_table

pytestmark = slow  # Each suggestion trains the default model several times.


def table(tmp_path, rows, spacing=HOUR, name="table.csv", **columns):
    """`plant_values`, and more columns as functions of the row's number."""
    return write_table(
        tmp_path / name,
        [
            {
                "time": START + i * spacing,
                **plant_values(i),
                **{name: value(i) for name, value in columns.items()},
            }
            for i in range(rows)
        ],
    )


def suggest(*arguments, **options):
    return json.loads(run("tanhctl", "--json", "suggest", *arguments, **options).stdout)


def keys(suggestion):
    text = suggestion["config"].replace(",\n    ", ", ")
    return dict(re.findall(r"(?m)^(\w+) = (.*)", text))


def test_the_output_runs_a_daemon_as_it_is(tmp_path, start_daemon):
    path = table(tmp_path, 200)
    config = run("tanhctl", "suggest", path, "--target", "Y").stdout
    error, guess = re.search(
        r"^; +The mean error was (\S+), against (\S+) ", config, re.MULTILINE
    ).groups()
    assert float(error) < float(guess) / 10
    daemon = start_daemon(config)
    daemon.ctl("import", path)
    daemon.wait_for_version("y")
    reply = daemon.client.ok("predict", model="y", inputs={"a": 0, "b": 1})
    assert reply["outputs"]["y"]["value"] == pytest.approx(12, abs=0.3)


def test_columns_that_are_no_sensors_are_left_out_with_the_reason(tmp_path):
    path = table(
        tmp_path,
        120,
        row=lambda i: i,
        spare=lambda i: 7,
        note=lambda i: f"batch {i}",
        late=lambda i: math.sin(i) if i > 100 else "",
        shift=lambda i: ("day", "night")[i // 12 % 2],
        probe=lambda i: -127 if i == 50 else 20 + math.sin(i),
        level=lambda i: math.cos(i) if i % 4 == 0 else "",
    )
    suggestion = suggest(path, "--target", "y")
    assert keys(suggestion)["inputs"] == "a, b, shift, probe, level"
    config = suggestion["config"]
    assert re.findall(r"Left out: (.*)\.", config) == [
        "row only counts up",
        "spare never changes",
        "note is free text",
        "late is missing for over half of the time",
    ]
    assert (keys(suggestion)["missing"], keys(suggestion)["hold"]) == ("-127", "8h")
    assert keys(suggestion)["categories"] == "day, night"
    assert suggestion["backtest"]["scored"] > 60


@pytest.mark.parametrize("spacing, step", [(0.1, "100ms"), (59, "1m"), (61, "1m"), (7, "10s")])
def test_the_step_is_the_spacing_as_people_write_it(tmp_path, spacing, step):
    assert suggest(table(tmp_path, 20, spacing), "--target", "y")["step"] == step


def test_rare_labels_lengthen_the_step_and_find_their_delay(tmp_path):
    def feed(second):
        return math.sin(second / 300) + math.sin(second / 77.7) + math.sin(second / 41.3)

    rows = [
        {
            "time": START + second,
            "feed": f"{feed(second):.4f}",
            "lab": "" if second % 2400 else feed(second - 600),
            "lab2": "" if second % 2400 else feed(second - 600) + 1,
        }
        for second in range(200_000)
    ]
    suggestion = suggest(write_table(tmp_path / "lab.csv", rows), "--target", "lab")
    assert suggestion["step"] == "5s" and "lab2 comes as seldom" in suggestion["config"]
    assert re.search(r"lab follows .*feed.* by (10m|595s)", suggestion["backtest"]["delays"])


@pytest.mark.parametrize("low, high", [("low", "very; high"), (0, 1)])
def test_a_few_words_or_whole_numbers_are_states(tmp_path, low, high):
    path = table(tmp_path, 150, state=lambda i: high if plant_values(i)["a"] > 0 else low)
    backtest = suggest(path, "--target", "state")["backtest"]
    assert backtest["metric"] == "error_rate" and backtest["error"] < 0.1


def test_a_forecast_needs_no_other_column(tmp_path):
    rows = [{"time": START + i * HOUR, "load": math.sin(i / 3)} for i in range(300)]
    path = write_table(tmp_path / "load.csv", rows)
    assert "--horizon" in run("tanhctl", "suggest", path, "--target", "load", status=1).stderr
    refusal = run("tanhctl", "suggest", path, "--target", "load", "--horizon", "90m", status=2)
    assert "multiple of the table's step, 1h" in refusal.stderr
    backtest = suggest(path, "--target", "load", "--horizon", "2h")["backtest"]
    assert backtest["error"] < backtest["baseline_error"] / 3


def test_a_column_that_goes_on_into_the_future_is_a_known_input(tmp_path, start_daemon):
    this_hour = time.time() // HOUR * HOUR
    weather = random.Random(1)
    rows = []
    for hour in range(-300, 7):
        outside = weather.random()
        load = 10 * outside if hour <= 0 else ""
        rows.append({"time": this_hour + hour * HOUR, "outside": outside, "load": load})
    path = write_table(tmp_path / "load.csv", rows)
    suggestion = suggest(path, "--target", "load", "--horizon", "1h-3h")
    assert (keys(suggestion)["known"], keys(suggestion)["horizon"]) == ("outside", "1h-3h")
    assert suggestion["backtest"]["error"] < suggestion["backtest"]["baseline_error"] / 5
    daemon = start_daemon(suggestion["config"])
    daemon.ctl("import", path)
    daemon.wait_for_version("load")
    assert len(daemon.client.ok("predict", model="load")["curve"]) == 3


def test_without_a_target_it_suggests_a_monitor(tmp_path):
    def wear(i):
        return 4 * (i > 900)

    path = table(tmp_path, 1000, y2=lambda i: plant_values(i)["y"] + wear(i), fault=wear)
    suggestion = suggest(path)
    assert suggestion["model"] == "table" and keys(suggestion)["channels"] == "a, b, y, y2"
    assert suggestion["backtest"]["alarms"] == 1 and "y2 was" in suggestion["config"]


def test_awkward_names_stay_names(tmp_path, start_daemon):
    names = ['"p, ""x"" ; 1"', "T{1-3}", "what?*", "[a] # b", "k = v"]
    rows = [
        {"time": START + i * HOUR, **{name: math.sin(i * k + k) for k, name in enumerate(names, 1)}}
        for i in range(100)
    ]
    path = write_table(tmp_path / "odd.csv", rows)
    suggestion = suggest(path, "--target", "T{1-3}")
    daemon = start_daemon(suggestion["config"])
    daemon.ctl("import", path)
    assert daemon.client.ok("train", model=suggestion["model"])["rows"] == 100


def test_a_short_table_still_gets_its_configuration(tmp_path):
    path = table(tmp_path, 20)
    suggestion = suggest("-", input=path.read_text())
    assert suggestion["backtest"] is None and keys(suggestion)["step"] == "1h"
    assert re.match(r"; No backtest could be made: .*300", suggestion["config"])


def test_a_target_that_cannot_be_learned_is_refused(tmp_path):
    path = table(tmp_path, 30, spare=lambda i: 7, note=lambda i: f"n{i}")

    def refusal(target, status):
        return run("tanhctl", "suggest", path, "--target", target, status=status).stderr

    assert 'did you mean "spare"?' in refusal("spore", 2)
    assert "never changes" in refusal("spare", 1)
    assert "over 12 different words" in refusal("note", 1)


@pytest.mark.parametrize(
    "words, categories",
    [
        (("False", "True"), "0, 1"),
        (("off", "on", "fault"), "fault, off, on"),
        (("0", "leak", "block"), "0, block, leak"),
        (("0", "1", "-0.0"), "0, 1"),
        (("50%", "100%"), None),
    ],
)
def test_a_target_of_switches_or_units_trains_on_all_rows(
    tmp_path, start_daemon, words, categories
):
    def state(i):
        a = plant_values(i)["a"]
        return words[-1] if a > 1.5 else words[a > 0]

    path = table(tmp_path, 100, state=state)
    suggestion = suggest(path, "--target", "state")
    assert keys(suggestion).get("categories") == categories
    daemon = start_daemon(suggestion["config"])
    daemon.ctl("import", path)
    assert daemon.client.ok("train", model="state")["rows"] == 100


@pytest.mark.parametrize("target", [[], ["--target", "y"]], ids=["monitor", "model"])
def test_a_sensor_that_has_stopped_and_notes_of_several_lines_are_left_out(tmp_path, target):
    path = table(
        tmp_path,
        25,
        old=lambda i: math.sin(i) if i < 18 else "",
        new=lambda i: math.sin(i) if i >= 18 else "",
        note=lambda i: '"changed filter\nchecked oil"' if i == 7 else "ok",
    )
    suggestion = suggest(path, *target)
    assert re.findall(r"Left out: (.*)\.", suggestion["config"]) == [
        "old stops before the table ends",
        "new is missing for over half of the time",
    ]
    assert suggestion["files"][0]["skipped"] == ["note"]


def test_every_marker_and_the_zone_are_written(tmp_path):
    markers = {3: -999.9, 5: 9999, 8: -9999}
    path = table(tmp_path, 25, probe=lambda i: markers.get(i, math.sin(i)))
    found = keys(suggest(path, "--target", "y", "--zone", "Europe/Madrid"))
    assert (found["missing"], found["zone"]) == ("-999.9, -9999, 9999", "Europe/Madrid")


def test_a_horizon_is_met_or_refused(tmp_path):
    path = table(tmp_path, 20, spacing=90)
    assert suggest(path, "--target", "y", "--horizon", "90s")["step"] == "90s"
    refusal = run("tanhctl", "suggest", path, "--target", "y", "--horizon", "2m-9000m", status=2)
    assert "horizon" in refusal.stderr and not refusal.stdout
