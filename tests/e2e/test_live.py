"""What labels do between rounds: corrections, live error, drift and anomalies."""

import random
import signal
import time

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_truth, plant_values, wait_until

INPUTS = {"a": 1, "b": 0.5}


def shifted(samples, by):
    return [{**s, "values": {**s["values"], "y": s["values"]["y"] + by}} for s in samples]


def output_at(daemon, hour):
    reply = daemon.client.ok("predict", model="y", at=START + hour * HOUR, inputs=INPUTS)
    return reply["outputs"]["y"]


def subscribe(daemon, *events):
    listener = daemon.connect()
    listener.ok("subscribe", events=events)
    return listener


def test_labels_between_rounds_correct_the_next_predictions_but_no_earlier_one(trained):
    before = output_at(trained, 150)
    trained.client.ok("write", samples=shifted(plant_rows(15, first=200), 1))
    output = output_at(trained, 215)
    assert output["correction"] == pytest.approx(1, abs=0.3)
    assert output["value"] == pytest.approx(before["value"] + output["correction"])
    assert output["low"] < plant_truth(**INPUTS) + 1 < output["high"]
    assert output_at(trained, 150) == before
    assert output_at(trained, 5000)["correction"] == 0
    assert "corrected by +" in trained.ctl("predict", "y", "--at", START + 215 * HOUR).stdout


def test_the_order_in_which_labels_come_makes_no_difference(start_daemon):
    later = shifted(plant_rows(150, first=200), 0.1)
    jumbled = random.Random(1).sample(later, len(later))
    outputs = []
    for samples in (later, shifted(later[:9], 5) + jumbled):
        daemon = start_daemon(QUICK_MODEL + "on_drift = report\n")
        daemon.client.ok("write", samples=plant_rows(200))
        daemon.wait_for_version("y")
        for sample in samples:
            daemon.client.ok("write", **sample)
        outputs.append((output_at(daemon, 350), daemon.model("y")["live"]))
    assert outputs[0] == outputs[1] and outputs[0][1]["y"]["labels"] == 150


def test_a_restart_after_many_labels_changes_no_prediction(trained):
    trained.client.ok("pause")
    for first in range(200, 900, 100):
        trained.client.ok("write", samples=shifted(plant_rows(100, first), first / 1000))
    before = output_at(trained, 900), trained.model("y")["live"]
    trained.restart(signal.SIGKILL)
    assert (output_at(trained, 900), trained.model("y")["live"]) == before
    assert before[0]["correction"] > 0.5


def test_a_live_label_is_followed_when_its_step_ends(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("1h", "1s"))
    now = int(time.time())
    past = [{"time": now - 10 - i, "values": plant_values(i)} for i in range(200)]
    daemon.client.ok("write", samples=past)
    daemon.wait_for_version("y")
    daemon.client.ok("write", time=time.time() + 1, values=plant_values(0))
    assert wait_until(lambda: daemon.model("y")["live"], "the label")["y"]["labels"] == 1


def test_a_far_label_raises_one_anomaly_and_leaves_predictions_alone(trained):
    listener = subscribe(trained, "anomaly", "drift")
    samples = plant_rows(60, first=200)
    samples[50:51] = shifted(samples[50:51], 20)
    for sample in samples[:51] * 2:
        trained.client.ok("write", **sample)
    event = listener.receive()
    assert (event["event"], event["model"], event["version"]) == ("anomaly", "y", 1)
    assert (event["time"], event["actual"]) == ("2001-01-11T10:00:00Z", samples[50]["values"]["y"])
    assert event["score"] == pytest.approx(20 / (event["high"] - event["value"]), rel=0.05)
    assert abs(output_at(trained, 251)["correction"]) < 0.3
    trained.client.ok("write", samples=samples[51:])
    assert "models" in listener.call("status")  # So no other event came.


def test_a_lasting_rise_raises_drift_and_retrains_early(trained):
    listener = subscribe(trained, "drift")
    trained.client.ok("write", samples=shifted(plant_rows(19, first=200), 3))
    assert not trained.model("y")["drifting"]
    trained.client.ok("write", samples=shifted(plant_rows(1, first=219), 3))
    event = listener.receive()
    assert event["target"] == "y" and event["error"] == pytest.approx(3, abs=0.2)
    status = trained.wait_for_version("y", 2)
    assert status["last_round"]["cause"] == "drift" and not status["drifting"]


def test_with_on_drift_report_it_is_only_reported_until_it_passes(start_daemon):
    daemon = start_daemon(QUICK_MODEL + "on_drift = report\n")
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    daemon.client.ok("write", samples=shifted(plant_rows(30, first=200), 3))
    status = daemon.model("y")
    assert status["drifting"] and status["waiting_for"].startswith("its next round, in")
    assert "drifting" in daemon.ctl("status").stdout and "drift" in daemon.log()
    daemon.client.ok("write", samples=plant_rows(100, first=230))
    assert not daemon.model("y")["drifting"]


def test_live_error_stands_beside_a_baseline(trained):
    trained.client.ok("write", samples=plant_rows(100, first=200))
    status = trained.model("y")
    live = status["live"]["y"]
    assert (live["labels"], live["baseline"], live["better"]) == (100, "mean", True)
    assert live["error"] < live["baseline_error"] / 10 and not status["no_better"]
    assert "no better" not in trained.ctl("status").stdout


def test_status_says_when_the_model_is_no_better(daemon):
    noise = random.Random(1)
    samples = plant_rows(390)
    for sample in samples:
        sample["values"]["y"] = noise.gauss(0, 1)
    for part in (samples[:300], samples[300:]):
        daemon.client.ok("write", samples=part)
        assert daemon.wait_for_version("y")["no_better"]
        assert "no better than always predicting the mean" in daemon.ctl("status").stdout


def test_lab_values_every_eight_hours_go_with_inputs_at_one_hertz(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("1h", "1m") + "summary = mean, std\n")

    def minute_before(i):
        values = plant_values(i)
        return [
            {"time": START + 8 * HOUR * i - s, "values": {"a": values["a"] + (-1) ** s, "b": 0.5}}
            for s in range(90)
        ]

    def lab_value(i, bias=0):
        y = plant_truth(plant_values(i)["a"], 0.5) + bias
        return {"time": START + 8 * HOUR * i - 20, "values": {"y": y}}

    daemon.client.ok("write", samples=[s for i in range(70) for s in minute_before(i)])
    daemon.client.ok("write", samples=[lab_value(i) for i in reversed(range(60))])
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 60
    daemon.client.ok("write", samples=[lab_value(i, bias=2) for i in range(60, 69)])
    output = daemon.client.ok("predict", model="y", at=START + 8 * HOUR * 69)["outputs"]["y"]
    assert output["value"] == pytest.approx(lab_value(69, bias=2)["values"]["y"], abs=0.5)


def test_a_label_that_overtakes_its_inputs_raises_no_anomaly_but_a_late_wild_one_does(trained):
    listener = subscribe(trained, "anomaly")
    for sample in plant_rows(30, first=200):
        for name in "yab":
            trained.client.ok("write", time=sample["time"], values={name: sample["values"][name]})
    trained.client.ok("write", time=START + 210 * HOUR, values={"y": 500})
    assert listener.receive()["actual"] == 500
    assert "models" in listener.call("status")


def test_one_glitch_does_not_make_a_good_model_look_useless(trained):
    samples = plant_rows(100, first=200)
    samples[50]["values"]["y"] = 65535
    trained.client.ok("write", samples=samples)
    assert trained.model("y")["live"]["y"]["better"]


def test_anomalies_reach_the_log_at_a_limited_rate(trained):
    trained.client.ok("pause")
    rows = plant_rows(60, first=200)
    for row in rows[10::10]:
        row["values"]["y"] = 99
    trained.client.ok("write", samples=rows)
    assert trained.model("y")["counts"]["anomalies"] == 5
    lines = [line for line in trained.log().splitlines() if "anomaly" in line]
    assert len(lines) == 1 and "y was 99 at 2001-01-09T18:00:00Z" in lines[0]
