"""Samples in, a model trained unprompted, and the model and its predictions out."""

import base64
import csv
import os
import random
import re
import signal

import numpy as np
import pytest
from harness import QUICK_MODEL, ROOT, START, data_file, plant_rows, plant_values, slow, write_table


def check_backend(status):
    if expected := os.environ.get("TANHD_EXPECT_BACKEND"):
        assert status["backend"] == expected, status


def check_main_job(daemon, model, table, target, later_rows, inputs, baseline):
    """Returns the mean absolute error on the later rows, as a share of the baseline's."""
    subscriber = daemon.connect()
    subscriber.ok("subscribe", events=["model"], model=model)
    daemon.ctl("import", "--every", "1h", table)

    event = subscriber.receive()
    assert (event["event"], event["model"], event["version"]) == ("model", model, 1)
    assert event["data"] == daemon.client.ok("get_model", model=model)["data"]
    check_backend(daemon.model(model))

    def predict_all():
        return [
            daemon.client.ok("predict", model=model, inputs={name: row[name] for name in inputs})
            for row in later_rows
        ]

    before = predict_all()
    at_before = daemon.client.ok("predict", model=model, at="2001-01-20T12:00:00Z")
    daemon.restart(signal.SIGKILL)
    after = predict_all()
    assert [(r["version"], r["outputs"]) for r in after] == [(1, r["outputs"]) for r in before]
    assert daemon.client.ok("predict", model=model, at="2001-01-20T12:00:00Z") == at_before
    status = daemon.model(model)
    assert (status["version"], status["waiting_for"]) == (1, "new labels")

    actual = np.array([row[target] for row in later_rows])
    predicted = np.array([reply["outputs"][target]["value"] for reply in before])
    return np.abs(predicted - actual).mean() / np.abs(baseline - actual).mean()


def read_numbers(path):
    with open(path, newline="") as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


@slow
def test_a_gas_turbine_year_gives_a_model_that_survives_a_kill(start_daemon):
    table = data_file("gas_turbine/gt_2011.csv")
    later_rows = read_numbers(data_file("gas_turbine/gt_2012.csv"))[:1000]
    daemon = start_daemon(data_file("tasks.ini").read_text())
    inputs = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"]
    mean = np.mean([row["NOX"] for row in read_numbers(table)[-4000:]])
    assert check_main_job(daemon, "nox", table, "NOX", later_rows, inputs, mean) < 0.7
    assert daemon.model("nox")["last_round"]["rows"] == 4000


@slow
def test_a_simulated_plant_gives_a_model_that_survives_a_kill(start_daemon, tmp_path):
    rows = [plant_values(i) for i in range(20200)]
    table = write_table(tmp_path / "plant.csv", rows[:20000])
    daemon = start_daemon("[model y]\ninputs = a, b\ntarget = y\nstep = 1h\n")
    mean = np.mean([row["y"] for row in rows[:20000]])
    assert check_main_job(daemon, "y", table, "y", rows[20000:], ["a", "b"], mean) < 0.05
    # The import takes several requests, and no round started between them.
    assert daemon.model("y")["last_round"]["rows"] == 20000


@slow
def test_the_daemon_fits_a_sine_with_the_plain_recipe(start_daemon):
    daemon = start_daemon(
        "[model sine]\ninputs = x\ntarget = y\nstep = 1s\nrecipe = plain\nsteps = 10000\n"
        "layers = dense(20, tanh), dense(40), dense(40), dense(1, tanh)\n"
        "batch = 50\nlearning_rate = 0.001\n"
    )
    generator = random.Random(1)
    xs = [generator.random() for _ in range(50)]
    samples = [{"time": START + i, "values": {"x": x, "y": np.sin(x)}} for i, x in enumerate(xs)]
    daemon.client.ok("write", samples=samples)
    status = daemon.wait_for_version("sine")
    check_backend(status)
    assert status["last_round"]["steps"] == 10000

    reply = daemon.client.ok("predict", model="sine", rows=[[x] for x in xs])
    predicted = np.array([outputs["y"]["value"] for outputs in reply["rows"]])
    assert np.mean((predicted - np.sin(xs)) ** 2) < 1e-4


def predict_from_file(path, features):
    """Runs the very code that the manual gives."""
    page = (ROOT / "docs" / "model-file.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)  # noqa: S102
    return names["predict"](path, features)


@pytest.mark.parametrize("features", [[0.3, 0.6], [-1.5, 0.1], [50.0, -3.0]])
def test_an_exported_file_predicts_the_same_in_python(trained, tmp_path, features):
    path = tmp_path / "y.safetensors"
    assert trained.ctl_json("export", "y", "-o", path)["version"] == 1
    data = trained.client.ok("get_model", model="y")["data"]
    assert path.read_bytes() == base64.b64decode(data, validate=True)

    reply = trained.client.ok("predict", model="y", inputs=dict(zip("ab", features)))
    expected = predict_from_file(path, np.array(features))[0]
    assert reply["outputs"]["y"]["value"] == pytest.approx(expected, abs=1e-4)


def test_an_exported_classifier_gives_the_same_probabilities_in_python(start_daemon, tmp_path):
    daemon = start_daemon(QUICK_MODEL + "[channel y]\ncategories = low, high\n")
    samples = plant_rows(200)
    for sample in samples:
        sample["values"]["y"] = "high" if sample["values"]["y"] > 11 else "low"
    daemon.client.ok("write", samples=samples)
    daemon.wait_for_version("y")
    daemon.ctl("export", "y", "-o", tmp_path / "y.safetensors")
    (outputs,) = daemon.client.ok("predict", model="y", rows=[[0.1, 0.4]])["rows"]
    expected = predict_from_file(tmp_path / "y.safetensors", np.array([0.1, 0.4]))
    assert list(outputs["y"]["probabilities"].values()) == pytest.approx(expected, abs=1e-5)


def test_several_models_train_side_by_side(start_daemon):
    daemon = start_daemon(
        QUICK_MODEL + "[model b]\ninputs = a, y\ntarget = b\nstep = 1h\nsteps = 300\n"
    )
    daemon.client.ok("write", samples=plant_rows(200))
    values = plant_values(300)
    for name, inputs in (("y", "ab"), ("b", "ay")):
        daemon.wait_for_version(name)
        reply = daemon.client.ok("predict", model=name, inputs={i: values[i] for i in inputs})
        assert reply["outputs"][name]["value"] == pytest.approx(values[name], abs=0.5)
