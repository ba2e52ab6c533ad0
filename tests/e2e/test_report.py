"""`tanhctl backtest --report`: the page says what the backtest found, and a browser shows it."""

import csv
import html
import json
import random
import re
from collections import Counter

import pytest
from browser import DESK, PHONE, open_browser
from harness import HOUR, QUICK_MODEL, START, plant_values, run, slow

MODEL = QUICK_MODEL + "retrain_every = 1000h\n"
COMMAND = ["tanhctl", "--json", "backtest", "-c", "tanhd.ini", "y", "table.csv"]


@pytest.fixture
def report(tmp_path):
    """report(table, *arguments) gives the result and the page's source, or the failed process."""

    def report(table, *arguments, config=MODEL, status=0, option=("--report", "page.html")):
        (tmp_path / "tanhd.ini").write_text(config)
        with open(tmp_path / "table.csv", "w") as file:
            writer = csv.DictWriter(file, table[0])
            writer.writeheader()
            writer.writerows(table)
        timing = [] if "time" in table[0] else ["--every", "1h"]
        words = [*COMMAND, *timing, "--warm-up", "200h", *arguments, *option]
        done = run(*words, cwd=tmp_path, status=status, env={"XDG_CACHE_HOME": str(tmp_path)})
        assert not list(tmp_path.glob("*.part"))
        if status:
            return done.stdout + done.stderr
        return json.loads(done.stdout), (tmp_path / "page.html").read_text()

    return report


def plant_table(count):
    return [plant_values(i) for i in range(count)]


def found(pattern, page):
    return [html.unescape(text) for text in re.findall(pattern, page)]


def tile(page, name):
    return found(f"<span>{name}</span><b>(.*?)</b>", page)


def test_a_report_gives_the_figures_and_changes_none(report):
    table = plant_table(300)
    result, page = report(table)
    assert result["report"] == "page.html"
    assert tile(page, "Mean absolute error") == [f"{result['mae']:.4g}"]
    assert tile(page, "Best baseline") == [f"{min(result['baselines'].values()):.4g}"]
    assert tile(page, "Interval coverage") == [f"{result['coverage']:.1%}"]
    assert f"{1 - result['mae'] / result['baselines']['mean']:.1%} below" in page
    assert report(table, option=["--report=page.html"])[1] == page

    plain, _ = report(table, option=[])
    assert plain["report"] is None
    assert (plain["mae"], plain["interval"]) == (result["mae"], result["interval"])


def test_a_model_that_is_no_use_is_called_so(report):
    table = [{**plant_values(i), "y": i // 50} for i in range(300)]
    _, page = report(table, "--label-delay", "0s")
    assert "does worse than a baseline that needs no model: the last known label" in page


def test_importance_is_what_arithmetic_says(report):
    """Two draws from 0 to 1 differ by 1/3 on average. Late in the table, c is at rest."""
    draw = random.Random(1).random
    table = [{name: draw() for name in "abcd"} for _ in range(8200)]
    for i, values in enumerate(table):
        values["c"] = 0.5 if i >= 2200 else values["c"]
        values["y"] = 9 * table[i - 1]["a"] + 3 * values["b"] + 6 * values["c"]
    keys = ["inputs=a, b, c, d", "lags=0, 1", "retrain_every=1000d", "calendar=day"]
    result, page = report(table, *(word for key in keys for word in ("--set", key)))
    c = 6 * (2000 / 3 + 6000 / 4) / 8000
    expected = {"a": 3, "b": 1, "c": c, "d": 0, "day (calendar)": 0}
    assert result["targets"]["y"]["importance"] == pytest.approx(expected, rel=0.08, abs=0.02)
    assert found("class='name'>(.*?)<", page)[3:6] == ["a", "c", "b"]
    assert "Permutation importance" in page


@slow
def test_many_inputs_and_targets_are_cut_short_and_said_to_be(report):
    draw = random.Random(1).random
    table = [{f"x{k}": draw() for k in range(40)} for _ in range(300)]
    for values in table:
        values.update({f"y{k}": values[f"x{39 - k}"] for k in range(10)})
    result, page = report(table, "--set", "inputs=x{0-39}", "--set", "target=y{0-9}")
    rises = [target["importance"] for target in result["targets"].values()]
    assert [max(each, key=each.get) for each in rises] == [f"x{39 - k}" for k in range(10)]
    assert found("<h2>(y.)</h2>", page) == [f"y{k}" for k in range(8)]
    assert ">y9</td>" in page and "first 8 targets" in page and "top 12 of 40" in page


def test_the_confusion_matrix_counts_the_predictions(report, tmp_path):
    names, draw = ["low", "<b>", "high"], random.Random(1).random
    table = [{**v, "y": names[int(v["b"] * 2.4 + draw() * 0.6)]} for v in plant_table(400)]
    config = MODEL + "[channel y]\ncategories = low, <b>, high\n"
    result, page = report(table, "-o", "out.csv", config=config)
    with open(tmp_path / "out.csv") as file:
        counts = Counter((row["actual"], row["predicted"]) for row in csv.DictReader(file))
    assert found("--share:.*?>(.*?)<", page) == [str(counts[a, b]) for a in names for b in names]
    assert found("scope='row'>(.*?)<", page) == names
    assert tile(page, "Accuracy") == [f"{result['accuracy']:.1%}"]
    rises = result["targets"]["y"]["importance"]
    assert rises["b"] > 0.3 and abs(rises["a"]) < 0.08


def test_a_forecast_is_drawn_where_it_came_true(report):
    table = plant_table(800)
    table[504]["y"] += 40
    result, page = report(table, "--set", "horizon=24h", "--set", "target_lags=0")
    assert "as predicted 1d before" in page and "the present value" in page
    assert "y (target_lags)" in result["targets"]["y"]["importance"]
    line = re.search("'line measured' d='M([0-9, ]+)'", page)[1]
    x, _ = min((tuple(map(int, point.split(","))) for point in line.split()), key=lambda p: p[1])
    mark = re.search("x='([0-9.]+)%'[^\n]*<title>2001-01-22 00:00: anomaly", page)[1]
    assert x / 4000 == pytest.approx(float(mark) / 100, abs=0.002)
    worst = re.search("worst stretch <span class='note'>from 2001-01-(..)", page)[1]
    assert 13 <= int(worst) <= 21


def test_a_glitch_is_named_and_flattens_no_plot(report):
    table = plant_table(400)
    table[250]["y"] = 1e30
    _, page = report(table)
    assert "A few very large errors" in page and "above the scale, up to 1e+30" in page


@slow
def test_every_verdict_is_marked_and_listed(report):
    table = plant_table(900)
    for values in table[400:500]:
        values["y"] = 40 - 2 * values["y"]
    keys = ["--set", "retrain_every=100h", "--set", "window=100", "--set", "on_drift=report"]
    result, page = report(table, *keys, "--label-delay", "0s")
    verdicts = [entry["verdict"] for entry in result["history"]]
    assert "rolled_back" in verdicts
    setbacks = [verdict.replace("_", " ") for verdict in verdicts if verdict != "promoted"]
    assert found("<td><span class='.*?'>(.*?)<", page.split("Only the setbacks")[1]) == setbacks
    marks = Counter(found("<title>.*?: ([a-z ]+) [(]", page))
    assert marks["new version"] == verdicts.count("promoted")
    assert marks["rolled back"] == verdicts.count("rolled_back")
    assert marks["drift"] == result["drifts"] > 0


def test_without_labels_the_predictions_are_still_drawn(report):
    table = [{**v, "y": v["y"] if i < 200 else ""} for i, v in enumerate(plant_table(300))]
    result, page = report(table)
    assert result["targets"]["y"]["importance"] == {"a": None, "b": None}
    assert "None of the predicted rows has a label" in page
    assert "'line model' d='M0," in page and "'line measured'" not in page


def test_without_predictions_an_old_report_is_left_alone(report, tmp_path):
    (tmp_path / "page.html").write_text("old")
    assert "min_rows" in report(plant_table(300), "--set", "min_rows=5000", status=1)
    assert (tmp_path / "page.html").read_text() == "old"


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        (["--report", "absent/page.html"], 1, "write absent/page.html: No such file"),
        (["--report", "."], 1, "Is a directory"),
        (["--report", "out.csv"], 2, "the same file"),
        (["--report"], 2, "--report"),
    ],
)
def test_a_bad_path_is_refused_before_the_first_round(report, tmp_path, option, status, words):
    doomed = ["--set", "learning_rate=1e9", "-o", "out.csv"]
    assert words in report(plant_table(300), *doomed, option=option, status=status)
    assert not (tmp_path / "out.csv").exists()


def test_a_full_disk_is_reported(report):
    assert "No space left" in report(plant_table(300), option=["--report", "/dev/full"], status=1)


@slow
def test_a_browser_shows_the_report_with_names_as_text(report, tmp_path):
    names = ["<script>", 'a"b\\', "</svg><img src=x>", "y" * 200]
    hours = [i for i in range(900) if not 500 <= i < 560]
    table = []
    for i, values in zip(hours, plant_table(900)):
        cells = [values["a"], values["b"], values["y"] + 3 * (i > 700), 1e9 + values["a"]]
        table.append({"time": START + i * HOUR, **dict(zip(names, cells))})
    keys = [f"inputs={names[0]}, {names[1]}", f"target={names[2]}, {names[3]}"]
    report(table, "--set", keys[0], "--set", keys[1], "--label-delay", "0s")

    url, backgrounds = (tmp_path / "page.html").as_uri(), set()
    with open_browser() as browser:
        for width, dark in ((DESK, False), (PHONE, True)):
            browser.open(url, width, dark)
            browser.evaluate("document.querySelector('details').open = true")
            assert browser.faults() == [] and browser.requests() == [url]
            assert browser.texts("script, img") == []
            assert browser.texts("h2")[1:3] == names[2:]
            assert set(names[:2]) < set(browser.texts(".bars .name"))
            assert any("drift" in text for text in browser.texts("svg title"))
            line = "document.querySelector('.chart .line.measured')"
            assert browser.evaluate(f"{line}.getBoundingClientRect().width") > width / 2
            assert browser.evaluate(f"{line}.getAttribute('d')").count("M") == 2
            backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
