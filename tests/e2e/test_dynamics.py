"""Models of equations: fitted, gated, stored, served with a plan, and backtested."""

import csv
import json
import math
import signal

import pytest
from harness import START, check_layered_backend, data_file, example, run, slow, write_table
from systems import oven, pendulum, predators

OVEN = oven()
QUICK = "members = 2\nsteps = 200\nhistory = 10\n"
NOW = START + 299 * OVEN.step


def fit(start_daemon, system, config, count, **faults):
    daemon = start_daemon(config)
    daemon.client.ok("write", samples=system.samples(count, **faults))
    status = daemon.wait_for_model("m", lambda status: status["last_round"], "a round")
    return daemon, status


@pytest.fixture
def baked(start_daemon):
    """A daemon that serves a rough model of the oven."""
    return fit(start_daemon, OVEN, OVEN.config(extra=QUICK), 300, seen=0.7)[0]


@slow
def test_the_cascaded_tanks_are_simulated_freely(start_daemon):
    """The data is by M. Schoukens, P. Mattsson, T. Wigren and J.-P. Noël: see docs/accuracy.md."""
    with open(data_file("cascaded_tanks/dataBenchmark.csv")) as file:
        rows = list(csv.DictReader(file))

    def samples(part, start, count):
        return [
            {
                "time": start + 4 * i,
                "values": {"pump": float(row["u" + part]), "level": float(row["y" + part])},
            }
            for i, row in enumerate(rows[:count])
        ]

    daemon = start_daemon(example("tanks.ini"))
    daemon.client.ok("write", samples=samples("Est", START, 1024))
    status = daemon.wait_for_version("tanks")
    check_layered_backend(status)
    daemon.client.ok("pause")
    later = START + 86400
    daemon.client.ok("write", samples=samples("Val", later, 50))
    plan = {"pump": [float(row["uVal"]) for row in rows[50:]]}
    reply = daemon.client.ok("predict", model="tanks", at=later + 4 * 49, plan=plan)
    error = math.dist(
        reply["trajectory"]["level"], [float(row["yVal"]) for row in rows[50:]]
    ) / math.sqrt(974)
    print(
        f"tanks: root mean square error {error:.3f} on {status['backend']}, {status['parameters']}"
    )
    assert reply["version"] == 1 and error <= 0.36


@slow
def test_seventeen_observations_of_predators_beat_the_known_terms(start_daemon):
    system, errors = predators(), []
    for has_network in (False, True):
        daemon, status = fit(start_daemon, system, system.config(has_network), 17, noise=0.02)
        check_layered_backend(status)
        assert list(status["parameters"]) == ["r", "K", "u", "a", "e", "m", "v"]
        errors.append(system.forecast_error(daemon.client, 17))
    print(f"predators: errors {errors} without and with the network, on {status['backend']}")
    assert errors[1] < 0.7 * errors[0]


@slow
def test_a_hidden_speed_and_unknown_friction_are_learned(start_daemon):
    system = pendulum()
    daemon, _ = fit(
        start_daemon, system, system.config(extra="members = 2\nsteps = 1000"), 500, noise=0.03
    )
    assert system.forecast_error(daemon.client, 500) < 0.15


def test_a_prediction_holds_the_inputs_or_follows_a_plan(baked):
    def predict(**fields):
        return baked.client.ok("predict", model="m", at=NOW, **fields)

    held = predict()
    path, output = held["trajectory"]["oven.temp"], held["outputs"]["oven.temp"]
    assert len(path) == 15 and held["step"] == "1m"
    assert output["value"] == pytest.approx(path[-1] + output["correction"])
    assert predict(plan={"POWER": [OVEN.rows[299]["power"]]})["trajectory"] == held["trajectory"]
    cooled = predict(plan={"power": [9000] * 5 + [0] * 35})
    path = cooled["trajectory"]["oven.temp"]
    assert len(path) == 40 and path.index(max(path)) == 4
    assert cooled["outputs"]["oven.temp"]["value"] == path[14]
    assert OVEN.forecast_error(baked.client, 300) < 0.2

    table = baked.ctl("predict", "m", "--at", NOW, "--plan", "power=9000, 9000").stdout.splitlines()
    assert table[:2] == ["time,oven.temp", f"2001-01-01T05:00:00Z,{path[0]}"] and len(table) == 16
    baked.restart(signal.SIGKILL)
    assert predict(plan={"power": [9000] * 5 + [0] * 35}) == cooled


def test_a_live_prediction_needs_one_observation_and_the_inputs(baked):
    assert "history is 10 steps" in baked.client.refused(
        "missing_input", "predict", model="m", inputs={"power": 0}
    )
    baked.client.ok("write", values={"power": 0, "oven.temp": 500})
    path = baked.client.ok("predict", model="m", plan={"power": [0]})["trajectory"]["oven.temp"]
    assert 480 < path[0] < 500 and path == sorted(path, reverse=True)
    row = [0, *[None] * 9, 500, *[None] * 9]
    from_row = baked.client.ok("predict", model="m", rows=[row])["rows"][0]
    assert from_row["oven.temp"]["value"] == path[-1]


def test_a_given_input_is_held_from_now_on_and_leaves_the_past_alone(baked):
    planned = baked.client.ok("predict", model="m", at=NOW, plan={"power": [2e4]})
    assert baked.client.ok("predict", model="m", at=NOW, inputs={"power": 2e4}) == planned
    assert planned["out_of_range"] == ["power"]


def test_a_sample_from_before_a_gap_in_the_inputs_makes_no_row(start_daemon):
    samples = OVEN.samples(700)
    for i, sample in enumerate(samples):
        if i % 5:
            del sample["values"]["oven.temp"]
        if i % 20 == 17:
            del sample["values"]["power"]
    config = OVEN.config(extra=QUICK).replace("15m", "2m").replace("min_rows = 200", "")
    daemon = start_daemon(config + "[channel power]\nhold = 0s\n")
    daemon.client.ok("write", samples=[sample for sample in samples if sample["values"]])
    done = daemon.wait_for_model("m", lambda status: status["last_round"], "a round")["last_round"]
    assert done["promoted"] and done["mse"] < 1000
    said = daemon.client.refused("missing_input", "predict", model="m", at=START + 18 * OVEN.step)
    assert "oven.temp (last sample 3m old, from before a gap in the inputs)" in said


def test_a_forecast_from_a_wild_input_does_not_swamp_the_expected_error(start_daemon):
    daemon, samples = start_daemon(OVEN.config(extra=QUICK)), OVEN.samples(300)
    samples[270]["values"]["power"] = 1e30
    daemon.client.ok("write", samples=samples)
    assert daemon.wait_for_version("m")["last_round"]["mse"] < 1e7


def test_a_glitch_is_passed_over_but_a_real_jump_is_followed(baked):
    def next_value(*temperatures):
        history = [*reversed(temperatures), *[None] * (10 - len(temperatures))]
        rows = [[0] * 10 + history]
        return baked.client.ok("predict", model="m", rows=rows)["rows"][0]["oven.temp"]["value"]

    assert next_value(500, 1e6, 490, 1e6) == next_value(500, None, 490, None)
    assert next_value(1e4, 500, 495, 490) == next_value(495, 490)


def test_a_bad_plan_is_refused_with_its_cause(baked):
    for plan, cause in [
        ({"powr": [1]}, 'did you mean "power"'),
        ({"power": 3}, "needs a list"),
        ({"power": [1, None]}, "power[1] is not a number"),
        ({"power": [1, 1e300]}, "oven.temp is not finite at step 2"),
    ]:
        assert cause in baked.client.refused("bad_request", "predict", model="m", at=NOW, plan=plan)
    baked.client.refused("too_large", "predict", model="m", at=NOW, plan={"power": [0] * 100001})
    assert "value 2 of power" in baked.ctl("predict", "m", "--plan", "power=1,x", status=2).stderr
    assert (
        "no ONNX form" in baked.ctl("export", "m", "-o", baked.folder / "m.onnx", status=1).stderr
    )


def test_status_shows_the_parameters_and_new_equations_are_trained(start_daemon):
    config = OVEN.config(False, "members = 1\nsteps = 600\nhistory = 5\n")
    exact = config.replace("293)", "293) - 1e-12*(oven.temp^4 - 293^4)")
    daemon, _ = fit(start_daemon, OVEN, config, 300)
    daemon.configure(exact)
    daemon.ctl("reload")
    status = daemon.wait_for_version("m", 2)
    assert status["parameters"] == pytest.approx({"gain": 1 / 4e4, "loss": 1 / 3000}, rel=0.01)
    assert "parameters   gain=2." in daemon.ctl("status").stdout


def test_a_run_that_blows_up_is_refused_and_the_last_version_serves_on(baked):
    before = baked.client.ok("predict", model="m", at=NOW)["trajectory"]
    baked.configure(OVEN.config(extra=QUICK).replace("+ net1", "+ net1 + oven.temp^2"))
    baked.ctl("reload")
    status = baked.wait_for_model(
        "m", lambda m: m["last_round"] and not m["last_round"]["promoted"], "a refusal"
    )
    assert status["version"] == 1 and "the equations blow up" in status["last_round"]["reason"]
    assert baked.client.ok("predict", model="m", at=NOW)["trajectory"] == before


def test_equations_are_backtested_on_a_table_with_holes_and_a_glitch(tmp_path):
    config = OVEN.config(extra=QUICK + "retrain_every = 100m\n")
    (tmp_path / "c.ini").write_text(config.replace("horizon = 15m", "horizon = 3m"))
    rows = [
        {"time": row["time"], "power": "", "oven.temp": "", **row["values"]}
        for row in OVEN.samples(520, seen=0.7)
    ]
    rows[100]["oven.temp"] = 1e6
    arguments = ["-c", "c.ini", "m", write_table(tmp_path / "t.csv", rows)]
    output = run(
        "tanhctl",
        "--json",
        "backtest",
        *arguments,
        "--warm-up",
        "350m",
        "--report",
        "r.html",
        cwd=tmp_path,
    ).stdout
    result = json.loads(output)
    assert result["rounds"] >= 2 and result["mae"] < 0.5 * result["baselines"]["persistence"]
    seen = json.loads(run("tanhctl", "--json", "rows", *arguments, cwd=tmp_path).stdout)
    assert None in seen["rows"][0]["features"] and seen["features"][10] == "oven.temp"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "c*sqrt(level)",
            "c*sqrt(levle)",
            ':12: [model tanks]: equations: equation 2, column 24 of "b*',
        ),
        (
            "upper, level ",
            "upper, lower ",
            ':10: [model tanks]: states: the target "level" must be',
        ),
        ("inputs = pump", 'inputs = pump, "a,b"', "no name with a comma"),
        ("horizon = 2m", "", "equations need a horizon"),
        ("horizon = 2m", "horizon = 2m\nlags = 0-3", "lags does not go with equations"),
        ("equations =", "; equations =", "states needs equations"),
        ("dense(2)", "dense(1)", "there is no net2"),
    ],
)
def test_a_mistake_in_the_configuration_is_given_its_place(tmp_path, old, new, message):
    (tmp_path / "c.ini").write_text(example("tanks.ini").replace(old, new))
    assert message in run("tanhd", "-c", tmp_path / "c.ini", "--check", status=2).stderr
