"""Predictions, asked for and subscribed to."""

import signal
import socket
import time
from datetime import datetime

import pytest
from harness import HOUR, START, plant_rows, plant_truth, plant_values


def value_of(reply):
    return reply["outputs"]["y"]["value"]


def seconds_of(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def test_a_live_prediction_averages_the_last_step_also_after_a_kill(trained):
    trained.client.ok("write", time=time.time() - 60, values={"a": 0.25, "b": 0.5})
    trained.client.ok("write", values={"a": 0.75})
    given = trained.client.ok("predict", model="y", inputs={"a": 0.5, "b": 0.5})
    assert value_of(given) == pytest.approx(plant_truth(0.5, 0.5), abs=0.3)
    assert trained.client.ok("predict", model="y")["outputs"] == given["outputs"]
    trained.restart(signal.SIGKILL)
    assert trained.client.ok("predict", model="y")["outputs"] == given["outputs"]


def test_stale_samples_are_missing_input_not_a_guess(trained):
    trained.client.ok("write", values={"a": 0.5})
    message = trained.client.refused("missing_input", "predict", model="y")
    assert "b" in message.replace(":", " ").replace('"', " ").split()
    assert trained.client.ok("predict", model="y", inputs={"b": 0.5})


def test_at_inputs_and_rows_agree(trained):
    values = plant_values(50)
    at = trained.client.ok("predict", model="y", at=START + 50 * HOUR)
    assert at["time"] == at["target_time"] == "2001-01-03T02:00:00Z"
    inputs = trained.client.ok("predict", model="y", inputs={"A": values["a"], "b": values["b"]})
    assert inputs["outputs"] == at["outputs"]
    for count in (1, 3000):
        rows = trained.client.ok("predict", model="y", rows=[[values["a"], values["b"]]] * count)
        assert rows["rows"] == [at["outputs"]] * count


def test_inputs_beyond_what_was_learned_are_named(trained):
    assert trained.client.ok("predict", model="y", inputs={"a": 0, "b": 0.5})["out_of_range"] == []
    assert trained.client.ok("predict", model="y", inputs={"a": 0, "b": 7})["out_of_range"] == ["b"]


def test_bad_inputs_and_rows_are_refused(trained):
    for fields, code, words in [
        ({"inputs": {"a": 0, "b": 0, "c": 0}}, "bad_request", "c"),
        ({"inputs": {"a": "high", "b": 0}}, "bad_request", "a"),
        ({"inputs": {"a": [], "b": 0}}, "bad_request", '"a"'),
        ({"rows": [[1, 2], [1]]}, "bad_request", "rows[1]: expected a list of 2 numbers"),
        ({"rows": [[1, None]]}, "bad_request", "rows[0]"),
        ({"rows": [[1, 2]], "at": START}, "bad_request", "neither"),
        ({"rows": [[1, 2]] * 100001}, "too_large", "100000"),
        ({"at": "soon"}, "bad_request", '"at"'),
    ]:
        assert words in trained.client.refused(code, "predict", model="y", **fields)


def test_a_forecast_is_dated_one_horizon_ahead(start_daemon):
    daemon = start_daemon(
        "[model y]\ninputs = a\ntarget = y\ntarget_lags = 0, 1\nstep = 1h\nhorizon = 2h\nsteps = 50"
    )
    daemon.client.ok("write", samples=plant_rows(100))
    daemon.wait_for_version("y")
    reply = daemon.client.ok("predict", model="y", at="2001-01-02T00:00:00Z")
    assert reply["target_time"] == "2001-01-02T02:00:00Z"
    features = [plant_values(24)["a"], plant_values(24)["y"], plant_values(23)["y"]]
    assert daemon.client.ok("predict", model="y", rows=[features])["rows"] == [reply["outputs"]]


def test_a_classifier_gives_a_category_and_probabilities(start_daemon):
    daemon = start_daemon(
        "[channel state]\ncategories = idle, running\n"
        "[model state]\ninputs = a\ntarget = state\nstep = 1h\nsteps = 300\n"
    )
    samples = plant_rows(200)
    for sample in samples:
        sample["values"]["state"] = "running" if sample["values"]["a"] > 0 else "idle"
    daemon.client.ok("write", samples=samples)
    assert daemon.wait_for_version("state")["last_round"]["accuracy"] > 0.95
    for a, expected in ((-1, "idle"), (1, "running")):
        output = daemon.client.ok("predict", model="state", inputs={"a": a})["outputs"]["state"]
        assert output["value"] == expected and output["probabilities"][expected] > 0.9
        assert sum(output["probabilities"].values()) == pytest.approx(1)
    assert "state = running" in daemon.ctl("predict", "state", "a=1").stdout


def test_a_subscriber_gets_the_current_model_first_and_then_each_new_one(trained):
    subscriber = trained.connect()
    subscriber.ok("subscribe", events=["model", "drift", "anomaly"])
    subscriber.socket.shutdown(socket.SHUT_WR)
    assert subscriber.receive()["version"] == 1
    trained.client.ok("train", model="y")
    assert subscriber.receive()["version"] == 2


def test_a_prediction_event_comes_once_a_step_or_says_why_not(start_daemon):
    daemon = start_daemon(
        "[channel *]\nhold = 1h\n[model y]\ninputs = a, b\ntarget = y\nstep = 100ms\nsteps = 300\n"
    )
    daemon.client.ok(
        "write", samples=[{"time": START + i / 10, "values": plant_values(i)} for i in range(200)]
    )
    subscriber = daemon.connect()
    subscriber.ok("subscribe", events=["prediction"], model="y")
    assert subscriber.receive()["error"]["code"] == "missing_input"

    daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
    while "error" in subscriber.receive():
        pass
    events = [subscriber.receive() for _ in range(3)]
    expected = daemon.client.ok("predict", model="y")["outputs"]
    assert [(e["event"], e["outputs"]) for e in events] == [("prediction", expected)] * 3
    steps = [seconds_of(event["time"]) * 10 for event in events]
    assert steps == sorted(set(steps)) == pytest.approx([round(step) for step in steps], abs=1e-4)


def test_each_given_row_says_which_of_its_features_are_out_of_range(trained):
    rows = [[0, 0.5], [9, 0.5], [9, -1]]
    for repeats in (1, 20):  # More rows are predicted off the loop.
        reply = trained.client.ok("predict", model="y", rows=rows * repeats)
        assert reply["out_of_range"] == [[], ["a"], ["a", "b"]] * repeats
