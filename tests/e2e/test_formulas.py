"""Channels with a formula, and models with a condition."""

import json
import random
import statistics
import time

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values, run, wait_until, write_table
from web import Site

SUM = "[channel f]\nformula = a + 2*b\n"
MODEL = QUICK_MODEL.replace("a, b", "a, f") + SUM
WHEN = QUICK_MODEL + "when = speed > 300 and not cleaning\nsettle = 2h\n"
RUNNING = {"speed": 900, "cleaning": 0}
STANDING = {"speed": 0, "cleaning": 0, "a": 0, "b": 0, "y": 0}


@pytest.fixture
def offline(tmp_path):
    """offline(command, config, table) runs it on the model y, with a row an hour."""

    def offline(command, config, table, *arguments, **options):
        (tmp_path / "tanhd.ini").write_text(config)
        write_table(tmp_path / "table.csv", table)
        common = ["-c", "tanhd.ini", "y", "table.csv", "--every", "1h", *arguments]
        env = {"XDG_CACHE_HOME": str(tmp_path)}
        return run("tanhctl", "--json", command, *common, cwd=tmp_path, env=env, **options)

    return offline


@pytest.fixture
def rows(offline):
    """rows(config, table) gives each row's features and labels, by its hour."""

    def rows(config, table):
        found = json.loads(offline("rows", config, table).stdout)["rows"]
        hours = [(int(row["time"][8:10]) - 1) * 24 + int(row["time"][11:13]) for row in found]
        return {hour: row["features"] + row["labels"] for hour, row in zip(hours, found)}

    return rows


def model(inputs, target="y", **formulas):
    sections = "".join(f"[channel {name}]\nformula = {text}\n" for name, text in formulas.items())
    return f"{sections}[model y]\ninputs = {inputs}\ntarget = {target}\nstep = 1h\n"


def hours(count, first=0, **values):
    """Hourly samples of the plant, with these values added or replaced. None is no sample."""
    samples = plant_rows(count, first)
    for sample in samples:
        merged = {**sample["values"], **values}
        sample["values"] = {name: value for name, value in merged.items() if value is not None}
    return samples


def test_functions_over_time_cover_the_steps_up_to_the_row(rows):
    table = [plant_values(i) for i in range(40)]
    over = {
        name: f"{name}(dp, 4h)" for name in ("delay", "mean", "std", "lowest", "highest", "rate")
    }
    found = rows(model(", ".join(over), dp="a - b", **over), table)
    assert list(found) == list(range(4, 40))
    dp = [row["a"] - row["b"] for row in table]
    for t, row in found.items():
        last = dp[t - 3 : t + 1]
        summaries = [statistics.mean(last), statistics.pstdev(last), min(last), max(last)]
        assert row[:-1] == pytest.approx([dp[t - 4], *summaries, (dp[t] - dp[t - 4]) / 4 / HOUR])


def test_categories_are_compared_by_name_and_can_be_a_result(rows):
    table = [{"mode": mode, "y": i} for i, mode in enumerate(["off", "full load", "off"])]
    config = model(
        "busy, before",
        "hot",
        busy='mode == "Full Load" or\n  mode == eco',
        before="delay(mode, 1h)",
        hot="y > 1\ncategories = cold, hot",
    )
    config += "[channel mode]\ncategories = off, eco, full load\n"
    assert rows(config, table) == {1: [1, 1, 0, 0, "cold"], 2: [0, 0, 0, 1, "hot"]}


def test_rules_apply_to_a_result_but_patterns_do_not(rows):
    config = model("f", f='"S1(CO)" / b\nmax = 4\noffset = 100') + "[channel *]\nscale = 10\n"
    table = [{"S1(CO)": 6, "b": b, "y": 1} for b in (2, 0, 1, 3)]
    assert rows(config, table) == {0: [103, 10], 3: [102, 10]}


@pytest.mark.parametrize("formula", ["a - lab", "mean(lab, 8h) + a", "delay(lab, 2h) * a"])
def test_a_rare_value_makes_one_label(rows, formula):
    table = [{"a": i, "lab": 1 if i % 8 == 0 else ""} for i in range(40)]
    first = 2 if "delay" in formula else 0
    assert list(rows(model("a", "gap", gap=formula), table)) == list(range(first, 40, 8))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (model("a", f="a + * 2"), 'tanhd.ini:2: [channel f]: formula: column 5 of "a + * 2"'),
        (model("f", f="g", g="a +"), "tanhd.ini:4: [channel g]: formula: column 4"),
        (model("a") + "when = a >> 1\n", 'tanhd.ini:5: [model y]: when: column 4 of "a >> 1"'),
        (model("a", f="g + 1", g="delay(f, 1h)"), "cycle: f reads g reads f"),
        (model("a", **{f"f{i}": f"f{i + 1}" for i in range(9)}), "more than 8 deep"),
        (model("a", **{f"f{i}": "+".join([f"f{i + 1}"] * 9) for i in range(8)}), "limit of 1024"),
        (model("f", f="mean(a, 1d)").replace("1h", "1ms"), "more than 100000 steps of 1ms"),
        (model("f", f="a - mean(y, 1d)"), "its own label y, as its features read y (in f)"),
        (model("f", f="delay(y, 30m)"), "its own label"),
        (model("a, b", "f", f="a - b"), "its own label f, as its features read a and b"),
        (model("a", f="delay(y, 1h)") + "known = f\nhorizon = 1h-3h\n", "its own label"),
        (model("a", f="a\nhold = 1h"), "tanhd.ini:3: [channel f]: hold is for stored samples"),
        ("[channel f*]\nformula = a\n", "formula is for one channel"),
        (model("a") + "settle = 5m\n", "settle needs when"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, config, words):
    (tmp_path / "tanhd.ini").write_text(config)
    assert words in run("tanhd", "--check", "-c", "tanhd.ini", cwd=tmp_path, status=2).stderr


def test_a_model_may_see_its_labels_past_or_a_part_of_it(rows):
    table = [{"a": i, "y": 10 * i} for i in range(3)]
    assert rows(model("a, f", "g", f="delay(y, 1h)", g="y - a"), table)[2] == [2, 10, 18]


def test_there_is_no_row_outside_the_condition_or_with_its_label_there(rows, offline):
    table = [
        {**plant_values(i), "speed": 0 if i in (8, 9) else 900, "cleaning": int(i == 16)}
        for i in range(22)
    ]
    assert list(rows(WHEN, table)) == [*range(2, 8), *range(12, 16), 19, 20, 21]
    assert list(rows(WHEN + "horizon = 2h\n", table)) == [2, 3, 4, 5, 12, 13, 19]
    assert json.loads(offline("fit", WHEN, table).stdout)["idle"] == 9
    assert "every row is idle" in offline("rows", WHEN, table[8:12], status=1).stdout


def test_a_backtest_scores_nothing_idle_and_does_not_retrain_meanwhile(offline):
    table = [{**plant_values(i), **(STANDING if 250 <= i < 600 else RUNNING)} for i in range(650)]
    config = WHEN + "retrain_every = 50h\nhorizon = 3h\n"
    result = json.loads(offline("backtest", config, table, "--warm-up", "200h").stdout)
    assert (result["rows"], result["scored"], result["idle"], result["skipped"]) == (98, 92, 352, 0)
    assert result["rounds"] == 2


def test_a_formula_is_never_stored(start_daemon, offline, tmp_path):
    daemon = start_daemon(MODEL)
    assert 'samples of "a"' in daemon.model("y")["waiting_for"]
    assert "f has a formula" in daemon.client.refused(
        "bad_request", "write", values={"a": 1, "f": 2}
    )
    daemon.client.ok("write", values={"a": 1})
    assert 'samples of "b"' in daemon.model("y")["waiting_for"]
    daemon.configure(MODEL + "[channel m.f]\nformula = m.a\n")
    daemon.client.ok("reload")
    daemon.feed("m f=1,a=2\n")

    table = [{**plant_values(i), "F": 7} for i in range(5)]
    assert "the column f is skipped" in offline("rows", MODEL, table).stderr
    assert (
        "the column F is skipped"
        in daemon.ctl("import", "--every", "1h", tmp_path / "table.csv").stderr
    )
    assert set(daemon.values()) == {"a", "b", "y", "m.a"}
    assert "never stored" in daemon.client.refused("bad_request", "read", channel="f")
    shown = daemon.ctl("channels").stdout
    assert "f = a + 2*b (computed, not stored)" in shown and "1 rejected" in shown
    absent = offline("rows", MODEL, [{"a": 1, "y": 2}] * 2, status=1).stdout
    assert "the model needs b" in absent


def test_a_value_may_be_given_for_a_formula_or_for_a_channel_in_it(start_daemon):
    daemon = start_daemon(MODEL)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    message = daemon.client.refused("missing_input", "predict", model="y", inputs={"a": 1})
    assert "for b in f (last sample" in message
    outputs = [
        daemon.client.ok("predict", model="y", inputs=inputs)["outputs"]
        for inputs in ({"a": 1, "b": 0.5}, {"a": 1, "f": 2}, {"a": 1, "f": 1})
    ]
    assert outputs[0] == outputs[1] != outputs[2]
    assert "not a number" in daemon.client.refused(
        "bad_request", "predict", model="y", inputs={"b": "x"}
    )


def test_a_change_of_meaning_outdates_a_version_which_keeps_its_own_formulas(start_daemon):
    config = MODEL.replace("step", "when = f > -9\nstep", 1)
    daemon = start_daemon(config)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    daemon.client.ok("pause")
    question = {"model": "y", "at": START + 300 * HOUR, "inputs": {"a": 1, "b": 0.5}}
    before = daemon.client.ok("predict", **question)["outputs"]
    for old, new, outdates in [
        ("a + 2*b", "(A+2.0 * b)", False),
        ("2*b", "3*b", True),
        ("f > -9", "f > 9", True),
        ("when", "settle = 1h\nwhen", True),
    ]:
        daemon.configure(config.replace(old, new))
        daemon.client.ok("reload")
        assert daemon.model("y")["outdated"] == outdates
        assert daemon.client.ok("predict", **question)["outputs"] == before


def test_equations_take_formulas(offline):
    config = SUM + "[model y]\ninputs = f\ntarget = g\nstep = 1h\nhorizon = 1h\ntime_unit = h\n"
    config += (
        "equations = k*f\nparameters = k=0.1\nsteps = 400\nwhen = on\n[channel g]\nformula = y/2\n"
    )
    table, level = [], 0
    for i in range(300):
        a, b, on = plant_values(i)["a"], plant_values(i)["b"] - 0.5, int(i % 100 < 70)
        level = level + 0.6 * (a + 2 * b) if on else 0
        table.append({"a": a, "b": b, "y": level, "on": on})
    result = json.loads(offline("fit", config, table).stdout)
    assert result["parameters"]["k"] == pytest.approx(0.3, rel=0.05)


def test_automatic_features_find_the_delay_of_a_formula_among_running_rows(offline):
    noise = random.Random(1)
    table = [
        {"a": noise.random(), "b": noise.random(), "on": int(i % 200 < 150)} for i in range(1500)
    ]
    for i, row in enumerate(table):
        row["y"] = table[i - 7]["a"] - table[i - 7]["b"] if row["on"] else 9
    config = model("f", f="a - b") + "features = auto\nwhen = on\nsteps = 300\nmembers = 2\n"
    result = json.loads(offline("fit", config, table).stdout)
    assert "f[-7]" in result["features"] and result["idle"] == 350 and result["mse"] < 0.01


def present_hour():
    return int(time.time() - START) // HOUR


def test_an_idle_machine_is_no_problem_anywhere(start_daemon):
    site = Site(start_daemon, WHEN + "retrain_every = 10ms\n[training]\ndevice = cpu\n")
    daemon, now = site.daemon, present_hour()
    daemon.client.ok("write", samples=hours(400, now - 3400, **RUNNING))
    daemon.wait_for_version("y")
    message = daemon.client.refused("missing_input", "predict", model="y")
    assert "speed in the condition (last sample" in message and not daemon.model("y")["idle"]

    # One input rests and the other dies. The labels are nonsense, and then they stop.
    daemon.client.ok("write", samples=hours(1000, now - 3000, speed=0, cleaning=0, a=0, y=-999))
    daemon.client.ok("write", samples=hours(2001, now - 2000, **{**STANDING, "b": None, "y": None}))
    daemon.client.ok("write", values=STANDING)
    for _ in range(2):
        assert "speed > 300 and not cleaning is false" in daemon.client.refused(
            "idle", "predict", model="y"
        )
        status = daemon.client.ok("status")
        assert (status["summary"], status["problems"]) == ("Working: the model is idle.", [])
        state = status["models"]["y"]
        assert (state["idle"], state["version"], state["next_round_at"]) == (True, 1, None)
        assert state["waiting_for"] == "new labels while the machine runs"
        assert state["counts"]["anomalies"] == 0
        daemon.restart()
    metrics = site.get("/metrics")
    assert 'tanhd_model_idle{model="y"} 1' in metrics and 'can_predict{model="y"} 1' in metrics
    assert "its condition does not hold" in site.get("/") and "<svg" in site.get("/")
    assert "the machine is idle" in daemon.ctl("status").stdout
    assert "warning" not in daemon.log()
    assert daemon.client.ok("predict", model="y", inputs={"speed": 900, "a": 1, "b": 1})["outputs"]


def test_learning_goes_on_after_a_standstill(start_daemon):
    daemon = start_daemon(WHEN + "retrain_every = 10ms\n")
    daemon.client.ok("write", samples=hours(400, **RUNNING))
    daemon.wait_for_version("y")
    daemon.client.ok("write", samples=hours(1000, 400, **STANDING) + hours(2, 1400, **RUNNING))
    message = daemon.client.refused("idle", "predict", model="y", at=START + 1401 * HOUR)
    assert "has not yet been true for 2h" in message
    daemon.client.ok("write", samples=hours(10, 1402, **RUNNING))
    report = daemon.wait_for_version("y", 2)["last_round"]
    assert (report["rows"], report["idle"]) == (408, 1004)


def test_a_long_standstill_does_not_push_the_running_rows_out_of_the_store(start_daemon):
    config = MODEL.replace("step", "window = 300\nwhen = speed > 300\nstep", 1)
    daemon = start_daemon(config.replace("2*b", "mean(b, 9h)") + "[store]\nmax_size = 1MB\n")
    daemon.client.ok("write", samples=hours(600, **RUNNING))
    daemon.wait_for_version("y")
    daemon.client.ok("pause")
    question = {"model": "y", "at": START + 300 * HOUR}
    before = daemon.client.ok("predict", **question)["outputs"]
    for first in range(600, 40600, 200):
        daemon.client.ok("write", samples=hours(200, first, speed=0))
    wait_until(lambda: daemon.store()["pruned"] > 80000, "pruning")
    assert daemon.client.ok("predict", **question)["outputs"] == before
    assert daemon.client.ok("train", model="y")["rows"] == 300
