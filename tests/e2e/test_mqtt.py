"""MQTT, against a mosquitto of the test's own on loopback."""

import json
import re
import signal
import socket
import subprocess
import time

import pytest
from brokers import make_certificate
from forecasts import CURVE, this_hour, train, values_of
from harness import (
    DEADLINE_SECONDS,
    QUICK_MODEL,
    START,
    example,
    plant_rows,
    plant_truth,
    slow,
    wait_until,
)


def test_the_example_takes_what_its_devices_send(start_daemon, broker):
    broker.start()
    daemon = start_daemon(example("mqtt.ini").replace("1883", str(broker.port)))
    daemon.wait_for_source("mqtt home", state="connected")
    broker.publish(
        ("zigbee2mqtt/room", {"temperature": 18.5, "occupancy": True, "update": {"state": "idle"}}),
        ("zigbee2mqtt/room/set", {"temperature": 30}),
        ("tele/heater/SENSOR", {"Time": "2026-01-01T01:00:00", "ENERGY": {"Power": 740}}),
        ("tele/heater2/SENSOR", {"ENERGY": {"Power": 5}}),
        ("loft-node/sensor/duct_temp/state", "23.8"),
        ("loft-node/sensor/duct_temp/state", "23,9"),
        ("loft-node/sensor/duct_temp/state", "unavailable"),
        ("loft-node/switch/fan/state", "ON"),
        ("tele/heater/LWT", "Offline"),
    )
    daemon.wait_for_source("mqtt home", samples=8, rejects=1)
    assert daemon.values() == {
        "zigbee2mqtt/room.temperature": [18.5],
        "zigbee2mqtt/room.occupancy": [1],
        "tele/heater/SENSOR.ENERGY.Power": [740, None],
        "tele/heater2/SENSOR.ENERGY.Power": [5],
        "loft-node/sensor/duct_temp/state": [23.8, None],
        "loft-node/switch/fan/state": [1],
    }
    assert daemon.model("duct")["waiting_for"].startswith("labelled rows")
    assert '"23,9" is not a number' in daemon.ctl("channels").stdout


def test_the_plant_example_takes_each_gateways_format(start_daemon, broker):
    broker.start()
    daemon = start_daemon(example("gateways.ini").replace("1883", str(broker.port)))
    for name in ("kepware", "radio", "telegraf", "edge"):
        daemon.wait_for_source(f"mqtt {name}", state="connected")
    tags = [{"id": "Kiln.Gas", "v": 8, "q": True}, {"id": "Kiln.Air", "v": 0, "q": False}]
    broker.publish(
        ("kepware/kiln", {"values": [{**tag, "t": START * 1000} for tag in tags]}),
        ("rtl_433/events", {"time": "2001-01-01 01:00:00", "model": "Sky", "id": 9, "wind": 2}),
        ("telegraf/kiln", f"flue,stack=1 nox=61 {START * 10**9}\n"),
    )
    wait_until(lambda: len(daemon.samples()) == 4, "all four")
    assert daemon.samples() == [
        ("kepware/kiln.values.Kiln.Air", START * 10**9, None),
        ("kepware/kiln.values.Kiln.Gas", START * 10**9, 8),
        ("rtl_433/events.Sky.9.wind", START * 10**9, 2),
        ("telegraf/kiln.flue.stack=1.nox", START * 10**9, 61),
    ]


def test_a_list_of_named_values_is_a_problem_until_name_field_is_set(start_daemon, broker):
    broker.start()
    message = ("plc", [{"tag": "flow", "x": 1}, {"tag": "level", "x": 2}])
    daemon = start_daemon(broker.config("topics = plc"))
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(message, message)
    [warning] = daemon.wait_for_source("mqtt m", samples=4)["warnings"]
    assert "name_field = tag" in warning and daemon.log().count(warning) == 1
    assert warning in str(daemon.client.ok("status")["problems"])

    daemon.configure(broker.config("topics = plc", "name_field = tag", "value_field = x"))
    daemon.client.ok("reload")
    daemon.wait_for_source("mqtt m", state="connected", samples=0)
    broker.publish(message, ("plc", [{"tag": "flow", "x": 3}, {"tag": "flow", "x": 4}]))
    source = daemon.wait_for_source("mqtt m", samples=4, rejects=1, warnings=[])
    assert "two values for one time" in source["last_reject"]["message"]
    assert daemon.values()["plc.flow"] == [1, 4]


def test_a_word_within_a_batch_is_a_gap_at_its_own_time(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("topics = log", "time_field = ts"))
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(("log", [{"ts": START + i, "x": x} for i, x in enumerate([1, "ERR", 3])]))
    daemon.wait_for_source("mqtt m", samples=3, ignored=1)
    assert daemon.values() == {"log.x": [1, None, 3]}


def test_a_retained_message_counts_only_with_its_own_time(start_daemon, broker):
    broker.start()
    broker.publish(("a", "1"), ("b", {"v": 2, "ts": START}), retain=True)
    daemon = start_daemon(broker.config("topics = #", "time_field = ts"))
    daemon.wait_for_source("mqtt m", samples=1, ignored=1)
    assert daemon.samples() == [("b.v", START * 10**9, 2)]
    broker.publish(("a", "3"), retain=True)
    daemon.wait_for_source("mqtt m", samples=2)


def test_it_starts_with_the_broker_down_and_outlasts_a_restart(start_daemon, broker):
    daemon = start_daemon(broker.config("topics = a, b/+"))
    assert "Connection refused" in daemon.wait_for_source("mqtt m", state="failed")["detail"]
    for first in (0, 300):
        broker.start()
        daemon.wait_for_source("mqtt m", state="connected")
        broker.publish(*(("b/c", i) for i in range(first, first + 300)))
        daemon.wait_for_source("mqtt m", samples=first + 300)
        broker.stop()
        daemon.wait_for_source("mqtt m", state="failed")
    assert daemon.values() == {"b/c": list(range(600))}


def test_a_reload_keeps_an_unchanged_connection_and_renews_a_changed_one(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("topics = a"))
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(("a", 1))
    daemon.wait_for_source("mqtt m", samples=1)
    daemon.client.ok("reload")
    broker.publish(("a", 2))
    daemon.wait_for_source("mqtt m", samples=2)
    daemon.configure(broker.config("topics = b"))
    daemon.client.ok("reload")
    daemon.wait_for_source("mqtt m", state="connected", samples=0)
    broker.publish(("a", 3), ("b", 4), ("b", "x" * (2 << 20)))
    assert "1 MiB" in daemon.wait_for_source("mqtt m", rejects=1)["last_reject"]["message"]
    assert daemon.values() == {"a": [1, 2], "b": [4]}


def test_a_wrong_password_is_named_and_a_mended_one_needs_no_reload(start_daemon, broker):
    command = ["mosquitto_passwd", "-b", "-c", "accounts", "tanhd", "open sesame"]
    subprocess.run(command, cwd=broker.folder, check=True)
    broker.start("password_file accounts")
    password = broker.folder / "password"
    password.write_text("guess\n")
    keys = ["topics = #", "username = tanhd", f"password_file = {password}"]
    daemon = start_daemon(broker.config(*keys))
    assert "not authorised" in daemon.wait_for_source("mqtt m", state="failed")["detail"]
    password.write_text("open sesame\n")
    daemon.wait_for_source("mqtt m", state="connected")
    assert "sesame" not in daemon.log() + daemon.ctl("status").stdout


@pytest.mark.parametrize(
    ("host", "trusted", "state"),
    [
        ("localhost", "broker", "connected"),
        ("localhost", "other", "failed"),
        ("elsewhere", "broker", "failed"),
    ],
)
def test_tls_needs_the_right_signer_and_name(start_daemon, broker, host, trusted, state):
    for name in ("broker", "other"):
        make_certificate(broker.folder, name, host)
    broker.start("allow_anonymous true", "certfile broker.pem", "keyfile broker.key")
    ca_file = f"ca_file = {broker.folder}/{trusted}.pem"
    daemon = start_daemon(broker.config("topics = #", ca_file, scheme="mqtts"))
    source = daemon.wait_for_source("mqtt m", state=state)
    if state == "failed":
        assert "TLS failed" in source["detail"]
        return
    broker.publish(("a", 1))
    daemon.wait_for_source("mqtt m", samples=1)


def test_a_broker_that_never_answers_delays_nothing(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"mqtts://127.0.0.1:{mute.getsockname()[1]}"
        daemon = start_daemon(f"[mqtt m]\nurl = {url}\ntopics = #\n")
        assert daemon.source("mqtt m")["state"] == "connecting"
        daemon.stop()


@slow
def test_a_host_that_drops_packets_is_given_up_on_and_tried_again(start_daemon, broker):
    address = ("127.0.0.1", broker.port)
    # With its queue of connections full, the kernel drops each further SYN.
    with socket.create_server(address, backlog=0), socket.create_connection(address):
        daemon = start_daemon(broker.config("topics = #").replace("localhost", address[0]))
        assert (
            "no answer in 4 seconds" in daemon.wait_for_source("mqtt m", state="failed")["detail"]
        )
    broker.start()
    daemon.wait_for_source("mqtt m", state="connected")


def test_a_fault_or_going_offline_ends_only_that_devices_holds(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("topics = #"))
    daemon.client.ok("write", values={"boiler.lab": 7})
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(
        ("boiler", {"relay": "on", "flow": 3}),
        ("boiler", {"relay": "overpower"}),
        ("boiler/status", "offline"),
    )
    daemon.wait_for_source("mqtt m", samples=4)
    assert daemon.values() == {
        "boiler.lab": [7],
        "boiler.relay": [1, None],
        "boiler.flow": [3, None],
    }


def next_on(messages, topic):
    while (message := messages.get(timeout=DEADLINE_SECONDS)).topic != topic or message.retain:
        pass
    return json.loads(message.payload)


def test_a_prediction_is_published_once_a_step_and_never_read_back(start_daemon, broker):
    broker.start()
    config = broker.config("topics = #", "publish = plant/soft") + QUICK_MODEL
    config = config.replace("1h", "200ms") + "[channel *]\nhold = 1h\n"
    config += "[channel y]\nfrom = plant/soft/y/y.value\n"
    daemon = start_daemon(config + broker.config("topics = #").replace("mqtt m", "mqtt twin"))
    broker.wait_for_retained("plant/soft/y/y", lambda text: text and "no version" in text)
    daemon.wait_for_source("mqtt twin", state="connected")
    with broker.listen() as messages:
        daemon.client.ok("write", samples=plant_rows(200))
        state = next_on(messages, "plant/soft/y/y")
        assert state["value"] is None and "no value" in state["error"]
        daemon.client.ok("write", values={"a": 1, "b": 0.5})
        while next_on(messages, "plant/soft/y/y")["value"] is None:
            pass
        states = [next_on(messages, "plant/soft/y/y") for _ in range(3)]
    assert len({state["time"] for state in states}) == 3
    for state in states:
        assert re.search(r":\d\d(\.[2468]00)?Z", state["time"])
        assert state["value"] == pytest.approx(plant_truth(1, 0.5), abs=0.5)
        assert state["low"] < state["value"] < state["high"] and state["version"] == 1

    broker.publish(("plant/soft/probe", 7))
    for name in ("mqtt m", "mqtt twin"):
        assert daemon.wait_for_source(name, samples=1)["rejects"] == 0
    assert daemon.values().keys() == {"a", "b", "y", "plant/soft/probe"}


def test_an_idle_machine_is_published_as_idle_and_not_as_an_error(start_daemon, broker):
    broker.start()
    config = broker.config("publish = t") + QUICK_MODEL.replace("1h", "200ms") + "when = b < 5\n"
    daemon = start_daemon(config + "[channel *]\nhold = 1h\n")
    daemon.client.ok("write", samples=[*plant_rows(200), {"values": {"b": 9}}])
    broker.wait_for_retained("t/y/y", lambda text: text and '"idle"' in text)
    state = json.loads(broker.retained()["t/y/y"])
    assert state["idle"] and state["value"] is None and "error" not in state


def test_an_anomaly_is_published_but_not_retained(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("publish = t") + QUICK_MODEL)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    daemon.wait_for_source("mqtt m", state="connected")
    rows = plant_rows(30, first=200)
    rows[25]["values"]["y"] = 100
    with broker.listen() as messages:
        while messages.get(timeout=DEADLINE_SECONDS).topic != "listening":
            pass
        daemon.client.ok("write", samples=rows)
        while next_on(messages, "t/y/y/anomaly")["actual"] != 100:
            pass
    assert "t/y/y/anomaly" not in broker.retained()


def test_availability_follows_the_daemon_and_outlives_an_old_will(start_daemon, broker):
    def expect(word):
        broker.wait_for_retained("t/status", lambda text: text == word)

    broker.start()
    daemon = start_daemon(broker.config("publish = t") + QUICK_MODEL)
    expect("online")
    broker.publish(("t/status", "offline"), retain=True)
    expect("online")
    for how in (signal.SIGKILL, signal.SIGTERM):
        daemon.stop(how)
        expect("offline")
        daemon.start()
        expect("online")

    broker.stop()
    broker.start()
    broker.wait_for_retained("t/y/y", bool)
    assert broker.retained()["t/status"] == "online" and broker.sensors().keys() == {"y"}
    daemon.configure(broker.config("topics = a") + QUICK_MODEL)
    daemon.client.ok("reload")
    expect("offline")


def test_sensors_come_and_go_with_their_models_whatever_their_names(start_daemon, broker):
    def configure(*models):
        text = "[channel state]\ncategories = idle, on\n" + broker.config("publish = t")
        for name, target in models:
            text += f"[model {name}]\ninputs = a\ntarget = {target}\nstep = 1h\n"
        return text

    broker.start()
    models = [("a/+#%", "{{x}}"), ('a"b\\', "<script>"), ("a_b_", "<script>"), ("state", "state")]
    daemon = start_daemon(configure(*models))
    broker.wait_for_retained("t/state/state", bool)
    sensors, retained = broker.sensors(), broker.retained()
    assert {name: sensor["state_topic"] for name, sensor in sensors.items()} == {
        "a/+#% {{x}}": "t/a%2F%2B%23%25/{{x}}",
        'a"b\\ <script>': 't/a"b\\/<script>',
        "a_b_ <script>": "t/a_b_/<script>",
        "state": "t/state/state",
    }
    assert len({sensor["unique_id"] for sensor in sensors.values()}) == 4
    for sensor in sensors.values():
        assert sensor["value_template"] == "{{ value_json.value }}"
        assert json.loads(retained[sensor["state_topic"]])["value"] is None
        assert retained[sensor["availability_topic"]] == "online"
    assert sensors["state"]["options"] == ["idle", "on"] and "state_class" not in sensors["state"]

    daemon.configure(configure(*models[:3]))
    daemon.client.ok("reload")
    broker.wait_for_retained("t/state/state", lambda text: text is None)
    daemon.configure(configure(*models[:2]))
    daemon.restart()
    broker.wait_for_retained("t/a_b_/<script>", lambda text: text is None)
    assert broker.sensors().keys() == {"a/+#% {{x}}", 'a"b\\ <script>'}


def test_a_forecast_keeps_its_time_or_is_dropped(start_daemon, broker):
    broker.start()
    daemon = start_daemon(
        broker.config("topics = met", "time_field = ts") + "[channel met.t]\nahead = 2d\n"
    )
    daemon.wait_for_source("mqtt m", state="connected")
    tomorrow = int(time.time()) + 86400
    broker.publish(
        ("met", {"t": 1, "rain": 1, "ts": tomorrow}), ("met", {"t": 2, "ts": tomorrow + 2 * 86400})
    )
    source = daemon.wait_for_source("mqtt m", rejects=2)
    assert "not used" in source["last_reject"]["message"]
    assert "ahead = 2d" in source["last_reject"]["message"]
    assert daemon.samples() == [("met.t", tomorrow * 10**9, 1)]


def test_each_target_of_a_curve_is_published_with_its_points(start_daemon, broker):
    broker.start()
    model = CURVE.replace("target = power", "target = outside, power")
    daemon = train(start_daemon(broker.config("topics = #", "publish = t") + model), this_hour())
    broker.wait_for_retained("t/load/power", lambda text: text and "curve" in text)
    state = json.loads(broker.retained()["t/load/power"])
    curve = daemon.client.ok("predict", model="load", at=state["time"])["curve"]
    assert [point["value"] for point in state["curve"]] == pytest.approx(values_of(curve))
    assert [point["target_time"] for point in state["curve"]] == [
        point["target_time"] for point in curve
    ]
    farthest = state["curve"][-1]
    assert farthest.pop("horizon") == 6 and farthest.items() <= state.items()
    assert daemon.source("mqtt m")["samples"] == 0
