"""Monitors in the daemon: what raises an alarm, what ends it, and what is learned meanwhile."""

import math
import random
import signal

import pytest
from harness import QUICK_MODEL, plant_rows, run, slow, wait_until, write_table
from pumps import (
    MINUTE,
    PUMP,
    WATCHED,
    alarms,
    at,
    pump_rows,
    pump_values,
    row_of,
    wait_for_alarms,
    write,
)


def predict(daemon, row):
    return daemon.client.ok("predict", model="pump", at=at(row))


def rounds(daemon):
    return daemon.client.ok("history", model="pump")["rounds"]


def wait_for_round(daemon, count):
    return wait_until(lambda: rounds(daemon)[count - 1 :], f"round {count}")[0]


def train(daemon):
    """It waits for the scoring, so all alarms are stored by its end."""
    return daemon.client.ok("train", model="pump")


@pytest.fixture
def start_pump(start_daemon):
    """start_pump(keys) gives a daemon that has learned rows 0 to 399."""

    def start(keys="", **options):
        daemon = start_daemon(PUMP + keys, **options)
        write(daemon, 0, 400)
        assert wait_for_round(daemon, 1)["rows"] == 400
        return daemon

    return start


@pytest.fixture
def pump(start_pump):
    return start_pump()


@pytest.fixture
def faulty(pump):
    """The pressure reads too high from row 500 on, up to the last, 599."""
    write(pump, 400, 500)
    write(pump, 500, 600, pressure=1)
    wait_for_alarms(pump, 1)
    return pump


def test_it_says_what_it_waits_for(start_daemon):
    daemon = start_daemon(PUMP + "[monitor fan]\nchannels = fan.*\nstep = 1m\n")
    assert 'matches "fan.*"' in daemon.client.refused("not_trained", "predict", model="fan")
    write(daemon, 0, 120)
    assert "rows: 120 of 300" in daemon.client.refused("not_trained", "predict", model="pump")
    assert "too few rows: 120 of 300" in daemon.client.refused("training", "train", model="pump")


def test_a_well_machine_is_normal_and_each_channel_is_expected(pump):
    write(pump, 400, 700)
    assert train(pump)["rows"] == 700 and alarms(pump) == []
    reply = predict(pump, 650)
    assert reply["state"] == "normal" and reply["score"] < 1 and reply["missing"] == []
    assert {each["name"] for each in reply["channels"]} == WATCHED
    scores = [each["score"] for each in reply["channels"]]
    assert scores == sorted(scores, reverse=True) and scores[0] == reply["score"]
    for each in reply["channels"]:
        assert each["actual"] == pytest.approx(pump_values(650)[each["name"]])
        assert each["expected"] == pytest.approx(each["actual"], abs=0.5)


def test_an_alarm_blames_the_sensor_and_outlasts_rounds_and_a_crash(faulty):
    [alarm] = alarms(faulty, open=True)
    assert (alarm["alarm"], alarm["model"], row_of(alarm["from"])) == (1, "pump", 500)
    assert (alarm["acknowledged"], alarm["note"]) == (False, None) and alarm["score"] > 1
    worst = alarm["channels"][0]
    assert worst["name"] == "pressure"
    assert worst["actual"] - worst["expected"] == pytest.approx(1, abs=0.3)
    assert "alarm 1 from 2001-01-01T08:20:00Z: pressure is" in faulty.log()

    for first in range(600, 2600, 500):
        write(faulty, first, first + 500, pressure=1)
        assert train(faulty)["rows"] < 500 - 30, "it has learned the fault, or the run-up"
        faulty.restart(signal.SIGKILL)
    reply = predict(faulty, 2599)
    assert (reply["state"], reply["alarm"]) == ("alarm", 1) and reply["score"] > 1
    assert reply["channels"][0]["name"] == "pressure"

    write(faulty, 2600, 2800)
    [alarm] = wait_for_alarms(faulty, 1, is_open=False)
    assert 2600 <= row_of(alarm["to"]) < 2630 and alarms(faulty, open=True) == []
    report = train(faulty)
    assert report["alarmed"] > 2100 and report["rows"] + report["alarmed"] == 2800
    assert predict(faulty, 2799)["state"] == "normal"


def test_alarms_are_listed_by_time_and_acknowledged(faulty):
    write(faulty, 600, 800)
    write(faulty, 800, 850, current=-2)
    first, second = wait_for_alarms(faulty, 2)
    assert second["channels"][0]["name"] == "current"
    assert alarms(faulty, model="PUMP", to=at(700)) == [first]
    assert alarms(faulty, **{"from": at(700)}) == alarms(faulty, open=True) == [second]

    said = faulty.ctl("ack", "2", "--note", "clamp <loose>").stdout
    assert "stays open" in said and "normal --model pump" in said
    write(faulty, 850, 900, current=-4)  # A new peak must not undo it.
    train(faulty)
    faulty.restart(signal.SIGKILL)
    [stored] = faulty.ctl_json("alarms", "--open")["alarms"]
    assert (stored["acknowledged"], stored["note"]) == (True, "clamp <loose>")
    assert stored["score"] > 1.5 * second["score"]
    lines = faulty.ctl("alarms").stdout.splitlines()
    assert "pressure was" in lines[1] and " no " in lines[1]
    assert " open " in lines[2] and " yes " in lines[2] and lines[2].endswith("; clamp <loose>")

    assert "no alarm 9" in faulty.client.refused("bad_request", "ack", alarm=9)
    assert "1000 bytes" in faulty.client.refused("too_large", "ack", alarm=1, note="x" * 1001)
    assert "tanhctl alarms" in faulty.ctl("ack", "one", status=2).stderr
    faulty.client.refused("unknown_model", "alarms", model="pmup")


def test_a_mark_of_normal_teaches_the_new_state_and_ends_the_alarm(faulty):
    write(faulty, 600, 1000, pressure=1)
    faulty.client.ok("mark", kind="normal", model="pump", to=at(999), **{"from": at(500)})
    wait_until(lambda: rounds(faulty)[-1]["rows"] > 900, "a round with the marked rows")
    write(faulty, 1000, 1200, pressure=1)
    wait_for_alarms(faulty, 1, is_open=False)
    assert predict(faulty, 1199)["state"] == "normal"


def test_rebaseline_forgets_all_before_and_ends_the_alarm(faulty):
    said = faulty.ctl("rebaseline", "pump", "--from", at(500)).stdout
    assert "rows: 100 of 300" in said
    assert row_of(alarms(faulty)[0]["to"]) == 500
    faulty.restart(signal.SIGKILL)
    assert "new baseline" in faulty.client.refused("not_trained", "predict", model="pump")

    before = len(rounds(faulty))
    write(faulty, 600, 900, pressure=1)
    report = wait_for_round(faulty, before + 1)
    assert (report["cause"], report["rows"]) == ("rebaseline", 400)
    assert "baseline" in faulty.client.refused("bad_request", "rollback", model="pump")
    write(faulty, 900, 1000, pressure=1)
    write(faulty, 1000, 1050)  # What was normal before is a fault now.
    assert row_of(wait_for_alarms(faulty, 2)[1]["from"]) == 1000
    assert "future" in faulty.ctl("rebaseline", "pump", "--from", "2200-01-01", status=1).stderr


def test_a_fixed_baseline_is_all_that_is_learned(start_daemon):
    daemon = start_daemon(PUMP + "baseline = 2001-01-01T01:00..2001-01-01T06:59\n")
    daemon.client.ok("write", samples=pump_rows(0, 500) + pump_rows(500, 600, flow=3))
    assert wait_for_round(daemon, 1)["rows"] == 360
    assert row_of(wait_for_alarms(daemon, 1)[0]["from"]) == 500
    assert "key baseline" in daemon.client.refused("bad_request", "rebaseline", model="pump")


def test_new_conditions_are_unfamiliar_until_they_are_learned(pump):
    pump.client.ok("pause")
    write(pump, 400, 500, speed=3000)
    assert predict(pump, 499)["state"] == "unfamiliar"
    assert train(pump)["rows"] == 500 and alarms(pump) == []
    write(pump, 500, 520, speed=3000)
    assert predict(pump, 519)["state"] == "normal"


def test_a_missing_sensor_is_named_and_the_others_are_still_watched(pump):
    write(pump, 400, 500, without=["vib.x"])
    assert predict(pump, 400)["missing"] == ["vib.x"], "its last sample has been held"
    reply = predict(pump, 499)
    assert (reply["state"], reply["missing"]) == ("normal", ["vib.x"])
    assert "vib.x" in pump.ctl("predict", "pump", "--at", at(499)).stdout.split("missing")[0]
    write(pump, 500, 550, without=["vib.x"], current=2)
    [alarm] = wait_for_alarms(pump, 1)
    assert (alarm["channels"][0]["name"], row_of(alarm["from"])) == ("current", 500)


def test_a_sensor_that_is_slower_than_the_step_is_held_and_watched(start_daemon):
    def rows(first, end, ambient):
        made = pump_rows(first, end)
        for row in made[::3]:
            row["values"]["vib.slow"] = ambient + random.Random(row["time"]).gauss(0, 0.1)
        return made

    daemon = start_daemon(PUMP)
    daemon.client.ok("write", samples=rows(0, 399, 20))
    wait_for_round(daemon, 1)
    daemon.client.ok("write", samples=rows(399, 420, 25))
    assert wait_for_alarms(daemon, 1)[0]["channels"][0]["name"] == "vib.slow"
    assert predict(daemon, 419)["missing"] == []


def test_a_pattern_takes_in_a_new_sensor_at_the_next_round(pump):
    rows = pump_rows(400, 800)
    for row in rows:
        row["values"]["vib.z"] = row["values"]["vib.x"] * 2 + random.Random(row["time"]).random()
    pump.client.ok("write", samples=rows)
    assert "6 of 6 channels" in train(pump)["reason"]
    assert {each["name"] for each in predict(pump, 799)["channels"]} == WATCHED | {"vib.z"}


def test_an_idle_machine_raises_nothing(start_pump):
    daemon = start_pump("when = speed > 300\n")
    write(daemon, 400, 500, speed=0, pressure=5)
    write(daemon, 500, 550)
    assert train(daemon)["rows"] == 450 and alarms(daemon) == []
    reply = predict(daemon, 450)
    assert (reply["state"], reply["score"], reply["channels"]) == ("idle", None, [])
    message = daemon.client.refused("missing_input", "predict", model="pump", at=at(5000))
    assert '"when", has no value' in message


def test_late_rows_are_scored_in_the_order_of_time(pump):
    pump.client.ok("pause")
    write(pump, 600, 700)
    write(pump, 700, 750, flow=3)
    wait_for_alarms(pump, 1)
    write(pump, 400, 500)
    write(pump, 500, 550, current=2)
    write(pump, 550, 600)
    train(pump)
    found = [(a["channels"][0]["name"], row_of(a["from"]), a["to"] is None) for a in alarms(pump)]
    assert found == [("current", 500, False), ("flow", 700, True)]
    write(pump, 750, 760, flow=3)
    write(pump, 700, 750, flow=3.5)  # Samples of an alarm that are sent again raise no second.
    train(pump)
    assert len(alarms(pump)) == 2


def test_an_import_is_scored_before_it_is_learned(pump, tmp_path):
    rows = pump_rows(400, 900) + pump_rows(900, 1000, flow=3) + pump_rows(1000, 1500)
    table = [{"time": row["time"]} | row["values"] for row in rows]
    pump.ctl("import", write_table(tmp_path / "pump.csv", table))
    report = wait_for_round(pump, 2)
    [alarm] = alarms(pump)
    assert row_of(alarm["from"]) == 900 and report["alarmed"] > 130


def test_live_samples_are_scored_as_their_steps_end(clocks, start_pump):
    clocks.step_to(at(399) + 1)
    daemon = start_pump(env=clocks.env)
    states = []
    for row in range(400, 412):
        clocks.advance(MINUTE)
        write(daemon, row, row + 1, pressure=1 if row >= 405 else 0)
        reply = daemon.client.ok("predict", model="pump")
        assert row_of(reply["time"]) == row
        states.append(reply["state"])
    assert states == 7 * ["normal"] + 5 * ["alarm"]
    clocks.advance(1000 * MINUTE)
    reply = daemon.client.ok("predict", model="pump")
    assert (reply["state"], reply["score"]) == ("alarm", None)


def test_silence_is_never_called_normal(pump):
    assert "none of its channels" in pump.client.refused("missing_input", "predict", model="pump")


def test_the_daemon_raises_the_alarms_that_a_backtest_does(start_pump, tmp_path):
    rows = pump_rows(0, 450) + pump_rows(450, 480, flow=4) + pump_rows(480, 600)
    table = write_table(tmp_path / "pump.csv", [{"time": r["time"]} | r["values"] for r in rows])
    daemon = start_pump("retrain_every = never\n")
    daemon.client.ok("write", samples=rows[400:])
    [stored] = wait_for_alarms(daemon, 1, is_open=False)
    words = ["backtest", "-c", daemon.config, "pump", table, "--warm-up", "400m"]
    [replayed] = daemon.ctl_json(*words)["alarms"]
    assert (replayed["from"], replayed["to"]) == (stored["from"], stored["to"])
    assert replayed["score"] == pytest.approx(stored["score"], rel=1e-3)

    lines = daemon.ctl("predict", "pump", "--from", at(449), "--to", at(450)).stdout.splitlines()
    assert lines[0] == "time,score,alarm,channel,state" and lines[2].endswith(",1,flow,alarm")


def test_alarms_and_the_baseline_outlive_a_damaged_database(faulty):
    faulty.client.ok("ack", alarm=1, note="seen")
    before = alarms(faulty)
    faulty.stop()
    faulty.database.write_bytes(b"damaged" * 1000)
    faulty.start()
    assert [(a["from"], a["to"], a["note"]) for a in alarms(faulty)] == [
        (a["from"], None, "seen") for a in before
    ]
    write(faulty, 600, 700)
    wait_for_alarms(faulty, 1, is_open=False)


@slow
def test_pruning_keeps_the_quiet_rows_through_a_long_alarm(start_pump):
    daemon = start_pump("window = 400\n[store]\nmax_size = 4MiB\n")
    for first in range(400, 40_000, 400):
        write(daemon, first, first + 400, pressure=1 if first > 400 else 0)
    assert (
        len(daemon.client.ok("read", channel="vib.x", to=at(5000), **{"from": at(4000)})["values"])
        == 0
    )
    assert train(daemon)["rows"] == 400 and len(alarms(daemon, open=True)) == 1


def test_a_monitor_and_a_model_do_not_stand_in_for_each_other(start_pump, tmp_path):
    daemon = start_pump(QUICK_MODEL)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.client.ok("train", model="y")
    for name in ("pump", "y"):
        daemon.ctl("export", name, "-o", tmp_path / f"{name}.safetensors")
    said = daemon.ctl("adopt", "y", tmp_path / "pump.safetensors", status=1).stderr
    assert "it is a monitor" in said
    said = daemon.ctl("adopt", "pump", tmp_path / "y.safetensors", status=1).stderr
    assert "it is no monitor" in said
    assert daemon.ctl_json("adopt", "pump", tmp_path / "pump.safetensors")["version"] == 2
    assert (
        "no ONNX form"
        in daemon.ctl("export", "pump", "-o", tmp_path / "pump.onnx", status=1).stderr
    )
    assert "stored samples only" in daemon.ctl("predict", "pump", "flow=3", status=1).stderr
    assert "only a [monitor]" in daemon.client.refused("bad_request", "rebaseline", model="y")

    daemon.configure(PUMP.replace("pump", "y") + QUICK_MODEL.replace("model y", "model pump"))
    daemon.client.ok("reload")
    for name in ("pump", "y"):
        assert daemon.client.ok("train", model=name)["promoted"]
        words = {"model": name, "version": 1}
        assert "is from when" in daemon.client.refused("bad_request", "rollback", **words)
    daemon.restart()
    assert daemon.client.ok("predict", model="y", at=at(399))["state"] == "normal"


def test_too_many_channels_are_refused_with_the_limit(start_daemon, tmp_path):
    config = tmp_path / "tanhd.ini"
    names = [f"c{i}" for i in range(513)]
    listed = ",\n ".join(", ".join(names[i : i + 20]) for i in range(0, 513, 20))
    config.write_text(f"[monitor m]\nstep = 1s\nchannels = {listed}\n")
    assert "the limit is 512" in run("tanhd", "-c", config, "--check", status=2).stderr
    daemon = start_daemon("[monitor m]\nstep = 1s\nchannels = c*\n")
    daemon.client.ok("write", values=dict.fromkeys(names, math.pi))
    assert "limit of 512" in daemon.client.refused("not_trained", "predict", model="m")


def test_an_input_that_never_came_is_named(start_daemon):
    daemon = start_daemon(PUMP.replace("inputs = speed", "inputs = speed, sped"))
    write(daemon, 0, 400)
    daemon.wait_for_version("pump")
    assert "does without sped among its inputs" in str(daemon.client.ok("status")["problems"])


def test_too_few_rows_point_to_a_condition_that_never_holds(start_daemon):
    daemon = start_daemon(PUMP + "when = speed > 3000\n")
    write(daemon, 0, 400)
    assert '"when"' in daemon.ctl("train", "pump", status=1).stderr
    assert '"when"' in daemon.ctl("status").stdout
