"""`features = auto`, curves and known inputs in `backtest`, `fit` and `rows`."""

import csv
import html
import json
import math
import random
import signal

import pytest
from harness import HOUR, START, run, slow, write_table

LAB = "[model y]\ninputs = p, q, noise\ntarget = y\nstep = 1h\nsteps = 300\nmembers = 2\n"
LAB += "retrain_every = 1000h\non_drift = report\n"
AUTO = LAB + "features = auto\n"
LOAD = "[model y]\ntarget = y\nstep = 1h\nhorizon = 1h-6h\nfeatures = auto\n"
LOAD += "steps = 300\nmembers = 2\nretrain_every = 20d\n"


def lab_table(count, every=1, delay_at=lambda hour: 47):
    """y follows p by a dead time, and q at once."""
    numbers, table, p, q = random.Random(1), [], 0, 0
    for hour in range(count):
        p, q = 0.9 * p + numbers.gauss(0, 0.44), 0.9 * q + numbers.gauss(0, 0.44)
        table.append({"time": START + hour * HOUR, "p": p, "q": q, "noise": numbers.random()})
        y = 2 * table[max(hour - delay_at(hour), 0)]["p"] + q + numbers.gauss(0, 0.05)
        table[-1]["y"] = y if hour % every == 0 else ""
    return table


def load_table(days):
    """A jagged daily routine, which the weather shifts."""
    numbers, table = random.Random(2), []
    for hour in range(24 * days):
        weather = numbers.gauss(0, 1)
        y = hour * 7 % 24 + 2 * weather + numbers.gauss(0, 0.1)
        table.append({"time": START + hour * HOUR, "weather": weather, "y": y})
    return table


@pytest.fixture
def offline(tmp_path):
    """offline(command, config, table, *options) gives what it printed, parsed if it is JSON."""

    def offline(command, config, table, *options, as_json=True, status=0):
        (tmp_path / "tanhd.ini").write_text(config)
        write_table(tmp_path / "table.csv", table)
        words = [*["--json"] * as_json, command, "-c", "tanhd.ini", "y", "table.csv", *options]
        env = {"XDG_CACHE_HOME": str(tmp_path)}
        done = run("tanhctl", *words, cwd=tmp_path, env=env, status=status)
        return json.loads(done.stdout) if as_json else done.stdout

    return offline


def test_a_dead_time_is_found_from_few_late_labels_and_said_in_words(offline, tmp_path):
    table, options = lab_table(4000, every=20), ["--warm-up", "2000h", "--label-delay", "9h"]
    result = offline("backtest", AUTO, table, *options, "--report", "report.html")
    assert result["features"] == ["p", "q", "noise", "p[-47]"]
    assert (result["delays"], result["advice"]) == ("y follows p by 47h", None)
    assert result["mae"] < 0.1

    delays = result["targets"]["y"]["importance_by_delay"]
    assert list(delays) == ["p"] and delays["p"]["47h ago"] > 1 > 10 * delays["p"]["now"]
    page = html.unescape((tmp_path / "report.html").read_text())
    assert "y follows p by 47h" in page and "p, 47h ago" in page
    assert "y follows p by 47h" in offline("backtest", AUTO, table, *options, as_json=False)
    assert "y follows p by 47h" in offline("fit", AUTO, table, as_json=False)


def test_a_backtest_without_it_says_when_it_would_have_helped(offline):
    table = lab_table(1200)
    result = offline("backtest", LAB, table, "--warm-up", "1000h")
    assert result["features"] == ["p", "q", "noise"] and "delays" not in result
    assert "features = auto" in result["advice"] and "y follows p by 47h" in result["advice"]
    assert result["advice"] in offline("backtest", LAB, table, "--warm-up", "1000h", as_json=False)
    tuned = offline("backtest", LAB + "lags = 0, 47\n", table, "--warm-up", "1000h")
    assert tuned["advice"] is None


def test_keys_that_are_given_stay(offline):
    names = offline("rows", AUTO + "lags = 0, 5\ncalendar = week\n", lab_table(600))["features"]
    given = offline("rows", LAB + "lags = 0, 5\ncalendar = week\n", lab_table(600))["features"]
    assert names == [*given, "p[-47]"]


@slow
def test_a_dead_time_that_moves_is_followed(offline):
    table = lab_table(3000, delay_at=lambda hour: 47 if hour < 1000 else 20)
    options = ["--warm-up", "900h", "--set", "retrain_every=100h", "--set", "window=500"]
    result = offline("backtest", AUTO, table, *options)
    assert result["delays"] == "y follows p by 20h"
    assert 1 <= result["feature_changes"] <= 4


def test_the_daemon_has_the_features_of_rows_also_after_a_restart(offline, start_daemon):
    table = load_table(30)
    for row in table[500:505] + table[690:696]:
        row["y"] = ""
    printed = offline("rows", LOAD, table)
    assert any(":24]" in name for name in printed["features"])
    daemon = start_daemon(LOAD)
    daemon.client.ok("pause")
    daemon.ctl("import", write_table(daemon.folder / "load.csv", table))
    daemon.client.ok("train", model="y")
    for _ in range(2):
        for row in printed["rows"][:3] + printed["rows"][-60::7]:
            reply = daemon.client.ok("predict", model="y", at=row["time"], features=True)
            assert reply["features"] == dict(zip(printed["features"], row["features"]))
        daemon.restart(signal.SIGKILL)


def test_pruning_leaves_what_the_features_read(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 1MB\n" + AUTO + "window = 100\n")
    daemon.client.ok("pause")
    table = lab_table(3000, every=5)
    daemon.ctl("import", write_table(daemon.folder / "lab.csv", table))
    daemon.client.ok("train", model="y")
    times = [row["time"] for row in table[-500::50]]

    def features():
        return [
            daemon.client.ok("predict", model="y", at=t, features=True)["features"] for t in times
        ]

    before = features()
    assert [each["p[-47]"] for each in before] == [row["p"] for row in table[-547:-47:50]]
    spares = [f"spare{i}" for i in range(40)]
    for hour in range(3000, 5000, 100):
        rows = [[START + (hour + i) * HOUR] + [i / 7] * 40 for i in range(100)]
        daemon.client.ok("write", channels=spares, rows=rows)
    daemon.restart()
    assert len(daemon.values()["p"]) < 1500
    assert features() == before


def test_a_curve_is_scored_at_each_horizon_beside_its_season(offline, tmp_path):
    table = load_table(40)
    options = ["--warm-up", "30d", "-o", "out.csv", "--report", "report.html"]
    result = offline("backtest", LOAD, table, *options)
    with open(tmp_path / "out.csv") as file:
        lines = list(csv.DictReader(file))
    assert [line["horizon"] for line in lines[:7]] == list("1234561")
    y = [row["y"] for row in table]
    assert [float(line["actual"]) for line in lines[:6]] == y[721:727]

    curve = result["targets"]["y"]["curve"]
    for horizon, point in enumerate(curve, 1):
        own = [line for line in lines if line["horizon"] == str(horizon) and line["actual"]]
        errors = [abs(float(line["actual"]) - float(line["predicted"])) for line in own]
        seasonal = [
            math.fsum(abs(y[i] - y[i - period]) for i in range(720 + horizon, 960)) / len(own)
            for period in (24, 168)
        ]
        assert point["horizon"] == horizon
        assert point["mae"] == pytest.approx(sum(errors) / len(errors))
        assert point["baselines"]["seasonal"] == pytest.approx(min(seasonal))
        assert point["mae"] < min(seasonal) < point["baselines"]["persistence"] / 2
        assert 0.8 < point["coverage"] < 0.98
    assert result["mae"] == curve[-1]["mae"]
    page = (tmp_path / "report.html").read_text()
    assert "Error by horizon" in page and "best baseline, the same time a " in page


def test_a_known_input_is_read_at_each_label_and_the_backtest_says_so(offline):
    table, config = load_table(40), LOAD + "known = weather\n"
    printed = offline("rows", config, table)
    first = dict(zip(printed["features"], printed["rows"][0]["features"]))
    assert [first[f"weather[+{k}]"] for k in range(1, 7)] == [r["weather"] for r in table[1:7]]
    result = offline("backtest", config, table, "--warm-up", "30d")
    assert all(point["mae"] < 1.2 for point in result["targets"]["y"]["curve"])
    assert "perfectly forecast" in result["caveat"]
    text = offline("backtest", config, table, "--warm-up", "30d", as_json=False)
    assert "perfectly forecast" in text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("horizon = 6h-1h", "nearest and the farthest"),
        ("horizon = 1-6h", "each with a unit"),
        ("horizon = 30m-6h", "30m is not a multiple of step 1h"),
        ("horizon = 1h-2000h", "2000 horizons"),
        ("horizon = 1h-2h\n[channel y]\ncategories = a, b", "takes one horizon"),
        ("known = q", "set a horizon"),
        ("horizon = 1h\nknown = y", "the target y is known"),
        ("layers = batchnorm, dense(1)", "the first must be dense"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(offline, keys, cause):
    reply = offline("rows", AUTO + keys + "\n", lab_table(50), status=2)
    assert cause in reply["error"]["message"]
