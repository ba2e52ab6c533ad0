"""`tanhctl backtest`: it cannot see the future, and it predicts what a daemon would."""

import csv
import json
import math
import random
import signal
from datetime import datetime

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_values, run, slow, write_table

MODEL = QUICK_MODEL + "retrain_every = 100h\n"
FORECAST = MODEL + "horizon = 3h\ntarget_lags = 0, 1\nlags = 0, 2\n"
FORMULAS = (
    "[channel f]\nformula = b + mean(a, 5h) - rate(delay(y, 90m), 2h)\n"
    + MODEL.replace("a, b", "a, b, f")
    + "when = highest(a, 3h) > -9\nsettle = 2h\n"
)
AUTO = MODEL + "features = auto\nhorizon = 3h\n"
KINDS = {"soft sensor": MODEL, "forecast": FORECAST, "formulas": FORMULAS, "auto": AUTO}
every_kind = pytest.mark.parametrize("config", KINDS.values(), ids=KINDS)


def wandering_table(count):
    """The plant, with an error that wanders and that no input explains."""
    noise, wander, table = random.Random(1), 0, []
    for i in range(count):
        wander = 0.97 * wander + noise.gauss(0, 0.1)
        values = plant_values(i)
        table.append({**values, "y": values["y"] + wander})
    return table


@pytest.fixture
def backtest(tmp_path):
    """backtest(table, *arguments) gives the result and the rows that were predicted."""

    def backtest(table, *arguments, config=MODEL, warm_up="200h", status=0):
        (tmp_path / "tanhd.ini").write_text(config)
        write_table(tmp_path / "table.csv", table)
        timing = [] if "time" in table[0] else ["--every", "1h"]
        common = ["-c", "tanhd.ini", "y", "table.csv", *timing, "--warm-up", warm_up]
        env = {"XDG_CACHE_HOME": str(tmp_path)}
        command = ["tanhctl", "--json", "backtest", *common, "-o", "out.csv", *arguments]
        result = json.loads(run(*command, cwd=tmp_path, status=status, env=env).stdout)
        if status:
            assert not list(tmp_path.glob("out.csv*"))
            return result["error"]["message"]
        with open(tmp_path / "out.csv") as file:
            return result, list(csv.DictReader(file))

    return backtest


def hour_of(text):
    return round((datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp() - START) / HOUR)


def forecasts(rows):
    return [(row["time"], row["predicted"], row["low"], row["high"]) for row in rows]


def test_the_figures_are_those_of_the_file(backtest):
    table = wandering_table(500)
    result, rows = backtest(table)
    assert list(rows[0]) == ["time", "target", "actual", "predicted", "low", "high"]
    assert [hour_of(row["time"]) for row in rows] == list(range(200, 500))
    assert [(hour_of(r["time"]), r["rows"]) for r in result["history"]] == [
        (hour, hour) for hour in (200, 300, 400)
    ]
    assert (result["rows"], result["scored"], result["rounds"]) == (300, 300, 3)

    y = [values["y"] for values in table]
    assert [float(row["actual"]) for row in rows] == y[200:]
    errors = [abs(float(row["predicted"]) - float(row["actual"])) for row in rows]
    covered = [float(row["low"]) <= float(row["actual"]) <= float(row["high"]) for row in rows]
    known = {i: i // 100 * 100 for i in range(200, 500)}
    assert result["mae"] == pytest.approx(sum(errors) / 300)
    assert result["coverage"] == pytest.approx(sum(covered) / 300)
    assert result["baselines"] == pytest.approx(
        {
            "last_label": sum(abs(y[i] - y[n - 1]) for i, n in known.items()) / 300,
            "mean": sum(abs(y[i] - sum(y[:n]) / n) for i, n in known.items()) / 300,
        }
    )


@every_kind
@pytest.mark.parametrize("delay", [[], ["--label-delay", "0s"], ["--label-delay", "7h"]], ids=str)
def test_changing_the_future_changes_no_past_prediction(backtest, config, delay):
    table = wandering_table(450)
    changed = table[:401] + [{name: 100 - v for name, v in row.items()} for row in table[401:]]
    before, after, cut = (
        forecasts(backtest(each, *delay, config=config)[1])
        for each in (table, changed, table[:401])
    )
    assert before[:201] == after[:201] == cut
    assert before[201] != after[201]


@pytest.mark.parametrize(("delay", "first_changed"), [(None, 400), ("0s", 351), ("7h", 358)])
def test_a_label_has_no_effect_until_it_is_known(backtest, delay, first_changed):
    table = wandering_table(450)
    changed = [*table[:350], {**table[350], "y": table[350]["y"] + 0.2}, *table[351:]]
    options = ["--label-delay", delay] if delay else []
    pairs = zip(*(forecasts(backtest(each, *options)[1]) for each in (table, changed)))
    assert next(hour_of(a[0]) for a, b in pairs if a != b) == first_changed


@every_kind
def test_a_daemon_fed_the_same_samples_predicts_the_same(backtest, start_daemon, config):
    table = wandering_table(420)
    result, rows = backtest(table, "--label-delay", "0s", config=config + "on_drift = report\n")
    assert [entry["cause"] for entry in result["history"]] == ["first", "regular", "regular"]
    samples = [{"time": START + i * HOUR, "values": values} for i, values in enumerate(table)]

    daemon = start_daemon(config)
    daemon.client.ok("pause")
    daemon.client.ok("write", samples=samples[:200])
    corrections = []
    for hour, row in enumerate(rows, 200):
        if hour % 100 == 0:
            daemon.client.ok("train", model="y")
        if hour in (250, 399):
            daemon.restart(signal.SIGKILL)
        daemon.client.ok("write", **samples[hour])
        output = daemon.client.ok("predict", model="y", at=row["time"])["outputs"]["y"]
        assert [output[key] for key in ("value", "low", "high")] == [
            float(row[key]) for key in ("predicted", "low", "high")
        ], hour
        corrections.append(output["correction"])
    assert config in (FORECAST, AUTO) or any(corrections)


@slow
def test_prompt_labels_correct_what_the_inputs_cannot_explain(backtest):
    table = wandering_table(1000)
    prompt, late = backtest(table, "--label-delay", "0s")[0], backtest(table)[0]
    assert prompt["mae"] < late["mae"] / 2 and prompt["interval"] < late["interval"] / 2


@pytest.mark.parametrize("share", [0.5, 0.9])
@slow
def test_intervals_follow_the_coverage_key(backtest, share):
    options = ["--label-delay", "0s", "--set", f"coverage={share}"]
    result, _ = backtest(wandering_table(1500), *options)
    assert result["coverage"] == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("action", ["retrain", "report"])
def test_drift_brings_an_early_round_unless_told_not_to(backtest, action):
    table = [plant_values(i) for i in range(290)]
    for values in table[220:]:
        values["y"] += 3 * values["a"]
    result, _ = backtest(table, "--label-delay", "0s", "--set", f"on_drift={action}")
    drift = next(hour_of(e["time"]) for e in result["events"] if e["event"] == "drift")
    assert 239 <= drift < 260
    early = [hour_of(entry["time"]) for entry in result["history"] if entry["cause"] == "drift"]
    assert early[:1] == ([drift + 1] if action == "retrain" else [])


def test_scaling_survives_a_constant_an_offset_and_glitches(backtest):
    table = [{**plant_values(i), "c": 5} for i in range(400)]
    clean = backtest(table, "--set", "inputs=a, b, c")[0]["mae"]
    for values in table:
        values["a"] += 1e9
        values["y"] += 1e9
    table[20]["b"], table[60]["y"], table[190]["y"], table[195]["a"] = 1e30, -1e30, 0, -9999
    result, _ = backtest(table, "--set", "inputs=a, b, c")
    assert result["history"][0]["outliers"] == 4
    assert result["mae"] < 2 * clean < 0.3


def test_several_targets_each_get_rows_and_figures(backtest):
    table = [{**values, "=z": 1000 * values["a"]} for values in map(plant_values, range(300))]
    table[250]["=z"] = ""
    result, rows = backtest(table, "--set", "target=y, =z")
    assert [row["target"] for row in rows[:2]] == ["y", "'=z"]
    assert [row["actual"] == "" for row in rows[100:102]] == [False, True]
    assert [each["scored"] for each in result["targets"].values()] == [100, 99]
    assert all(t["mae"] < t["baselines"]["mean"] / 10 for t in result["targets"].values())


def test_classes_that_no_line_separates_are_learned(backtest):
    table = [plant_values(i) for i in range(600)]
    for values in table:
        values["y"] = "on" if (values["a"] > 0) == (values["b"] > 0.5) else "off"
    config = MODEL + "[channel y]\ncategories = off, on\n"
    result, rows = backtest(table, config=config, warm_up="400h")
    assert result["accuracy"] > 0.9 and result["baselines"]["majority"] < 0.6
    assert result["accuracy"] == pytest.approx(
        sum(row["actual"] == row["predicted"] for row in rows) / len(rows)
    )
    assert (rows[0]["low"], rows[0]["high"]) == ("", "")


def test_a_forecast_follows_a_trend_beyond_all_that_it_has_seen(backtest):
    table = [{**plant_values(i), "y": i + 5 * math.sin(i / 4)} for i in range(300)]
    result, rows = backtest(table, config=FORECAST)
    assert result["mae"] < result["baselines"]["persistence"] / 2
    assert [row["actual"] for row in rows[-3:]] == ["", "", ""]


def test_a_gap_of_years_is_leapt(backtest):
    table = [
        {"time": START + i + (10**8 if i >= 300 else 0), **plant_values(i)} for i in range(400)
    ]
    result, _ = backtest(table, "--set", "step=1s", warm_up="200s")
    assert result["scored"] == 200 and result["skipped"] < 5


@pytest.mark.parametrize(
    ("arguments", "warm_up", "status", "words"),
    [
        ([], "1000h", 1, "the samples span only"),
        ([], "7", 2, "--warm-up"),
        (["--label-delay", "soon"], "200h", 2, "--label-delay"),
        (["--set", "min_rows=5000"], "200h", 1, "5000 labelled rows of min_rows"),
        (["--set", "learning_rate=1e9"], "200h", 1, "diverged"),
        (["--set", "inputs=a, bb"], "200h", 1, 'did you mean "b"'),
    ],
)
def test_a_backtest_that_cannot_run_says_why(backtest, arguments, warm_up, status, words):
    assert words in backtest(wandering_table(300), *arguments, warm_up=warm_up, status=status)


def test_frequent_rounds_do_not_hide_drift(backtest):
    table = [plant_values(i) for i in range(1060)]
    for values in table[1010:]:
        values["y"] += 3
    options = ["--label-delay", "0s", "--set", "retrain_every=6h"]
    assert backtest(table, *options, warm_up="1000h")[0]["drifts"] > 0


def test_a_rare_state_that_an_input_explains_is_learned(backtest):
    table = [{**plant_values(i), "a": int(i % 24 < 2)} for i in range(600)]
    for values in table:
        values["y"] = 50 + 2000 * values["a"] + values["b"]
    result, _ = backtest(table, warm_up="400h")
    assert result["mae"] < result["baselines"]["mean"] / 100


def test_a_sensor_that_flickers_by_one_count_raises_no_anomaly(backtest):
    table = [{**plant_values(i), "y": 20 + (i % 101 == 50)} for i in range(600)]
    assert backtest(table, "--label-delay", "0s")[0]["anomalies"] == 0


MARKS = {
    "plain": "from,to,kind,note\n2001-01-10T00:00:00Z,2001-01-12T01:00:00Z,bad_data,<loose>\n",
    "spreadsheet": "\ufeffPump 3\r\nKind;Channel;From;To;Note\r\n"
    "Bad data;Y;10.01.2001 00:00;12.01.2001 01:00;<loose>\r\n;;;;\r\nfault;other;13.01.2001;;\r\n",
    "json": '{"marks":[{"mark":1,"from":"2001-01-10T00:00:00Z","to":979261200,"kind":"bad_data",'
    '"model":"y","channel":null,"note":"<loose>"},'
    '{"mark":2,"from":"2001-01-01T00:00:00Z","to":null,"kind":"normal"}]}',
}


@pytest.mark.parametrize("form", MARKS)
def test_marked_rows_are_as_good_as_absent_and_are_drawn(backtest, tmp_path, form):
    (tmp_path / "marks").write_text(MARKS[form])
    table, options = wandering_table(420), ["--label-delay", "0s"]
    for values in table[216:266]:
        values["y"] += 1
    result, rows = backtest(table, *options, "--marks", "marks", "--report", "report.html")
    assert (result["marked"], result["scored"], result["history"][1]["marked"]) == (50, 170, 50)
    assert "marked as bad data (&#60;loose&#62;)" in (tmp_path / "report.html").read_text()
    for values in table[216:266]:
        values["y"] = ""
    assert backtest(table, *options)[1] == rows


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("start,end\n", "needs a header"),
        ("from,to,kind\n2001-01-02,2001-01-03,broken\n", 'line 2: "broken" is no kind'),
        ("from,to,kind\n2001-01-03,2001-01-02,fault\n", "ends before it begins"),
        ("from,to,kind\n01/02/2001,01/03/2001,fault\n", "--date-order"),
        ("from,to,kind\nsoon,,fault\n", 'from: "soon" is no time'),
        ("from,to,kind\n2000-01-01,,fault\n", "every row is marked"),
        ('{"marks":[{"kind":"fault"}]}', "item 1: from"),
    ],
)
def test_a_file_of_marks_that_is_wrong_says_why(backtest, tmp_path, text, words):
    (tmp_path / "marks").write_text(text)
    assert words in backtest(wandering_table(300), "--marks", "marks", status=1)
